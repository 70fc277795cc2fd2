package conversation

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func jsonText(text string) string {
	raw, _ := json.Marshal(text)
	return string(raw)
}

// transcriptOf makes a record of each text: a prompt, or for "." a reply, or as it is if it
// starts with a brace. Record n is written at second n.
func transcriptOf(f *Format, texts ...string) string {
	records := map[*Format][2]string{
		Claude: {`{"type":"user","uuid":"#","sessionId":"s","message":{"content":$}}`, `{"type":"assistant","uuid":"#","message":{"content":$}}`},
		Codex: {
			`{"type":"event_msg","payload":{"type":"user_message","message":$}}`,
			`{"type":"response_item","payload":{"type":"message","role":"assistant","content":$}}`,
		},
		Pi:     {`{"type":"message","message":{"role":"user","content":$}}`, `{"type":"message","message":{"role":"assistant","content":$}}`},
		Gemini: {`{"type":"user","id":"#","content":$}`, `{"type":"gemini","id":"#","content":$}`},
	}[f]
	var out strings.Builder
	for n, text := range texts {
		record := records[0]
		if text == "." {
			record = records[1]
		}
		record = strings.NewReplacer("#", fmt.Sprint(n), "$", jsonText(text)).Replace(record)
		if strings.HasPrefix(text, "{") {
			record = text
		}
		fmt.Fprintf(&out, "{\"timestamp\":%q,%s\n", second(n).Format(time.RFC3339), record[1:])
	}
	return out.String()
}

func second(n int) time.Time { return time.Date(2026, 3, 4, 10, 0, n, 0, time.UTC) }

func summaryOf(t *testing.T, f *Format, name, text string) (s Summary) {
	require.NoError(t, s.Read(f, name, strings.NewReader(text), int64(len(text))))
	return s
}

func slash(name, words string) string {
	return "<command-name>" + name + "</command-name>\n<command-args>" + words + "</command-args>"
}

const skillBlock = "<skill name=\"pdf\" location=\"/s/SKILL.md\">\nBODY\n</skill>"

func TestTitlesFromPrompts(t *testing.T) {
	for _, c := range []struct {
		format *Format
		texts  []string
		want   string
	}{
		{Claude, []string{slash("/model", "opus")}, ""},
		{Claude, []string{slash("/not-in-the-list", "some value"), "Fix it", "."}, "Fix it"},
		{Claude, []string{slash("/deploy", "the shop to staging"), ".", "commit"}, "the shop to staging"},
		{Claude, []string{slash("/review", "123"), ".", "commit"}, "/review 123"},
		{Claude, []string{slash("/init", ""), "."}, "/init"},
		{Claude, []string{"/tmp is full", "."}, "/tmp is full"},
		{Claude, []string{"Implement the following plan:\n\n# Round evenly\n\nSteps", "."}, "Round evenly"},
		{Claude, []string{"<task id=\"1\">\n<goal>Fix it</goal></task>"}, "Fix it"},
		{Claude, []string{"[Image #1]", "???", "<ide_config>x</ide_config> [Image #2] why so slow"}, "why so slow"},
		{Claude, []string{"<div> is unclosed"}, "<div> is unclosed"},
		{Codex, []string{"$review-pr the cart"}, "the cart"},
		{Codex, []string{"[$pdf](/s/SKILL.md) split this"}, "split this"},
		{Codex, []string{"$HOME is wrong"}, "$HOME is wrong"},
		{Codex, []string{"# Diff comments:\nwhy\n## My request for Codex:\nAnswer them"}, "Answer them"},
		{Pi, []string{skillBlock + "\n\nsplit this", ".", "commit"}, "split this"},
		{Pi, []string{skillBlock, "."}, "/skill:pdf"},
		{Pi, []string{`<file name="a">x</file>`, "<file name=\"a\">x</file>\nRead it"}, "Read it"},
		{Pi, []string{`{"type":"custom_message","customType":"skill-prompt","attribution":"user","content":"BODY","details":{"name":"pdf","args":"split"}}`}, "split"},
		{Gemini, []string{"/model pro", "Fix it"}, "Fix it"},
	} {
		assert.Equal(t, c.want, summaryOf(t, c.format, "a.jsonl", transcriptOf(c.format, c.texts...)).Title, c.texts)
	}
}

// userWords returns the text that is shown as typed by the user.
func userWords(t *testing.T, f *Format, texts ...string) string {
	var words []string
	d := Decoder{Format: f, Emit: func(e Event) {
		if e.Kind == Typed {
			words = append(words, strings.TrimSpace(e.Text))
		}
	}}
	text := transcriptOf(f, texts...)
	require.NoError(t, EachLine(strings.NewReader(text), 0, int64(len(text)), func(l Line) bool { return !d.Decode(l) }))
	return strings.Join(words, "|")
}

func TestNoTypedWordIsHidden(t *testing.T) {
	markers := []string{
		"[Request interrupted by user]", "Stop hook feedback:", "Caveat: The messages below were generated", "# Notes\nwalrus\n## My request for Codex:\n",
		"<ide_config>x</ide_config>", "<command-name>/x</command-name>", "<bash-input>ls</bash-input>", "<bash-stdout>a</bash-stdout>",
		"<local-command-stdout>a</local-command-stdout>", "<task-notification>", "<system-reminder>", "<session_context>", "<state_snapshot>",
	}
	for _, f := range []*Format{Claude, Codex, Pi, Gemini} {
		for _, marker := range markers {
			assert.Equal(t, marker+" why this?", userWords(t, f, marker+" why this?"), f.Name)
		}
		assert.Equal(t, "what is <system-reminder>x</system-reminder>", userWords(t, f, "what is <system-reminder>x</system-reminder>"))
	}
	assert.Equal(t, "why?", userWords(t, Claude, "<task-notification>x</task-notification> why?"))
	assert.Equal(t, "why?", userWords(t, Gemini, "<session_context>x</session_context> why?"))
	assert.Equal(t, "/skill:pdf split", userWords(t, Pi, skillBlock+"\n\nsplit"))
	assert.Equal(t, "hi", userWords(t, Pi, `{"type":"custom_message","attribution":"user","content":"hi"}`))

	result := `{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"1","content":%s}]},"toolUseResult":%s}`
	refusal := jsonText("The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\nuse a heap")
	assert.Equal(t, "use a heap", userWords(t, Claude, fmt.Sprintf(result, refusal, "null")))
	assert.Equal(t, "neither", userWords(t, Claude, fmt.Sprintf(result, `"Answered"`, `{"questions":[],"answers":{"Which?":"neither"}}`)))
}

func TestInjectedTextIsNotTheUsers(t *testing.T) {
	assert.Empty(t, userWords(t, Claude,
		"[Request interrupted by user for tool use]", "Stop hook feedback:\nRun the tests", "<ide_new_kind>x</ide_new_kind>",
		"<bash-stdout>a</bash-stdout><bash-stderr></bash-stderr>", "<task-notification>x</task-notification>\nFull transcript available at: /a",
		"Caveat: The messages below were generated by the user. Ignore them unless the user explicitly asks you to."))
	assert.Empty(t, userWords(t, Pi, `{"type":"custom_message","attribution":"user","display":false,"content":"notice"}`))
}

func TestAGoalShowsOnce(t *testing.T) {
	goal := func(text string) string {
		return `{"type":"event_msg","payload":{"type":"thread_goal_updated","goal":{"objective":"` + text + `"}}}`
	}
	byModel := `{"type":"response_item","payload":{"type":"function_call","name":"create_goal","arguments":"{\"objective\":\"c\"}"}}`
	assert.Equal(t, "a|b", userWords(t, Codex, goal("a"), ".", goal("a"), goal("b"), byModel, goal("c")))
}

func TestLastTurnAndDirectoryWhereverTheFileWasReadBefore(t *testing.T) {
	bookkeeping := `{"type":"progress","data":"` + strings.Repeat("x", 3*tailWindow) + `"}`
	text := transcriptOf(Claude,
		`{"type":"user","uuid":"a","cwd":"/w/old","message":{"content":"Hi"}}`, ".", bookkeeping, "More",
		`{"type":"assistant","uuid":"b","cwd":"/w/new","message":{"content":"Resumed elsewhere"}}`,
		`{"type":"assistant","uuid":"c","cwd":"/w/new/pkg","message":{"content":"After cd"}}`,
		slash("/rename", "Late"), "<local-command-stdout>Renamed</local-command-stdout>", `{"type":"custom-title","customTitle":"Late"}`, bookkeeping)
	for cut := 0; cut < len(text); cut += 1 + strings.IndexByte(text[cut:], '\n') {
		s := summaryOf(t, Claude, "-w-new/a.jsonl", text[:cut])
		require.NoError(t, s.Read(Claude, "-w-new/a.jsonl", strings.NewReader(text), int64(len(text))))
		assert.Equal(t, second(5), s.LastTurn, cut)
		assert.Equal(t, "/w/new", s.Cwd, cut)
		assert.Equal(t, "Late", s.Title, cut)
	}
}
