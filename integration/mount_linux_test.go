package integration

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"

	"agentfs/integration/harness"
)

func TestAbortedMountIsClearedAndFails(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root may run umount -f")
	}
	m := harness.Mount(t, harness.Options{})
	m.Try(`umount -f "$MNT"`) // the script's working directory makes it busy
	assert.Equal(t, 1, m.Wait())
	assertNotMounted(t, m.Dir)
	assert.Contains(t, m.Log(), "was aborted")
}
