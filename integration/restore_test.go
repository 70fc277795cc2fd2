package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"agentfs/integration/harness"
)

func TestRestoreNamesTheFilesThatLackAnImage(t *testing.T) {
	for damage, script := range map[string]string{
		"changed": `printf xyz | dd of="$blob" bs=1 seek=5000 conv=notrunc status=none`,
		"cut":     `truncate -s 100 "$blob"`,
		"missing": `rm "$blob"`,
	} {
		t.Run(damage, func(t *testing.T) {
			m := harness.Mount(t, harness.Options{})
			dir := agentDir(t, m, "logs")
			m.CLI("adopt", "logs", m.Dir)
			m.Stop()
			m.Sh(`for blob in "$STORE"/.agentfs/files-blobs/*; do ` + script + `; done`)
			r := m.TryCLI("restore", "logs")
			assert.Equal(t, 1, r.Code)
			assert.Contains(t, r.Stderr, dir+"/2026/12/rollout-4.jsonl has a reference")
			assert.NotContains(t, r.Stderr, "nothing.jsonl")
			assert.Equal(t, "3\n", m.Sh(`test ! -L logs; grep -q notes "logs/closed/a b"; f=2026/12/rollout-4.jsonl
				test "$(wc -lc < logs/$f)" = "$(wc -lc < logs.before-agentfs/$f)"; grep -c blob:sha256: logs/$f`))
		})
	}
}
