package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"agentfs/integration/harness"
)

func TestCodexsIndexReachesTheStore(t *testing.T) {
	m := harness.Mount(t, harness.Options{Env: noAgentVariables})
	const name = `name() { echo '{"id":"'$1'","thread_name":"n"}' >> ~/.codex/session_index.jsonl; }; `
	isCurrent := func() bool {
		return m.Try(`ls history; cmp ~/.codex/session_index.jsonl files/codex-sessions.session_index.jsonl`).Code == 0
	}
	m.Sh(name + `mkdir -p ~/.codex/sessions; echo 1 > ~/.codex/sessions/r.jsonl; name a; agentfs import`)
	assert.True(t, isCurrent(), "imported")
	m.Sh(name + `name b; agentfs adopt codex`)
	assert.True(t, isCurrent(), "adopted")
	m.Sh(name + `name c`)
	harness.Eventually(t, "the mount imports the index", isCurrent)
	assert.Equal(t, "codex-archived_sessions\ncodex-sessions\ncodex-sessions.session_index.jsonl\n", m.Sh(`ls -A files`))
}
