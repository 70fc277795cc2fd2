package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"agentfs/integration/harness"
)

func TestMountClearsDeadMountpoint(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Kill()
	m.ShFails(`ls "$MNT"`)
	m.Start()
	m.Sh(`ls`)
	assert.Contains(t, m.Log(), "cleared a dead mount")
}
