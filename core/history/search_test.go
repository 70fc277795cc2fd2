package history

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (f *fixture) search(q Query) (ids []string) {
	results, _, err := f.tree.Search(f.t.Context(), q)
	require.NoError(f.t, err)
	for _, r := range results {
		ids = append(ids, r.ID[max(0, len(r.ID)-8):])
	}
	return ids
}

func words(w ...string) Query { return Query{Words: w} }

func TestQueries(t *testing.T) {
	f := withAgents(t)
	day := time.Date(2026, 3, 4, 0, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		Query
		want string
	}{
		{words("TAX", "cart"), "c1a0de01"},
		{words("tax", "ninja"), ""},
		{words("check the tax"), "c1a0de01"},
		{words("the check tax"), ""},
		{words("c/cart_tot"), "c1a0de01"},
		{words("物"), "c1a0de01"},
		{words("-j2"), "c0de0001"},
		{words("ca.t"), ""},
		{words("faster"), "c0de0001"},
		{words("injected"), ""},
		{words("assistant"), ""},
		{Query{Words: []string{"rule"}, Role: "tool"}, "c0de0001"},
		{Query{Words: []string{"rule"}, Role: "user"}, ""},
		{Query{Words: []string{"grid"}, Role: "user", Agent: "Gemini CLI"}, "9e000001"},
		{Query{Words: []string{"grid"}, Agent: "codex"}, ""},
		{Query{Words: []string{"grid"}, Project: "shop", Since: day}, "9e000001"},
		{Query{Words: []string{"grid"}, Project: "/w/"}, "9e000001"},
		{Query{Words: []string{"grid"}, Project: "/w/sho"}, ""},
		{Query{Words: []string{"grid"}, Since: day.AddDate(0, 0, 1)}, ""},
	} {
		assert.Equal(t, c.want, strings.Join(f.search(c.Query), " "), "%+v", c.Query)
	}
	assert.Equal(t, []string{"a", "b c", `"d"`, `e"f`, `"g`}, SplitWords(` a "b c" "d" e"f "g`))
}

func TestTheBestAndMostRecentComeFirst(t *testing.T) {
	f := newFixture(t)
	add := func(id string, age time.Duration, title, role, text string) {
		when := time.Now().Add(-age).Format(time.RFC3339)
		f.add(id, titleLine(title)+header+`{"role":"`+role+`","timestamp":"`+when+`","content":`+quote(text)+"}\n")
	}
	add("tool", 0, "x", "toolResult", "red, fox")
	add("older", 48*time.Hour, "x", "user", "red, fox")
	add("user", 0, "x", "user", "red, fox")
	add("phrase", 0, "x", "user", "red fox")
	add("title", 0, "Red fox", "user", "x")
	add("reply", 0, "x", "assistant", "red, fox")
	want := []string{"title", "phrase", "user", "older", "reply", "tool"}
	assert.Equal(t, want, f.search(words("red", "fox")))
	for limit := 1; limit < len(want); limit++ {
		assert.Equal(t, want[:limit], f.search(Query{Words: []string{"red", "fox"}, Limit: limit}))
	}
}

func TestExcerpts(t *testing.T) {
	f := newFixture(t)
	f.add("s", header+said("user", "hi")+said("toolResult", strings.Repeat("界", 50)+" ÉCLAIR and éclairs "+strings.Repeat("界", 50)))
	results, _, err := f.tree.Search(t.Context(), words("Éclair"))
	require.NoError(t, err)
	require.Len(t, results[0].Excerpts, 1)
	e := results[0].Excerpts[0]
	assert.Regexp(t, `^…界+ ÉCLAIR and éclairs 界+…$`, e.Text)
	assert.Equal(t, "tool", e.Role)
	require.Len(t, e.Marks, 2)
	assert.Equal(t, "ÉCLAIR éclair", e.Text[e.Marks[0][0]:e.Marks[0][1]]+" "+e.Text[e.Marks[1][0]:e.Marks[1][1]])
}

// withLargePages has enough text for a filter, and returns each page's body in lower case.
func withLargePages(t *testing.T) (*fixture, map[string]string) {
	f, r, bodies := newFixture(t), rand.New(rand.NewPCG(1, 2)), map[string]string{}
	letters := []rune("abcdefgHIJKé界Ж_/.")
	for n := range 10 {
		vocabulary := make([]string, 300)
		for i := range vocabulary {
			for range 2 + r.IntN(9) {
				vocabulary[i] += string(letters[r.IntN(len(letters))])
			}
		}
		var text strings.Builder
		for text.Len() < 600<<10 {
			var line []string
			for range 2000 {
				line = append(line, vocabulary[r.IntN(len(vocabulary))])
			}
			text.WriteString(said("toolResult", strings.Join(line, " ")))
		}
		f.put(fmt.Sprint(n, ".jsonl"), os.O_TRUNC, header+text.String())
	}
	f.settle()
	for n := range 10 {
		bodies[fmt.Sprint(n)] = strings.ToLower(body(f.page(fmt.Sprint(n))))
	}
	return f, bodies
}

func cacheFiles(t *testing.T, dir string) (names []string) {
	require.NoError(t, filepath.WalkDir(dir, func(name string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	return names
}

func TestSearchAgreesWithReadingEveryPage(t *testing.T) {
	t.Parallel()
	f, bodies := withLargePages(t)
	r := rand.New(rand.NewPCG(3, 4))
	agree := func(rounds int) {
		for range rounds {
			text := bodies[fmt.Sprint(r.IntN(len(bodies)))]
			at := 100 + r.IntN(len(text)-200)
			word := strings.ToValidUTF8(text[at:at+3+r.IntN(14)], "")
			if strings.TrimSpace(word) == "" || strings.Contains(word, "\n") {
				continue
			}
			var want []string
			for id, text := range bodies {
				if strings.Contains(text, word) {
					want = append(want, id)
				}
			}
			require.ElementsMatch(t, want, f.search(words(strings.ToUpper(word))), word)
		}
	}
	agree(30)

	absent := newMatcher(words("abcdefgabcdefg"))
	all, err := f.tree.conversations(t.Context())
	require.NoError(t, err)
	possible, err := f.tree.filter(t.Context(), all, absent.words)
	require.NoError(t, err)
	require.Len(t, possible, 10)
	for _, bits := range possible {
		assert.Zero(t, bits, "the filter rules nothing out")
	}

	for name, damage := range map[string]func([]byte) []byte{
		"emptied": func([]byte) []byte { return nil },
		"halved":  func(b []byte) []byte { return b[:len(b)/2] },
		"zeroed":  func(b []byte) []byte { clear(b[min(len(b)/4, 8192):]); return b },
		"flipped": func(b []byte) []byte {
			for i := r.IntN(64); i < len(b); i += 1 + r.IntN(300) {
				b[i] ^= 1 << r.IntN(8)
			}
			return b
		},
	} {
		t.Log(name)
		for _, part := range []string{"filters", "text"} {
			f.restart()
			for _, file := range cacheFiles(t, filepath.Join(f.cacheDir, fmt.Sprint("v", cacheVersion), part))[:1] {
				content, err := os.ReadFile(file)
				require.NoError(t, err)
				require.NoError(t, os.WriteFile(file, damage(content), 0o600))
			}
			assert.Len(t, f.search(words("```")), len(bodies))
			agree(4)
		}
	}
	require.NoError(t, os.RemoveAll(f.cacheDir))
	agree(4)
}

func TestADamagedIndexIsRebuilt(t *testing.T) {
	t.Parallel()
	f := withAgents(t)
	f.settle()
	want := f.search(words("the"))
	f.restart()
	index := filepath.Join(f.cacheDir, fmt.Sprint("v", cacheVersion), "index", "records")
	whole, err := os.ReadFile(index)
	require.NoError(t, err)
	r := rand.New(rand.NewPCG(5, 6))
	for range 20 {
		damaged := slices.Clone(whole)
		for range 1 + r.IntN(4) {
			damaged[r.IntN(len(whole))] = byte(r.Uint32())
		}
		switch r.IntN(6) {
		case 0:
			damaged = damaged[:r.IntN(len(damaged))]
		case 1:
			clear(damaged[r.IntN(len(damaged)):])
		}
		require.NoError(t, os.RemoveAll(index))
		require.NoError(t, os.WriteFile(index, damaged, 0o600))
		require.Equal(t, want, f.search(words("the")))
		f.restart()
	}
}

func TestANewProcessRendersNothingAgain(t *testing.T) {
	f := withAgents(t)
	f.settle()
	rendered := 0
	q := Query{Words: []string{"the"}, Progress: func(_, _ int64) { rendered++ }}
	want := f.search(q)
	assert.Equal(t, len(f.paths()), rendered)
	f.restart()
	rendered = 0
	assert.Equal(t, want, f.search(q))
	assert.Zero(t, rendered)
}

func TestACacheThatCannotBeWrittenIsDoneWithout(t *testing.T) {
	f := withAgents(t)
	require.NoError(t, os.WriteFile(filepath.Dir(f.cacheDir), nil, 0o600))
	assert.Equal(t, []string{"c1a0de01"}, f.search(words("tax")))
	assert.NoError(t, f.tree.Purge(t.Context()))
}

// cacheHas looks into the compressed files too.
func (f *fixture) cacheHas(text string) bool {
	decoder, err := zstd.NewReader(nil)
	require.NoError(f.t, err)
	defer decoder.Close()
	return slices.ContainsFunc(cacheFiles(f.t, filepath.Dir(f.cacheDir)), func(name string) bool {
		content, err := os.ReadFile(name)
		require.NoError(f.t, err)
		plain, _ := decoder.DecodeAll(content, nil)
		return strings.Contains(string(content)+string(plain), text)
	})
}

func TestPurgeLeavesNoRemovedText(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(*fixture){
		"removed":                  func(f *fixture) { require.NoError(t, f.files.Unlink("a.jsonl")) },
		"rewritten":                func(f *fixture) { f.put("a.jsonl", os.O_TRUNC, header+said("user", "XXXXXXX")) },
		"no longer a conversation": func(f *fixture) { f.put("a.jsonl", os.O_TRUNC, "{}\n") },
	} {
		for _, searched := range []bool{false, true} {
			f := newFixture(t)
			f.put("a.jsonl", os.O_TRUNC, header+said("user", "hunter2"))
			f.put("b.jsonl", os.O_TRUNC, header+said("user", "hi")+said("assistant", "harmless"))
			f.settle()
			require.Equal(t, []string{"a"}, f.search(words("hunter2")))
			f.restart()
			// These are of another version, and of a store that has moved.
			require.NoError(t, os.CopyFS(filepath.Join(f.cacheDir, "v0"), os.DirFS(filepath.Join(f.cacheDir, fmt.Sprint("v", cacheVersion)))))
			require.NoError(t, os.CopyFS(f.cacheDir+"-moved", os.DirFS(f.cacheDir)))
			require.NoError(t, os.WriteFile(f.cacheDir+"-moved/store", []byte(f.dir+"/gone"), 0o600))
			require.True(t, f.cacheHas("hunter2"))

			if remove(f); searched {
				assert.Empty(t, f.search(words("hunter2")), name)
			}
			require.NoError(t, f.tree.Purge(t.Context()))
			f.restart()
			assert.False(t, f.cacheHas("hunter2"), name)
			assert.True(t, f.cacheHas("harmless"), name)
		}
	}
}
