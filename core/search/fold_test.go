package search

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/unicode/norm"
)

func (f *folder) string(text string) string { return string(f.fold([]byte(text))) }

func TestEveryCaseOfALetterFoldsAlike(t *testing.T) {
	var f folder
	for r := range rune(0x20000) {
		if other := unicode.SimpleFold(r); other != r {
			require.Equal(t, f.string(string(r)), f.string(string(other)), "%U", r)
		}
	}
}

func TestEveryNormalFormFoldsAlike(t *testing.T) {
	var f folder
	r, letters := rand.New(rand.NewPCG(1, 1)), []rune("aEIi<  İıßệÉ\u0323\u0302\u0307\u0338テ\u3099ﾃﾞ한\u1100\u1161\u11a8ﬁΣςﷺ")
	for range 3000 {
		var text strings.Builder
		for range r.IntN(20) {
			text.WriteRune(letters[r.IntN(len(letters))])
		}
		want := f.string(text.String())
		for _, form := range []norm.Form{norm.NFC, norm.NFD, norm.NFKC, norm.NFKD} {
			require.Equal(t, want, f.string(form.String(text.String())), "%+q", text.String())
		}
	}
}

func TestSpellingsFindEachOtherAndAreMarked(t *testing.T) {
	groups := [][]string{
		{"résumé", norm.NFD.String("RÉSUMÉ")}, {"Việt", "vie\u0302\u0323t"}, {"データ", norm.NFD.String("データ"), "ﾃﾞｰﾀ"},
		{"한글", norm.NFD.String("한글")}, {"İstanbul", "ıstanbul", "ISTANBUL"}, {"Straße", "STRASSE"}, {"ΟΔΟΣ", "οδος"}, {"ﬁx", "ＦＩＸ"},
	}
	f := newFixture(t)
	for _, group := range groups {
		for _, spelling := range group {
			f.add(strings.Repeat("x", 1+len(f.results(words("-")).All)), said("user", "ẞ İ \u212a "+spelling+" end"))
		}
	}
	for _, group := range groups {
		for _, query := range group {
			var marked []string
			for _, r := range f.results(words(query)).Matches {
				e := r.Excerpts[0]
				marked = append(marked, e.Text[e.Marks[0][0]:e.Marks[0][1]])
			}
			assert.ElementsMatch(t, group, marked, query)
		}
	}
	for _, other := range []string{"resume", "re\u0301sume", "テ", "하"} {
		assert.Empty(t, f.search(words(other)), "accents count: %s", other)
	}
}
