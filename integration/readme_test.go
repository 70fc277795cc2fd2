package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

func TestTheMountsReadmeWorks(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(`mkdir sessions/s; (echo ` + shopHeader + `; cat <<-'END'
		{"type":"message","message":{"role":"user","content":"A trailing slash gives ECONNRESET"}}
		{"type":"message","message":{"role":"assistant","content":[{"type":"toolCall","id":"1","name":"edit","arguments":{"path":"src/cart.go"}}]}}
		{"type":"message","message":{"role":"assistant","content":[{"type":"toolCall","id":"2","name":"bash","arguments":{"command":"make"}}]}}
	END
	) > sessions/s/session.jsonl`)
	readme := contentOf(t, m.Path("README.md"))
	for name := range strings.FieldsSeq(m.Sh(`ls -d */`)) {
		assert.Contains(t, readme, "`"+name)
	}
	blocks := strings.Split(readme, "```sh\n")[1:]
	require.NotEmpty(t, blocks)
	for _, block := range blocks {
		script, _, _ := strings.Cut(block, "```")
		assert.NotEmpty(t, m.Sh(script))
	}
	assert.Contains(t, m.ShFails(`echo x >> README.md`), "Read-only file system")
}
