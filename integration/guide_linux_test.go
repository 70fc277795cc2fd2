package integration

import (
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"

	"agentfs/integration/harness"
)

const guideTranscript = `{"type":"user","uuid":"u1","parentUuid":null,"sessionId":"11111111-1111-4111-8111-111111111111","cwd":"/srv/shop","timestamp":"2026-03-04T10:00:00Z","message":{"role":"user","content":"Why is the checkout button hidden? My key is sk-leaked-123"}}`

func TestTheGuidesCommands(t *testing.T) {
	m := harness.New(t, harness.Options{Env: []string{"LINE=" + guideTranscript}})
	// The guide uses the default store, and starts and stops its own mount.
	const prelude = "unset AGENTFS_STORE; cd\n"
	t.Cleanup(func() { m.Try(prelude + `agentfs unmount --force ~/agentfs`) })
	m.Sh(`mkdir -p ~/.claude/projects/-srv-shop; echo "$LINE" > ~/.claude/projects/-srv-shop/11111111-1111-4111-8111-111111111111.jsonl`)

	var printed string
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(contentOf(t, filepath.Join(harness.Checkout(t), "docs", "guide.md")), -1) {
		printed += m.Sh(prelude + block[1])
	}
	for _, want := range []string{"agentfs resume 11111111-", "into files/laptop: 1 new", "Put back files/claude-projects/-srv-shop", "\nleak\n", "\n1\n2\n3\nretry\n"} {
		assert.Contains(t, printed, want)
	}
	assert.Equal(t, "1\n", m.Sh(`grep -c 'hidden? My key is XXXXXXXXXXXXX' ~/.claude/projects/-srv-shop/*.jsonl`))
	assert.Empty(t, m.Sh(`grep -rl sk-leaked ~/.local/share/agentfs ~/.cache || true; grep "$HOME" /proc/mounts || true`))
}
