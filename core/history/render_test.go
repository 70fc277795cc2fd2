package history

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"agentfs/core/conversation"
)

const (
	hash           = "0994a1e42eba93087c5ea9117358f9d06a647e68f30089fa9c568917d72c2cd3"
	transcriptLink = "[session.jsonl](../../sessions/s/session.jsonl)"
)

func encoded(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return base64.StdEncoding.EncodeToString(data)
}

func TestEntries(t *testing.T) {
	for name, c := range map[string]struct{ stored, want string }{
		"bare message": {`{"role":"user","content":"hi","timestamp":1000}`, "## User · 1970-01-01 00:00:01 UTC\n\nhi"},
		"abort": {
			`{"message":{"role":"assistant","provider":"p","model":"m","content":[],"stopReason":"aborted","errorMessage":"by <you>"}}`,
			"## Assistant · p/m\n\n*Aborted* · `by <you>`",
		},
		"arguments": {
			message("assistant", `[{"type":"toolCall","name":"edit","arguments":{"path":"a \"b\"","edits":[{"old":"x\n\ty","n":1.0}],"none":{}}}]`),
			"## Assistant\n\n### Call: edit\n\n```\npath: a \"b\"\nedits:\n  -\n    old:\n      x\n      \ty\n    n: 1.0\nnone: {}\n```",
		},
		"parallel calls": {
			message("assistant", `[{"type":"toolCall","id":"1","name":"read","arguments":{"path":"a"}},{"type":"toolCall","id":"2","name":"read"}]`) +
				`{"message":{"role":"toolResult","toolCallId":"1","toolName":"read","isError":true}}`,
			"## Assistant\n\n### Call: read\n\n```\npath: a\n```\n\n### Call: read\n\n### Error: read · a\n\n*No output*",
		},
		"links": {
			`{"message":{"role":"toolResult","content":"artifact://1, agent://0-A.1-B/x artifact://1.","details":{"meta":{"truncation":{"artifactId":"7"}}}}}`,
			"### Result: tool\n\n```\nartifact://1, agent://0-A.1-B/x artifact://1.\n```\n\nSee [artifact://1](../../sessions/s/artifacts/1),\n" +
				"[agent://0-A.1-B](../../sessions/s/agent/0-A.1-B.md),\n[artifact://7](../../sessions/s/artifacts/7).",
		},
		"images": {
			message("user", `[{"type":"image","mimeType":"image/JPEG","data":"blob:sha256:`+hash+`"},{"type":"image","data":"`+encoded(30)+`"},`+
				`{"type":"image_url","image_url":{"url":"https://example.com/a.png"}},{"type":"image","data":"blob:sha256:../x"}]`),
			"## User\n\n![image](../../blobs/" + hash + ".jpg)\n\n![image](../../history/.images/KEY-274.png)\n\n" +
				"*Image* · https://example.com/a.png\n\n*Image, kept in line 2 of " + transcriptLink + "*",
		},
		"command": {
			`{"message":{"role":"bashExecution","command":"ls x","output":"\u001b[31mno\u001b[0m\r\n","exitCode":2}}`,
			"## User ran a command\n\n```sh\nls x\n```\n\n```\nno\n```\n\n*Exit code 2*",
		},
		"compaction": {
			`{"type":"compaction","summary":"# Goal\nShip","tokensBefore":175004}`,
			"## Compaction · 175,004 tokens before\n\n#### Goal\nShip",
		},
		"custom":  {`{"type":"custom_message","customType":"hint","content":"Try it"}`, "## Message: hint\n\nTry it"},
		"renamed": {`{"type":"session_info","name":"New"}`, "*Title: New*"},
		"unknown": {`{"type":"novel","data":{"a":1}}`, "*Entry: novel*"},
		"branch": {
			`{"type":"x","id":"a","parentId":null}` + "\n" + `{"type":"x","id":"b","parentId":"a"}` + "\n" +
				`{"type":"branch_summary","id":"c","parentId":"a","summary":"Failed"}`,
			"*Entry: x* · a\n\n*Entry: x* · b\n\n## Branch\n\n*The conversation goes back, and continues from entry a*\n\n" +
				"## Summary of the branch that was left · c\n\nFailed",
		},
		"damage is no branch": {
			`{"type":"x","id":"a"}` + "\n\n" + `{"type":"x","id":"b` + "\n" + `{"type":"x","id":"c","parentId":"b"}`,
			"*Entry: x* · a\n\n*Line 4 of " + transcriptLink + " is damaged*\n\n*Entry: x* · c",
		},
		"glued": {`{"type":"x"}{"type":"y"}`, "*Entry: x*\n\n*Entry: y*"},
	} {
		t.Run(name, func(t *testing.T) {
			want := strings.ReplaceAll(c.want, "KEY", fmt.Sprintf("%016x", keyOf("sessions/s/session.jsonl")))
			assert.Equal(t, want+"\n", turns(t, c.stored))
		})
	}
}

func TestTop(t *testing.T) {
	stored := `{"type":"session","title":"A_b *c*","cwd":"/w","provider":"p","modelId":"m","branchedFrom":"/x/2025-12-09T00-52-54-397Z_a b&c~2.jsonl"}
{"type":"model_change","model":"p/small","role":"smol"}
{"type":"thinking_level_change","thinkingLevel":"high"}
{"role":"user"}
{"type":"model_change","provider":"q","modelId":"n"}`
	assert.Equal(t, "# `A_b *c*`\n\n- Session: [s](../../sessions/s/)\n- Agent: pi\n- Directory: /w\n- Started: 1970-01-01 00:00:00 UTC\n"+
		"- Parent: `a b&c~2`\n- Transcript: "+transcriptLink+"\n"+
		"- Thinking: high\n- Models: p/m, p/small, q/n\n\n## User\n\n*Model: q/n*\n", regexp.MustCompile(` +\n`).ReplaceAllString(render(t, stored), "\n"))
}

func TestLinksEscapeTheirTextAndTarget(t *testing.T) {
	assert.Equal(t, "[`a b&c~2`](../../sessions/a%20b%26c~2/)", setting{}.link("a b&c~2", "sessions/a b&c~2/"))
}

func TestTitleLineTakesFixedRoom(t *testing.T) {
	want := len(render(t, titleLine("")+header))
	for _, title := range []string{"a", strings.Repeat("界", 70), strings.Repeat("````````a", 25), strings.Repeat("`", 200)} {
		assert.Len(t, render(t, titleLine(title)+header), want, title)
	}
}

func TestSavedVariantsReadAlike(t *testing.T) {
	stored := titleLine("T") + header + said("user", "one") + "torn\n" + said("assistant", "two")
	crlf := strings.ReplaceAll(stored, "\n", "\r\n")
	for _, variant := range []string{bom + stored, crlf, bom + strings.TrimSpace(crlf), strings.TrimSpace(stored), stored + "\n\n"} {
		assert.Equal(t, render(t, stored), render(t, variant))
	}
}

func TestBase64IsLeftOut(t *testing.T) {
	data := encoded(1000)
	var wrapped strings.Builder
	for rest := data; rest != ""; rest = rest[min(76, len(rest)):] {
		wrapped.WriteString(rest[:min(76, len(rest))] + "\n")
	}
	for text, want := range map[string]string{
		"a " + data + " b":                                    "a [base64 omitted] b",
		"data:image/png;base64," + encoded(20) + ")":          "data:image/png;base64,[base64 omitted])",
		"BEGIN:\n" + wrapped.String() + "done":                "BEGIN:\n[base64 omitted]\ndone",
		strings.NewReplacer("+", "-", "/", "_").Replace(data): "[base64 omitted]",
	} {
		assert.Equal(t, want, clean(text))
		call := turns(t, message("assistant", `[{"type":"toolCall","arguments":{"a":[`+quote(text)+`]}}]`))
		assert.Less(t, len(call), 150)
	}
	for _, text := range []string{strings.Repeat(hash+"\n", 9), strings.Repeat("-", 300), strings.Repeat("GATTACA", 50), strings.Repeat("/src/myModule", 30)} {
		assert.Equal(t, text, clean(text))
	}
}

func TestLongLineKeepsItsWords(t *testing.T) {
	image := `{"type":"image","data":"` + encoded(3<<20) + `"},`
	text := turns(t, message("user", `[`+strings.Repeat(image, 4)+`{"type":"text","text":"after \"them\""},`+quote(strings.Repeat("é\x00 ", 1<<18))+`]`))
	assert.Equal(t, 4, strings.Count(text, "![image](../../history/.images/"))
	assert.Contains(t, text, "\nafter \"them\"\n")
	assert.True(t, strings.HasSuffix(text, conversation.CutNotice+"\n"))
	assert.NotContains(t, text, "\ufffd")

	text = turns(t, `{"a":[`+strings.Repeat("1,", 8<<20)+"1]}\n"+said("user", "next"))
	assert.Equal(t, "*Line 2 of "+transcriptLink+" is too long to show in full*\n\n## User\n\nnext\n", text)
}

// padded is a file whose middle is a long run of one letter.
type padded struct {
	before, after string
	size          int64
}

func (f padded) ReadAt(p []byte, off int64) (int, error) {
	for i := range p {
		p[i] = 'x'
	}
	copy(p, f.before[min(off, int64(len(f.before))):])
	if at := f.size - int64(len(f.after)) - off; at < int64(len(p)) {
		copy(p[max(at, 0):], f.after[max(-at, 0):])
	}
	return len(p), nil
}

func TestLongLineNeedsLittleMemory(t *testing.T) {
	file := padded{`{"role":"user","content":"`, "\"}\n" + said("user", "next"), 128 << 20}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	text := renderAt(t, "sessions/s/session.jsonl", file, file.size)
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(96<<20))
	assert.True(t, strings.HasSuffix(text, conversation.CutNotice+"\n\n## User\n\nnext\n"))
}
