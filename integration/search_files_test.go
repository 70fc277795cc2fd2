package integration

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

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
