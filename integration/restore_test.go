package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"agentfs/integration/harness"
)

func TestRestoreChecksBlobHashes(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	agentDir(t, m, "logs")
	m.CLI("adopt", "logs", m.Dir)
	m.Stop()
	m.Sh(`for blob in "$STORE"/.agentfs/files-blobs/*; do printf xyz | dd of="$blob" bs=1 seek=5000 conv=notrunc status=none; done`)
	r := m.TryCLI("restore", "logs")
	assert.Equal(t, 1, r.Code)
	assert.Regexp(t, `files/work-logs/2026/12/rollout-4.jsonl: blob \w{64} .*another hash`, r.Stderr)
	m.Sh(`test -L logs; grep -q notes "logs.restoring-from-agentfs/closed/a b"`)
}
