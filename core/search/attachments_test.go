package search

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestExcerptsGiveTheirLineInAnyChunk(t *testing.T) {
	f := newFixture(t)
	filler := strings.Repeat("fifteen letters\n", 1<<16) // one chunk exactly
	f.add("s", said("user", "alpha")+said("toolResult", filler)+said("assistant", "x\nbravo"))
	log := filler[:len(filler)-3] + "charlie\n" + filler + "\x1b[1mdelta\xff\n"
	f.put("s/tool-results/a.txt", log)
	f.put("s/image.png", "\x89echo\x00")
	f.put("s/print0.log", "foxtrot\x00golf\x00")
	f.put("other/a.txt", "echo")
	for word, text := range map[string]string{"alpha": f.page("s"), "bravo": f.page("s"), "charlie": log, "delta": log} {
		matches := f.results(words(word)).Matches
		require.Len(t, matches, 1, word)
		require.Len(t, matches[0].Excerpts, 1, word)
		e := matches[0].Excerpts[0]
		assert.Contains(t, strings.Split(text, "\n")[e.Line-1], word)
		assert.Equal(t, word, e.Text[e.Marks[0][0]:e.Marks[0][1]])
		assert.Equal(t, text == log, e.File == "files/s/tool-results/a.txt", e.File)
	}
	assert.Equal(t, []string{"s"}, f.search(words("alpha", "delta", "golf")))
	assert.Empty(t, f.search(words("echo")), "a binary file, and one of no conversation")
	assert.Empty(t, f.search(Query{Words: []string{"delta"}, Role: "user"}))
}

func TestAChangedAttachmentIsNotHiddenByItsOldFilter(t *testing.T) {
	f := newFixture(t)
	f.add("s", said("user", "hi"))
	filler := strings.Repeat("fifteen letters\n", 1<<18)
	f.put("s/a.log", filler+"oldword")
	f.settle()
	require.Equal(t, []string{"s"}, f.search(words("oldword")))
	require.Len(t, f.filterFiles(), 6)
	f.put("s/a.log", filler+"newword")
	assert.Equal(t, []string{"s"}, f.search(words("newword")))
	assert.Empty(t, f.search(words("oldword")))
	f.settle()
	assert.Equal(t, []string{"s"}, f.search(words("newword")))
	assert.Len(t, f.filterFiles(), 6, "the new filters replace the old ones")
}
