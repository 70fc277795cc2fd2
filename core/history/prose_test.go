package history

import (
	"bytes"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

func TestOrdinaryMarkdownStays(t *testing.T) {
	for _, typed := range []string{
		"**Bold**, `Vec<T>` and ``a`<b>``: 1 < 2 && x_y.",
		"See [the docs](https://example.com/a?b=1&c=2), [a.go](src/a.go:12) and <https://example.com>.",
		"1. Run\n   ```sh\n   echo '<b>'\n\n   ls\n   ```\n2. Done\n   - `a[0]`",
		"| a | b |\n|---|---|\n| `<x>` | 2 |",
		"> quoted\n\n---\n\n- [x] done",
	} {
		assert.Equal(t, typed+"\n", prose(typed, false))
	}
}

func TestHazardsKeepTheirWords(t *testing.T) {
	for typed, want := range map[string]string{
		"a\nuse Vec<T> here\nb":       "a\n```\nuse Vec<T> here\n```\nb\n",
		"![x](https://example.com/x)": "```\n![x](https://example.com/x)\n```\n",
		"## User\n### Call: x":        "#### User\n##### Call: x\n",
		"User\n---":                   "User\n\n---\n",
		"```go\nopen":                 "```go\nopen\n```\n",
		"~~~\n```\n## User\n~~~":      "  ````\n  ```\n  ## User\n  ````\n",
	} {
		assert.Equal(t, want, prose(typed, false))
	}
	assert.Equal(t, "look:\n\n```\na\nb\nc\n\nError\n  at a\n  at b\n```\n", prose("look:\n\na\nb\nc\n\nError\n  at a\n  at b", true))
}

var pieces = []string{
	"\n", "\n", "\n", "\n\n", " ", "  ", "    ", "\t", "`", "`", "``", "```", "````", "~~~", "\\", "> ", "- ", "1. ", "*", "_", "|", "|-|-|", "---", "===", "-",
	"# ", "## User", "<b>", "<!--", "<script>", "<", ">", "![", "[", "]", "](", ")", "]: ", "\"", "(", "!", "[a]", "[a]: x", "http://e.com/", "www.e.com", "<http://e.com>",
	"[a](b)", "[a](javascript:x)", "&#x202e;", "\u202e", "\x1b[1m", "\x1b]0;", "\r", "\u0085", "\u2028", "\x00", "\u00a0", "word", "artifact://1", "agent://a_",
	strings.Repeat("`", 300),
}

func mixed(r *rand.Rand) string {
	var out strings.Builder
	for range r.IntN(14) {
		out.WriteString(pieces[r.IntN(len(pieces))])
	}
	return out.String()
}

// everywhere returns a session with a string in every place that is shown, and
// the number of headings that the page has of its own.
func everywhere(s string) (stored string, headings int) {
	return strings.ReplaceAll(`{"type":"title","title":$}
{"type":"session","cwd":$,"model":$,"parentSession":$}
{"id":$,"message":{"role":"user","content":[$,$]}}
{"message":{"role":"assistant","model":$,"errorMessage":$,"content":[$,{"type":"thinking","thinking":$},{"type":$},{"type":"toolCall","id":"1","name":$,"arguments":{"path":$,$:[$]}},{"type":"toolCall","id":"2"}]}}
{"message":{"role":"toolResult","toolCallId":"1","toolName":$,"content":$}}
{"type":"compaction","summary":$}
{"type":"label","targetId":$,"label":$}
{"role":"user","content":"end"}
`, "$", quote(s)), 8
}

var (
	headingLine = regexp.MustCompile(`(?m)^#{2,3} `)
	markdown    = goldmark.New(goldmark.WithExtensions(extension.GFM, extension.Footnote))
)

// checkStaysText holds a page to an independent parser's view of it.
func checkStaysText(t *testing.T, s string) {
	stored, want := everywhere(s)
	page := render(t, stored)
	require.True(t, utf8.ValidString(page))
	require.False(t, strings.ContainsFunc(page, func(r rune) bool {
		return r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control)
	}), "%q", s)
	require.Len(t, headingLine.FindAllString(page, -1), want-1, "%q", s)

	headings := 0
	doc := markdown.Parser().Parse(text.NewReader([]byte(page)))
	_ = ast.Walk(doc, func(n ast.Node, entering bool) (ast.WalkStatus, error) {
		switch n := n.(type) {
		case *ast.RawHTML, *ast.HTMLBlock, *ast.Image:
			t.Fatalf("%q gives %s in\n%s", s, n.Kind(), page)
		case *ast.Link:
			require.False(t, bytes.HasPrefix(n.Destination, []byte("javascript:")), "%q", s)
		case *ast.Heading:
			if entering && n.Level <= 3 {
				headings++
			}
		}
		return ast.WalkContinue, nil
	})
	require.Equal(t, want, headings, "%q gives\n%s", s, page)
	require.Equal(t, ast.KindParagraph, doc.LastChild().Kind(), "%q", s)
}

func TestTextStaysText(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 1500 {
		checkStaysText(t, mixed(r))
	}
}

func FuzzTextStaysText(f *testing.F) {
	for _, piece := range pieces {
		f.Add("a `b` " + piece + "\n" + piece)
	}
	f.Fuzz(checkStaysText)
}

func FuzzTextOnlyGrows(f *testing.F) {
	stored, _ := everywhere("a")
	f.Add(stored, uint(100))
	f.Add(bom+`{"type":"x"} {"type":"y"}junk`+"\r\n", uint(16))
	f.Fuzz(func(t *testing.T, stored string, cut uint) {
		start := turns(t, stored[:cut%uint(len(stored)+1)])
		require.True(t, strings.HasPrefix(turns(t, stored), start))
	})
}
