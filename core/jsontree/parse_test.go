package jsontree

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func parse(t testing.TB, source string) Value {
	t.Helper()
	data := []byte(source)
	v, err := Parse(data)
	require.NoError(t, err)
	require.Equal(t, source, string(data))
	return v
}

func content(t testing.TB, n Node) string {
	t.Helper()
	data, err := n.Bytes()
	require.NoError(t, err)
	require.EqualValues(t, len(data), n.Size())
	return string(data)
}

func indented(t testing.TB, v Value) string { return content(t, Node{Value: v, AsJSON: true}) }

func decode(t testing.TB, source string) any {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(source))
	decoder.UseNumber()
	var decoded any
	require.NoError(t, decoder.Decode(&decoded))
	return decoded
}

// requireTree checks that every listed name opens, and gives what
// encoding/json found there.
func requireTree(t *testing.T, want any, v Value) {
	t.Helper()
	var children []any
	switch want := want.(type) {
	case []any:
		children = want
	case map[string]any:
		require.Equal(t, len(want), v.len())
		for i := range v.len() {
			require.Contains(t, want, string(v.key(i).text()))
			children = append(children, want[string(v.key(i).text())])
		}
	case nil:
		require.Equal(t, "null\n", content(t, Node{Value: v}))
	default:
		require.Equal(t, fmt.Sprintln(want), content(t, Node{Value: v}))
	}
	seen, next := map[string]bool{"": true, ".": true, "..": true}, 0
	for _, entry := range v.Entries() {
		require.False(t, seen[entry.Name] || len(entry.Name) > 255 || strings.ContainsAny(entry.Name, "/\x00"), "%q", entry.Name)
		seen[entry.Name] = true
		node, err := v.Lookup(entry.Name, false)
		require.NoError(t, err)
		require.Equal(t, entry.IsDir, node.IsDir())
		if node.AsJSON {
			require.Equal(t, children[next-1], decode(t, content(t, node)))
			continue
		}
		requireTree(t, children[next], node.Value)
		next++
	}
	require.Len(t, children, next)
}

func randomJSON(r *rand.Rand, depth int) string {
	texts := []string{
		"", ".", "..", "a", `\u0061`, "a.json", ".json", "/", `\/`, "%2F", "%2F.json", "%", "%~0", `\u0000`, "0", `\\`, `\"`,
		`\ud800`, `\ud83d\ude00`, "\xff", "\u2028", `\n`, "<&>", strings.Repeat("日", 83), strings.Repeat("/", 84),
	}
	text := func() string { return `"` + texts[r.IntN(len(texts))] + texts[r.IntN(len(texts))*r.IntN(2)] + `"` }
	kind := r.IntN(4)
	if depth == 0 || kind == 0 {
		return []string{text(), text(), "null", "true", "false", "-0", "1.50", "1E+400", "12345678901234567890"}[r.IntN(9)]
	}
	children := make([]string, r.IntN(8))
	for i := range children {
		if children[i] = randomJSON(r, depth-1); kind > 1 {
			children[i] = text() + []string{":", " : "}[r.IntN(2)] + children[i]
		}
	}
	if kind > 1 {
		return "{" + strings.Join(children, ",") + "}"
	}
	return "[ " + strings.Join(children, " ,\r\n") + "]"
}

func checkDocument(t *testing.T, source string) {
	v := parse(t, source)
	requireTree(t, decode(t, source), v)
	got := indented(t, v)
	require.Equal(t, decode(t, source), decode(t, got))
	var want bytes.Buffer
	require.NoError(t, json.Indent(&want, []byte(got), "", "  "))
	require.Equal(t, want.String(), got)
}

func TestRandomDocumentsAgreeWithEncodingJSON(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		source := randomJSON(r, 3)
		checkDocument(t, source)
		require.Equal(t, source[0] == '{' || source[0] == '[', StartsLikeJSON([]byte(source)), source)
	}
}

func TestOrdinaryFilesReadAsTheCleanOne(t *testing.T) {
	const clean = "{\n  \"z\": \"é/\u2028\uFFFD\",\n  \"a\": [\n    1.0,\n    {}\n  ]\n}\n"
	crlf := strings.NewReplacer("\n", "\r\n")
	for _, source := range []string{
		clean,
		"\uFEFF" + clean,
		crlf.Replace(clean),
		"```json\n" + clean + "```",
		crlf.Replace("\uFEFF\n  ```JSON title=\"a\"\n" + clean + "\n```  \n\n"),
		"~~~~\n" + clean + "~~~~\n",
		"```\n" + clean,
		`{"\u007a":"\u00e9\/\u2028\udc00","a":[1.0,{ }]}`,
		`{"z":[0],"a":[1.0,{}],"z":"é/\u2028` + "\xff\"}",
	} {
		require.Equal(t, clean, indented(t, parse(t, source)), "%q", source)
		for end := strings.IndexByte(source, '{') + 1; end <= len(source); end++ {
			require.True(t, StartsLikeJSON([]byte(source[:end])), "%q", source[:end])
		}
	}
}

func TestNotJSON(t *testing.T) {
	for source, where := range map[string]string{
		"":                         "line 1, column 1: no value",
		"# Title":                  "line 1, column 1",
		"[see](x)":                 "line 1, column 2",
		"[1](x)":                   "line 1, column 4: more text",
		"[ ] a task":               "line 1, column 5: more text",
		"{}\n{}":                   "line 2, column 1: more text",
		"{}\n```":                  "line 2, column 1: more text",
		"```\n{}\n```\nprose":      "line 4, column 1: more text",
		"```json\n{\n\"a\": x}```": "line 3, column 6",
		"[1}":                      "line 1, column 3",
		`{"a"}`:                    "line 1, column 5",
		"{1:2}":                    "line 1, column 2",
		"{[]:2}":                   "line 1, column 2",
		"[1,]":                     "line 1, column 3",
	} {
		_, err := Parse([]byte(source))
		require.ErrorIs(t, err, ErrNotJSON, "%q", source)
		require.ErrorIs(t, err, syscall.ENOENT)
		require.ErrorContains(t, err, where, "%q", source)
		require.False(t, StartsLikeJSON([]byte(source)), "%q", source)
	}
	_, err := Parse([]byte(`{"a":[1,`))
	require.ErrorIs(t, err, ErrNotJSON)
}

func TestLimits(t *testing.T) {
	nest := func(depth int, inside string) string {
		return strings.Repeat("[", depth) + inside + strings.Repeat("]", depth)
	}
	require.Contains(t, indented(t, parse(t, nest(MaxDepth, "1"))), strings.Repeat("  ", MaxDepth)+"1\n")
	_, err := Parse([]byte(nest(MaxDepth+1, "")))
	require.ErrorIs(t, err, syscall.EFBIG)
	require.ErrorContains(t, err, "512 levels")

	_, err = Parse(make([]byte, MaxSize+1))
	require.ErrorIs(t, err, syscall.EFBIG)
	require.ErrorContains(t, err, "128 MiB")

	_, err = parse(t, nest(MaxDepth, strings.Repeat("1,", 300_000)+"1")).JSON()
	require.ErrorIs(t, err, syscall.EFBIG)
	require.ErrorContains(t, err, "256 MiB")
}

func wideObject(members int) string {
	var source strings.Builder
	for i := range members {
		fmt.Fprintf(&source, `,"key%d":{"n":%d,"title":"a finding of some kind","lines":[3,9]}`, i, i)
	}
	return "{" + source.String()[1:] + "}"
}

func TestWideObject(t *testing.T) {
	const members = 100_000
	source := wideObject(members)
	v := parse(t, source)
	require.Greater(t, v.Footprint(), len(source))
	require.Less(t, v.Footprint(), len(source)+16*6*members)
	for i := 0; i < members; i += 97 {
		require.Equal(t, strconv.Itoa(i)+"\n", read(t, v, "key"+strconv.Itoa(i)+"/n"))
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`{"a":[1.0,"\ud800\\",{"":null}],"a.json":true,"a":[]}`)
	f.Add("\uFEFF```json\r\n[1]\r\n```")
	f.Fuzz(func(t *testing.T, source string) {
		v, err := Parse([]byte(source))
		switch {
		case strings.Count(source, "[")+strings.Count(source, "{") > MaxDepth:
		case json.Valid([]byte(source)):
			checkDocument(t, source)
		case err == nil:
			require.True(t, strings.ContainsAny(source, "`~\uFEFF"))
			checkDocument(t, indented(t, v))
		default:
			require.ErrorIs(t, err, ErrNotJSON)
		}
	})
}

func BenchmarkTenMegabytes(b *testing.B) {
	source := []byte(wideObject(140_000))
	var root Value
	b.Run("parse", func(b *testing.B) {
		b.SetBytes(int64(len(source)))
		for b.Loop() {
			root, _ = Parse(source)
		}
		b.ReportMetric(float64(root.Footprint())/1e6, "MB-held")
	})
	var readAll func(Value)
	readAll = func(v Value) {
		for _, entry := range v.Entries() {
			if node, _ := v.Lookup(entry.Name, false); node.IsDir() {
				readAll(node.Value)
			} else {
				_, _ = node.Bytes()
			}
		}
	}
	b.Run("read every file", func(b *testing.B) {
		root := parse(b, string(source))
		for b.Loop() {
			readAll(root)
		}
	})
}
