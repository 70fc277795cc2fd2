package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"agentfs/integration/harness"
)

// storeWithOutputs has the sessions bare, old and new, in that order of age.
func storeWithOutputs(t *testing.T) *harness.FS {
	t.Helper()
	m := harness.New(t, harness.Options{})
	m.Sh(`mkdir -p "$STORE/sessions/p"; cd "$STORE/sessions/p"
		old=2026-01-02T00-00-00-000Z_old new=2026-01-03T00-00-00-000Z_new
		touch 2026-01-01T00-00-00-000Z_bare.jsonl $old.jsonl $new.jsonl; mkdir $old $new
		echo older > $old/0.bash.log
		seq 12 > $new/0.bash.log
		printf 'a\033[2Jb\302\233\377\tc\n' > $new/1.bash.log
		echo '{"findings":[{"title":"leak","n":1.50}]}' > $old/0-Reviewer.md
		echo prose > $new/0-Notes.md`)
	return m
}

func TestReadURLs(t *testing.T) {
	m := storeWithOutputs(t)
	for args, want := range map[string]string{
		`artifact://0 --limit 2`:                    "1\n2\n",
		`artifact://0 --offset 010 --limit 2`:       "10\n11\n",
		`artifact://0 --offset 12`:                  "12\n",
		`artifact://0 --session ol`:                 "older\n",
		`artifact://1`:                              "a\x1b[2Jb\u009b\xff\tc\n",
		`agent://0-Notes`:                           "prose\n",
		`agent://0-Reviewer/findings/0/title`:       "leak\n",
		`agent://0-Reviewer/findings/0`:             "{\n  \"title\": \"leak\",\n  \"n\": 1.50\n}\n",
		`'agent://0-Reviewer?q=.findings[0].title'`: "\"leak\"\n",
	} {
		assert.Equal(t, want, m.Sh("agentfs read "+args), args)
	}
	assert.Equal(t, "In session new; --session chooses another.\r\na�[2Jb��\tc\r\n",
		m.Sh(`python3 -c 'import pty; pty.spawn(["agentfs", "read", "artifact://1"])'`), "on a terminal")
	assert.Contains(t, m.ShFails(`agentfs read artifact://0 > /dev/full`), "/dev/")
}

func TestReadErrors(t *testing.T) {
	m := storeWithOutputs(t)
	for _, c := range []struct {
		args  string
		code  int
		cause string
	}{
		{`artifact://x`, 2, "numeric"},
		{`file://x`, 2, "artifact://"},
		{`'agent://0-Reviewer/findings?q=.a'`, 2, `\?q=`},
		{`agent://0-Reviewer/findings --offset 1`, 2, "(?i)offset"},
		{`'agent://0-Reviewer?q=.findings' --limit 1`, 2, "limit"},
		{`artifact://0 --offset 0`, 2, "1 or more"},
		{`artifact://0 --limit -1`, 2, "1 or more"},
		{`artifact://0 --limit many`, 2, "whole number"},
		{`artifact://0 --session bare`, 1, "No artifacts directory found in session bare"},
		{`artifact://0 --session zzz`, 1, "no session"},
		{`artifact://7`, 1, `(?s)Not found: 7.*0, 1`},
		{`agent://0-Other`, 1, `(?s)Not found: 0-Other.*0-Notes, 0-Reviewer`},
		{`agent://0-Reviewer --session new`, 1, `(?s)Not found: 0-Reviewer.*0-Notes`},
		{`agent://0-Notes/a`, 1, "not JSON"},
	} {
		r := m.Try("agentfs read " + c.args)
		assert.Equal(t, c.code, r.Code, c.args)
		assert.Regexp(t, c.cause, r.Stderr, c.args)
		assert.Empty(t, r.Stdout, c.args)
	}
}
