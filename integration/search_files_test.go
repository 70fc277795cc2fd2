package integration

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/rivo/uniseg"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

func TestSearchNamesTheFileAndLineOfAHit(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(historyShell + `
		s=sessions/demo
		mkdir $s
		{ header /w/shop; say user Plan; say assistant inpage; say toolResult "$(printf '%0500100d' 0) incutstring"; } > $s/session.jsonl
		printf 'a\ninartifact\n' > $s/artifacts/+.bash.log
		echo inoutput > $s/agent/0-Scout.md
		{ seq 5000; echo inspill; seq 50000; } > $s/spill/bash
		mkdir -p files/g/chats files/g/tool-outputs
		echo insaved > files/g/tool-outputs/out.txt
		printf '%s\n' '{"sessionId":"g1","projectHash":"x","startTime":"2026-03-04T05:06:07Z"}' \
			'{"id":"1","type":"gemini","toolCalls":[{"id":"c","name":"x","result":[{"functionResponse":{"response":{"output":"see /h/tool-outputs/out.txt"}}}]}]}' > files/g/chats/session-1.jsonl`)
	for word, file := range map[string]string{
		"inpage": "/history/shop/", "incutstring": "/demo/artifacts/truncated/", "inartifact": "/demo/artifacts/0.bash.log",
		"inoutput": "/demo/agent/0-Scout.md", "inspill": "/demo/artifacts/1.bash.log", "insaved": "/files/g/tool-outputs/out.txt",
	} {
		var results []struct {
			Path     string
			Excerpts []struct {
				Path string
				Line int
			}
		}
		require.NoError(t, json.Unmarshal([]byte(m.CLI("search", "--json", word)), &results))
		require.Len(t, results, 1, word)
		assert.FileExists(t, results[0].Path)
		hit := results[0].Excerpts[0]
		assert.Contains(t, hit.Path, file)
		text, err := os.ReadFile(hit.Path)
		require.NoError(t, err)
		assert.Contains(t, strings.Split(string(text), "\n")[hit.Line-1], word)
	}
	assert.Contains(t, m.CLI("search", "inartifact"), "/demo/artifacts/0.bash.log:2: «inartifact»\n")
	m.Sh(`cd /; page=$(agentfs search inpage | sed -n 's/^  page: *//p'); agentfs show "$page" | cmp - "$page"`)

	nearMiss := m.TryCLI("search", "plan", "absent")
	assert.Equal(t, 1, nearMiss.Code)
	assert.Regexp(t, `^Without "absent": Plan · `, nearMiss.Stdout)
	assert.Equal(t, "[]\n", m.TryCLI("search", "--json", "plan", "absent").Stdout)
	assert.Empty(t, m.Sh(`ls 'search/plan absent'`))
}

func TestListTakesTheFiltersOfSearch(t *testing.T) {
	m := mountAgents(t)
	for args, want := range map[string]string{
		`--agent gemini`: "2", `--until 2026-03-03`: "0", `--agent pi --until 2026-03-04 --since 2026-03-04 --project shop`: "1", `--edited absent.go`: "0",
	} {
		assert.Equal(t, want+"\n", m.Sh(`agentfs ls --json `+args+` | jq length`), args)
	}
	for _, args := range []string{`--edited ''`, `--until x`, `--since 1d --until 2d`} {
		assert.Equal(t, 2, m.Try(`agentfs ls `+args).Code, args)
	}
}

// onNarrowTerminal defines tty, which runs a command on a terminal of 60 columns.
const onNarrowTerminal = `tty() { python3 -c 'import pty, sys; pty.spawn(["sh", "-c", "stty cols 60 -onlcr; " + sys.argv[1]])' "$1"; }
`

func TestListAndShowOnATerminal(t *testing.T) {
	m := mountAgents(t)
	m.Sh(historyShell + `mkdir sessions/wide; { header /w/shop; say user "$(printf '界%.0s' $(seq 30))"; } > sessions/wide/session.jsonl`)
	rows := strings.Split(strings.TrimSpace(m.Sh(onNarrowTerminal+`tty 'agentfs ls'`)), "\n")
	assert.Regexp(t, `^LAST TURN +ID +AGENT +PROJECT +TITLE$`, rows[0])
	assert.Len(t, rows, 11)
	for _, row := range rows {
		assert.LessOrEqual(t, uniseg.StringWidth(row), 60, row)
	}
	assert.Regexp(t, `(?m)^2026-03-04 05:06  00b10001  pi +shop +Coupons$`, strings.Join(rows, "\n"))

	assert.Equal(t, "# EMPTY CART", strings.TrimSpace(m.Sh(onNarrowTerminal+`PAGER='head -n 1 | tr a-z A-Z' tty 'agentfs show c1a0de01'`)))
	assert.Contains(t, m.Sh(onNarrowTerminal+`PAGER=no-such-pager tty 'agentfs show c1a0de01; echo "exit $?"'`), "exit 1")
	assert.Contains(t, m.Sh(`PAGER=false agentfs show c1a0de01`), "Also check the tax", "a pipe gets no pager")
}

func TestADamagedConversationIsNamed(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(historyShell + `
		reply() { seq -f '{"role":"assistant","content":"reply %g'"$(printf ' and so on%.0s' $(seq 30))"'"}' "$1"; }
		for name in middle start; do { header /w/shop; say user opening; reply 20000; } > files/$name.jsonl; done
		mkdir sessions/zeroed
		{ printf '%-255s\n' '{"type":"title","title":"Opening"}'; header /w/shop; reply 3000; } > sessions/zeroed/session.jsonl
		agentfs compact`)
	m.Stop()
	m.Sh(`zero() { dd if=/dev/zero of="$1" bs=1 count=9000 seek=$2 conv=notrunc; }
		cd "$STORE"
		zero .agentfs/files/start.jsonl 200
		zero .agentfs/files/middle.jsonl $(($(wc -c < .agentfs/files/middle.jsonl) / 2))
		zero sessions/*/*zeroed.jsonl 500000`)
	for _, args := range []string{"search opening", "search absent", "ls --all", "ls --edited a.go"} {
		stderr := m.TryCLI(strings.Fields(args)...).Stderr
		for _, name := range []string{"files/middle.jsonl", "files/start.jsonl", "sessions/zeroed/session.jsonl"} {
			assert.Equal(t, 1, strings.Count(stderr, "cannot read all of "+name), "%s: %s", args, stderr)
		}
	}
	shown := m.TryCLI("show", "--chat", "middle")
	assert.Contains(t, shown.Stderr, "cannot read all of files/middle.jsonl")
	for _, text := range []string{"\nopening\n", " is damaged*\n", "\nreply 20000 "} {
		assert.True(t, strings.Contains(shown.Stdout, text), text)
	}
}
