package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"agentfs/integration/harness"
)

// usageHelpers write Claude Code's records. Each reply has a million tokens of input.
const usageHelpers = `
	record() { printf '{"type":"%s","uuid":"%s","parentUuid":null,"sessionId":"%s","cwd":"/w/%s","timestamp":"2026-%sT12:00:00Z",%s}\n' "$1" "$2" $id $project "$3" "$4"; }
	prompt() { record user "$1" "$2" '"message":{"role":"user","content":"'"$3"'"}'; }
	reply() { record assistant "$1-$4" "$2" '"message":{"id":"'$1'","model":"'$3'","content":"ok","usage":{"input_tokens":1000000,"output_tokens":'$4'}}'; }
`

func TestUsage(t *testing.T) {
	m := harness.Mount(t, harness.Options{Env: []string{"TZ=UTC"}})
	assert.JSONEq(t, "[]", m.CLI("usage", "--json"))
	m.Sh(usageHelpers + `mkdir files/a files/copy
		shared() { prompt p1 03-01 "=1+1"; reply m1 03-01 claude-opus-4-6 1; reply m1 03-01 claude-opus-4-6 40000; }
		id=first project=shop; { shared; reply m2 04-02 claude-opus-4-6 0; } > files/a/first.jsonl
		id=fork project=blog; { shared | sed 's/^{/{"forkedFrom":{"sessionId":"first"},/'; prompt p2 04-03 more; reply m3 04-03 homemade 5; } > files/a/fork.jsonl
		id=first; { prompt s1 04-02 task; reply m4 04-02 claude-haiku-4-5-20251001 0; } | sed 's/^{/{"isSidechain":true,"agentId":"sub",/' > files/a/agent-sub.jsonl
		cp files/a/first.jsonl files/copy/`)

	assert.Equal(t, "conversation\tinput\toutput\tcacheRead\tcacheWrite\tcost\tpartial\ttitle\n"+
		"first\t3000000\t40000\t0\t0\t12.000000\tfalse\t'=1+1\n"+
		"fork\t1000000\t5\t0\t0\t\ttrue\t", m.Sh(`sed '$s/[^\t]*$//' usage/by-conversation.tsv | head -c -1`))
	assert.Equal(t, "4000000\n", m.Sh(`for f in usage/*; do awk -F'\t' 'NR > 1 { n += $2 } END { print n }' $f; done | uniq`))
	m.ShFails(`echo x > usage/by-day.tsv`)

	assert.JSONEq(t, `[{"month":"2026-03","input":1000000,"output":40000,"cacheRead":0,"cacheWrite":0,"cost":6,"partial":false},
		{"month":"2026-04","input":3000000,"output":5,"cacheRead":0,"cacheWrite":0,"cost":6,"partial":true}]`, m.CLI("usage", "--by", "month", "--json"))
	table := m.TryCLI("usage", "--by", "model")
	assert.Regexp(t, `\nhomemade +1,000,000 +5 +0 +0  -\nTOTAL +4,000,000 +40,005 +0 +0  \$12.00 \(partial\)\n$`, table.Stdout)
	assert.Contains(t, table.Stderr, "no price is known for homemade")
	for filter, want := range map[string]string{
		"--since 2026-04-01 --until 2026-04-02": `[["shop",2000000,6]]`,
		"--project blog":                        `[["blog",1000000,null]]`,
		"--agent codex":                         `[]`,
	} {
		assert.Equal(t, want+"\n", m.Sh(`agentfs usage --by project --json `+filter+` | jq -c 'map([.project, .input, .cost])'`), filter)
	}
	assert.Equal(t, 2, m.TryCLI("usage", "--by", "week").Code)

	m.Sh(usageHelpers + `mkdir -p ~/.config/agentfs; echo '{"homemade": {"input": 2, "output": 0}}' > ~/.config/agentfs/prices.json
		id=fork project=blog; reply m5 04-04 homemade 0 >> files/a/fork.jsonl`)
	harness.Eventually(t, "the table follows the transcript and the prices", func() bool {
		return m.Sh(`tail -1 usage/by-agent.tsv`) == "claude\t5000000\t40005\t0\t0\t16.000000\tfalse\n"
	})
}
