package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"agentfs/integration/harness"
)

// A daemon that waits for its own mount never answers, or cannot be killed.
func TestTheDaemonSendsNoRequestToItsOwnMount(t *testing.T) {
	const conversation = `{"type":"user","uuid":"u","parentUuid":null,"sessionId":"s","cwd":"'$MNT'/files/t","message":{"role":"user","content":"hello"}}`
	for name, c := range map[string]struct {
		setUp     string
		variables []string
	}{
		"variables": {variables: []string{"PI_CODING_AGENT_SESSION_DIR", "CODEX_HOME", "PI_CODING_AGENT_DIR", "XDG_DATA_HOME", "XDG_CACHE_HOME"}},
		"links":     {setUp: `mkdir ~/.codex; ln -s "$MNT/files/t" ~/.codex/sessions; ln -s "$MNT/files/t" ~/.claude; ln -s "$MNT/files/t" ~/.pi`},
		"followed": {setUp: `mkdir -p ~/logs ~/all/inner; agentfs import --follow ~/logs ~/all; agentfs adopt --in-place ~/all/inner
			rmdir ~/logs; ln -s "$MNT/files/t" ~/logs`},
		"archive":        {setUp: `mkdir -p ~/.omp/agent/sessions; agentfs import --follow omp; ln -s "$MNT/files" ~/.omp/agent/archive`},
		"cache in place": {setUp: `mkdir ~/logs; agentfs adopt --in-place ~/logs; ln -s logs ~/cache`},
	} {
		t.Run(name, func(t *testing.T) {
			m := harness.Mount(t, harness.Options{})
			home := m.Sh(`mkdir files/t; echo '` + conversation + `' > files/t/s.jsonl; { ` + c.setUp + "\n:; }" + ` >&2; printf %s ~`)
			m.Stop()
			m.Env = []string{"XDG_CACHE_HOME=" + home + "/cache"}
			for _, variable := range c.variables {
				m.Env = append(m.Env, variable+"="+m.Path("files/t"))
			}
			m.Start()
			assert.Equal(t, "s.jsonl\n", m.Sh(`timeout 20 grep -rq hello history; ls -A files/t; test ! -e ~/cache/agentfs || test ! -L ~/cache`))
		})
	}
}
