package conversation

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const threadID = "019e0000-0001-7000-8000-000000000011"

func stored(f *Format, path string, facts Facts) *Transcript {
	return &Transcript{Path: path, Format: f, Summary: Summary{Facts: facts}}
}

func TestTheMostCompleteCopyComesFirst(t *testing.T) {
	span := func(path string, from, to int) *Transcript {
		return stored(Codex, path, Facts{ID: threadID, Started: second(from), LastTurn: second(to)})
	}
	all := Group([]*Transcript{span("files/tail", 5, 9), span("files/short", 0, 2), span("files/a.kept/b", 0, 4), span("files/archived/b", 0, 4)})
	require.Len(t, all, 1)
	assert.Equal(t, []File{
		{Path: "files/archived/b"}, {Path: "files/a.kept/b", Copy: true}, {Path: "files/short", Copy: true}, {Path: "files/tail", Copy: true},
	}, all[0].Files)
	assert.Equal(t, "files/archived/b", all[0].Transcript)
	assert.Equal(t, second(9), all[0].LastTurn)
}

func TestWhatIsNotOneConversation(t *testing.T) {
	var ids []string
	for _, c := range Group([]*Transcript{
		stored(Pi, "sessions/a/session.jsonl", Facts{ID: "same"}),
		stored(Pi, "sessions/b/session.jsonl", Facts{ID: "same"}),
		stored(Pi, "files/imported.jsonl", Facts{ID: "same"}), // a copy of a
		stored(Pi, "sessions/a/agent/Plan.jsonl", Facts{ID: "p"}),
		stored(Pi, "sessions/b/agent/Plan.jsonl", Facts{ID: "p"}),
		stored(Claude, "files/x/agent-1.jsonl", Facts{ID: "1", Subagent: true, Parent: "x"}),
		stored(Claude, "files/y/agent-1.jsonl", Facts{ID: "1", Subagent: true, Parent: "y"}),
		stored(Copilot, "files/x/events.jsonl", Facts{}),
		stored(Copilot, "files/y/events.jsonl", Facts{}),
	}) {
		ids = append(ids, c.ID)
	}
	assert.ElementsMatch(t, []string{"a", "b", "a/Plan", "b/Plan", "x/1", "y/1", "events", "events"}, ids)
}

func TestWhoWroteASession(t *testing.T) {
	for _, c := range []struct {
		format        *Format
		facts         Facts
		agent, resume string
	}{
		{Pi, Facts{ID: "a"}, "omp", "a"},
		{Pi, Facts{Writer: "omp"}, "omp", ""},
		{Pi, Facts{}, "unknown", ""},
		{Pi, Facts{ID: "a", Writer: "pi"}, "pi", ""},
		{Claude, Facts{ID: "a"}, "claude", ""},
	} {
		got := Group([]*Transcript{stored(c.format, "sessions/s/session.jsonl", c.facts)})[0]
		assert.Equal(t, []string{c.agent, c.resume}, []string{got.Agent, got.ResumeID})
	}
}

func TestSidePathsAreOnlyTheConversationsOwn(t *testing.T) {
	side := func(f *Format, path string) []string {
		return Group([]*Transcript{stored(f, path, Facts{ID: threadID})})[0].Files[0].Side
	}
	assert.Equal(t, []string{"files/p/" + threadID}, side(Claude, "files/p/"+threadID+".jsonl"))
	assert.Equal(t, []string{"files/c/" + threadID}, side(Copilot, "files/c/"+threadID+"/events.jsonl"))
	assert.Equal(t, []string{"files/p/t_" + threadID}, side(Pi, "files/p/t_"+threadID+".jsonl"))
	assert.Equal(t, []string{"files/g/chats/" + threadID, "files/g/tool-outputs/session-" + threadID}, side(Gemini, "files/g/chats/session-1.jsonl"))
	for _, f := range Formats {
		assert.Empty(t, side(f, "files/notes/work.jsonl"), f.Name)
	}
}
