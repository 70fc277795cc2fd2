package history

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (f *fixture) chat(id string, lastPrompts int) string {
	var text strings.Builder
	require.NoError(f.t, f.find(id).Page.Print(f.t.Context(), &text, Chat, lastPrompts))
	return text.String()
}

func TestChatHasPromptsRepliesAndALineForEachCall(t *testing.T) {
	f := newFixture(t)
	f.add("s", header+said("user", "Fix it\n## User")+
		message("assistant", `[{"type":"thinking","thinking":"hidden"},{"type":"text","text":"Looking."},`+
			`{"type":"toolCall","id":"1","name":"read","arguments":{"path":"/w/shop/src/cart.go"}},`+
			`{"type":"toolCall","id":"2","name":"edit","arguments":{"path":"/w/shopping/a.go","newText":"hidden"}}]`)+
		`{"role":"toolResult","toolCallId":"1","content":"hidden"}`+"\n"+
		`{"role":"toolResult","toolCallId":"2","content":"hidden","isError":true}`+"\n"+
		message("assistant", `[{"type":"toolCall","name":"bash","arguments":{"command":"npm test"}},`+
			`{"type":"toolCall","name":"bash","arguments":{"command":"echo <b>\n## User\u001b[1m"}},`+
			`{"type":"toolCall","name":"Grep","arguments":{"pattern":"tax"}}]`)+
		said("assistant", "Done.")+said("user", "Thanks"))
	chat := f.chat("s", 0)
	assert.Equal(t, `
## User

Fix it
#### User

## Assistant

Looking.

- read: src/cart.go
- edit: /w/shopping/a.go
- not changed: /w/shopping/a.go
- run: npm test
- run: `+"`echo <b> ## User`"+`
- grep: tax

Done.

## User

Thanks
`, body(chat))
	assert.Equal(t, strings.TrimSuffix(chat, body(chat))+"\n## User\n\nThanks\n", f.chat("s", 1))
	assert.Equal(t, chat, f.chat("s", 2))
	assert.Equal(t, chat, f.chat("s", 3))
}

func TestTheLastPromptOfASubagentThatStartsWithItsParents(t *testing.T) {
	f := newFixture(t)
	fork := agentFiles(t)["codex/2026/03/04/rollout-019d0002-0000-7000-8000-0000c0de0002.jsonl"]
	f.put("r.jsonl", os.O_TRUNC, strings.Replace(fork, `"forked_from_id"`, `"source":{"subagent":"review"},"forked_from_id"`, 1))
	assert.Regexp(t, `(?s)## User.*## Task`, f.chat("c0de0002", 0))
	assert.Regexp(t, `^\n## Task`, body(f.chat("c0de0002", 1)))
}

func TestChatsOfEveryFormat(t *testing.T) {
	f := withAgents(t)
	var chats strings.Builder
	for _, name := range f.paths() {
		fmt.Fprintf(&chats, "==> %s\n%s\n", name, regexp.MustCompile(`(?m) +$`).ReplaceAllString(body(f.chat("history/"+name, 0)), ""))
	}
	if *update {
		require.NoError(t, os.WriteFile("testdata/chats.md", []byte(chats.String()), 0o644))
	}
	want, err := os.ReadFile("testdata/chats.md")
	require.NoError(t, err)
	assert.Equal(t, string(want), chats.String(), "if the change is meant, raise cacheVersion and run the test with -update")
}

func TestAChatOnlyGrowsAndItsVersionFollowsIt(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 0))
	stored := randomSession(r, 4*smallChunkSize)
	f := newFixture(t)
	start := len(titleLine("T") + header)
	file := f.add("s", stored[:start])
	page := f.find("s").Page
	assert.False(t, page.IsRendered())
	last, texts := "", map[uint64]string{}
	for at := start; at < len(stored); {
		step := min(len(stored)-at, 1+r.IntN(1<<r.IntN(19)))
		appendTo(t, file, stored[at:at+step])
		at += step
		now := f.chat("s", 0)
		require.True(t, strings.HasPrefix(body(now), body(last)))
		info, err := page.Stat(t.Context(), Chat)
		require.NoError(t, err)
		require.EqualValues(t, len(now), info.Size)
		if earlier, seen := texts[info.Version]; seen {
			require.True(t, earlier == now)
		}
		last, texts[info.Version] = now, now
	}
	require.NoError(t, os.RemoveAll(f.cacheDir))
	f.settle()
	require.True(t, last == f.chat("s", 0), "a fresh rendering differs")
	want, err := page.Stat(t.Context(), Chat)
	require.NoError(t, err)
	f.restart()
	page = f.find("s").Page
	assert.True(t, page.IsRendered())
	got, err := page.Stat(t.Context(), Chat)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}
