package sessions

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	sampleTitleLine  = `{"type":"title","title":"Fix \u00e9","pad":"    "}`
	sampleHeaderLine = `{"type":"session","version":3,"id":"a","timestamp":"2026-12-25T16:46:01.632Z","cwd":"/srv","parentSession":"p"}`
)

var sampleHeader = Header{Found: true, Cwd: "/srv", Parent: "p", Time: time.Date(2026, 12, 25, 16, 46, 1, 632e6, time.UTC)}

func titledHeader(title string) Header {
	h := sampleHeader
	h.Title = title
	return h
}

var sampleHeads = map[string]Header{
	"":                          {},
	"\v":                        {},
	"\ufeff":                    {},
	sampleHeaderLine:            sampleHeader,
	sampleHeaderLine + "\n{}\n": sampleHeader,
	sampleTitleLine:             {Title: "Fix é"},
	sampleTitleLine + "\n" + sampleHeaderLine + "\n":                          titledHeader("Fix é"),
	"\ufeff" + sampleTitleLine + "\r\n\r\n" + sampleHeaderLine + "\r\n":       titledHeader("Fix é"),
	`{"type":"title","title":""}` + "\n" + `{"type":"session","title":"old"}`: {Found: true, Title: "old"},
	sampleTitleLine + "\n" + `{"type":"session","title":"old"}`:               {Found: true, Title: "Fix é"},
	`{ "cwd" : 7, "t\u0079pe": "session", "timestamp": "soon" }`:              {Found: true},
	`{"type":"message"}` + "\n" + sampleHeaderLine:                            {},
	sampleTitleLine[:20] + "\n\x00\n" + sampleHeaderLine:                      sampleHeader,
	"torn\n{}\n" + sampleHeaderLine:                                           {},
	sampleHeaderLine[:40] + "\n":                                              {},
}

func headOf(t *testing.T, content string) head {
	h, err := readHead(strings.NewReader(content), int64(len(content)))
	require.NoError(t, err)
	return h
}

func TestHeaderAndTitle(t *testing.T) {
	for content, want := range sampleHeads {
		assert.Equal(t, want, headOf(t, content).Header, "%q", content)
	}
}

func TestRewritingAHeaderKeepsEveryOtherByte(t *testing.T) {
	before := "\ufeff" + sampleTitleLine + "\r\n"
	h := headOf(t, before+`{ "x":{"cwd":1.0}, "c\u0077d" : "/old" ,"type":"session" }`+"\r\n{}\n")
	assert.Equal(t, before+`{ "x":{"cwd":1.0}, "c\u0077d" : "/\"new\"" ,"type":"session","id":"<b>" }`+"\r\n",
		string(h.rewritten(nil, field{"cwd", `/"new"`}, field{"id", "<b>"})))
}

func FuzzHeader(f *testing.F) {
	for content := range sampleHeads {
		f.Add(content, "/a \"b\"\n")
	}
	f.Fuzz(func(t *testing.T, content, cwd string) {
		if !utf8.ValidString(cwd) {
			t.Skip()
		}
		old := headOf(t, content)
		require.Equal(t, content[:old.size()], string(old.before)+string(old.line))

		rest := content[old.size():]
		moved := string(old.rewritten(&Session{id: "a"}, field{"cwd", cwd})) + rest
		now := headOf(t, moved)
		require.True(t, now.Found, "%q", moved)
		require.True(t, bytes.HasPrefix(now.before, old.before))
		require.Equal(t, []string{old.Title, old.Parent, rest}, []string{now.Title, now.Parent, moved[now.size():]})
		var members map[string]json.RawMessage
		var got string
		require.NoError(t, json.Unmarshal(now.line, &members))
		require.NoError(t, json.Unmarshal(members["cwd"], &got))
		require.Equal(t, cwd, got)
	})
}
