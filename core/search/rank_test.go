package search

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRanking(t *testing.T) {
	filler := strings.Repeat("and so on ", 30)
	for name, c := range map[string]struct{ query, better, worse string }{
		"a whole word":   {"log", said("user", "the log now"), said("user", "the login logs a catalog")},
		"close together": {"red fox", said("user", "fox is red "+filler), said("user", "red "+filler+"fox")},
		"a rare word":    {"common quokka", said("user", "quokka") + said("assistant", "common"), said("user", "common") + said("assistant", "quokka")},
		"a short page":   {"tax", said("user", "tax"), strings.Repeat(said("user", "tax")+said("assistant", strings.Repeat(filler, 40)), 3)},
		"a prompt":       {"tax", said("user", "tax"), said("user", "hi") + strings.Repeat(said("toolResult", "tax"), 100)},
		"in tool text":   {"not found", said("toolResult", "not found "+filler), said("toolResult", "not "+filler+"found")},
	} {
		f := newFixture(t)
		for n := range 5 {
			f.add(fmt.Sprint(n), said("user", "common"))
		}
		f.add("z-better", c.better) // a tie would go by the name
		f.add("a-worse", c.worse)
		assert.Equal(t, []string{"z-better", "a-worse"}, f.search(words(strings.Fields(c.query)...)), name)
	}
}

func TestNearMisses(t *testing.T) {
	f := newFixture(t)
	f.put("wanted.jsonl", header+said("user", "Remove the trailing slash"))
	f.add("weak", said("toolResult", "trailing\n"+strings.Repeat("x ", 500)+"slash"))
	f.add("one-word", said("user", "slash"))
	for n := range 4 {
		f.add(fmt.Sprint(n), said("toolResult", "a trailing comma, a slash and a bug"))
	}
	nearMisses := func(q Query) (found []string) {
		for _, r := range f.results(q).NearMisses {
			found = append(found, r.ID+" lacks "+r.Lacks)
		}
		return found
	}
	for _, limit := range []int{0, 2, 4} {
		q := Query{Words: []string{"trailing", "slash", "BUG"}, Limit: limit, NearMisses: 3}
		assert.Equal(t, []string{"wanted lacks BUG"}, nearMisses(q))
		assert.Equal(t, limit == 2, f.results(q).More)
		assert.NotContains(t, f.search(q), "wanted")
	}
	typo := nearMisses(Query{Words: []string{"trailing", "slash", "remoev"}, NearMisses: 3})
	require.Len(t, typo, 3)
	assert.Equal(t, "wanted lacks remoev", typo[0])
	assert.Empty(t, nearMisses(Query{Words: []string{"absent"}, NearMisses: 3}))
	assert.Empty(t, nearMisses(words("trailing", "slash", "bug")))
}

func TestALimitKeepsTheBestOfOneWord(t *testing.T) {
	f := newFixture(t)
	for n := range 30 {
		role := []string{"toolResult", "assistant", "user"}[n%3]
		f.add(fmt.Sprint(n), said(role, strings.Repeat("fox ", 1+n%7)+strings.Repeat("filler ", n)))
		f.add(fmt.Sprint("other", n), said("user", "hound"))
	}
	all := f.search(words("fox"))
	require.Len(t, all, 30)
	for _, limit := range []int{1, 2, 7, 29, 30, 31, math.MaxInt} {
		q := Query{Words: []string{"fox"}, Limit: limit}
		assert.Equal(t, all[:min(limit, len(all))], f.search(q))
		if limit != len(all) { // there, text that has no filter yet may still match
			assert.Equal(t, limit < len(all), f.results(q).More, limit)
		}
	}
}
