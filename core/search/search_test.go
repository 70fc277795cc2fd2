package search

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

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
		{Query{Words: []string{"grid"}, Role: "user", Filter: Filter{Agent: "Gemini CLI"}}, "9e000001"},
		{Query{Words: []string{"grid"}, Filter: Filter{Agent: "codex"}}, ""},
		{Query{Words: []string{"grid"}, Filter: Filter{Project: "shop", Since: day}}, "9e000001"},
		{Query{Words: []string{"grid"}, Filter: Filter{Project: "/w/"}}, "9e000001"},
		{Query{Words: []string{"grid"}, Filter: Filter{Project: "/w/sho"}}, ""},
		{Query{Words: []string{"grid"}, Filter: Filter{Since: day.AddDate(0, 0, 1)}}, ""},
	} {
		assert.Equal(t, c.want, strings.Join(f.search(c.Query), " "), "%+v", c.Query)
	}
	assert.Equal(t, []string{"a", "b c", `"d"`, `e"f`, `"g`}, SplitWords(` a "b c" "d" e"f "g`))
}

func TestTheBestAndMostRecentComeFirst(t *testing.T) {
	f := newFixture(t)
	add := func(id string, age time.Duration, title, role, text string) {
		when := time.Now().Add(-age).Format(time.RFC3339)
		f.put(id+".jsonl", `{"type":"session","cwd":"/w","timestamp":"`+when+`"}`+"\n"+titled(title)+
			`{"role":"`+role+`","timestamp":"`+when+`","content":`+quote(text)+"}\n")
	}
	add("tool", 0, "x", "toolResult", "red, fox")
	add("older", 48*time.Hour, "x", "user", "red, fox")
	add("user", 0, "x", "user", "red, fox")
	add("phrase", 0, "x", "user", "red fox")
	add("title", 0, "Red fox", "user", "red fox")
	add("reply", 0, "x", "assistant", "red, fox")
	want := []string{"title", "phrase", "user", "older", "reply", "tool"}
	assert.Equal(t, want, f.search(words("red", "fox")))
	for limit := 1; limit < len(want); limit++ {
		assert.Equal(t, want[:limit], f.search(Query{Words: []string{"red", "fox"}, Limit: limit}))
	}
}

func TestExcerpts(t *testing.T) {
	f := newFixture(t)
	f.add("s", said("user", "hi")+said("toolResult", strings.Repeat("界", 50)+" ÉCLAIR and éclairs "+strings.Repeat("界", 50)))
	results := f.results(words("Éclair")).Matches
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
		f.add(fmt.Sprint(n), text.String())
	}
	f.settle()
	for n := range 10 {
		_, body, _ := strings.Cut(f.page(fmt.Sprint(n)), "### Result")
		bodies[fmt.Sprint(n)] = strings.ToLower(body)
	}
	return f, bodies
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

	require.Len(t, f.filterFiles(), 10)
	all := f.results(words("x")).All
	texts, err := f.tree.Texts(t.Context(), all, all)
	require.NoError(t, err)
	m := &matcher{words: [][]byte{[]byte("abcdefgabcdefg")}, cache: f.tree.Cache()}
	for _, text := range texts {
		assert.Zero(t, m.mayBeIn(new(scratch), text, text.Chunks[0]), "the filter rules nothing out")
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
			files, err := filepath.Glob(filepath.Join(f.cacheDir, "v*", part, "*"))
			require.NoError(t, err)
			for _, file := range files[:1] {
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
