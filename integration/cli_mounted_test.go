package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"agentfs/integration/harness"
)

func TestReadGivesTheMountsBytes(t *testing.T) {
	m := storeWithOutputs(t)
	m.Start()
	for url, path := range map[string]string{
		"artifact://1":                        "sessions/new/artifacts/1",
		"agent://0-Reviewer":                  "agent/0-Reviewer.md",
		"agent://0-Reviewer/findings":         "agent/0-Reviewer/findings.json",
		"agent://0-Reviewer/findings/0/title": "agent/0-Reviewer/findings/0/title",
		"agent://0-Reviewer?q=.findings[0].n": "agent/0-Reviewer/?q=.findings[0].n",
	} {
		assert.Equal(t, m.Sh("cat '"+path+"'"), m.CLI("read", url), url)
	}
}

func TestCommandsBesideAnAppendingWriter(t *testing.T) {
	harness.UseRaceDetector(t)
	m := harness.Mount(t, harness.Options{})
	m.Sh(`agentfs new a --cwd /srv/0
		{ i=0; until [ -e "$WORK/enough" ]; do echo "{\"n\":$((++i))}"; done; echo $i > "$WORK/count"; } >> sessions/a/session.jsonl &
		until [ "$(wc -l < sessions/a/session.jsonl)" -gt 1 ]; do :; done
		for i in 1 2 3; do agentfs move a /srv/$i; agentfs fork a f$i; done
		touch "$WORK/enough"; wait $!`)
	assert.Equal(t, m.Sh(`seq "$(cat "$WORK/count")"`), m.Sh(`tail -n +2 sessions/a/session.jsonl | jq .n`))
	assert.Equal(t, "/srv/3 null\n/srv/1 a\n/srv/2 a\n/srv/3 a\n",
		m.Sh(`head -qn 1 sessions/{a,f1,f2,f3}/session.jsonl | jq -r '"\(.cwd) \(.parentSession)"'`))
	assert.Equal(t, "true\n", m.Sh(`tail -n +2 sessions/f2/session.jsonl | jq -s 'length > 0 and map(.n) == [range(1; length + 1)]'`))
}
