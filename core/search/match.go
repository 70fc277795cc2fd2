package search

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync"

	"agentfs/core/history"
	"agentfs/core/internal/cache"
)

// maxHits bounds the occurrences of one word that are looked at in one run of text.
const maxHits = 64

// matcher finds a query's words in text. It does not change once it is made.
type matcher struct {
	words [][]byte     // folded
	role  history.Role // NoRole for any
	cache *cache.Cache // has the Bloom filters, or is nil
}

// wordSet has a bit for each of a matcher's words.
type wordSet = uint64

// hit is one occurrence of a word, by its indexes in folded text.
type hit struct{ start, end, word int }

// scratch is the memory for one reading after another.
type scratch struct {
	folder
	buf  cache.Buffer
	hits []hit
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func (m *matcher) all() wordSet { return 1<<len(m.words) - 1 }

// find folds text, and returns the hits of some words in order. Both stay in s.
func (m *matcher) find(s *scratch, text []byte, words wordSet) []hit {
	folded := s.fold(text)
	s.hits = s.hits[:0]
	for w, word := range m.words {
		for at, n := 0, 0; n < maxHits && words>>w&1 != 0; n++ {
			next := bytes.Index(folded[at:], word)
			if next < 0 {
				break
			}
			at += next + len(word)
			s.hits = append(s.hits, hit{at - len(word), at, w})
		}
	}
	slices.SortFunc(s.hits, func(a, b hit) int { return cmp.Or(a.start-b.start, a.word-b.word) })
	return s.hits
}

// scanLine gathers the evidence in text that is not part of a page's body, such as its title.
func (m *matcher) scanLine(text string) (e evidence) {
	if m.role != history.NoRole {
		return e
	}
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	hits := m.find(s, []byte(text), m.all())
	e.add(m, s.folded, hits, 1)
	return e
}

// read gathers the evidence in one view of a text, and excerpts unless that is nil.
func (m *matcher) read(ctx context.Context, text *history.Text, view history.View, excerpts *excerpter) (e evidence, err error) {
	err = text.Scan(ctx, func() (err error) {
		e, err = m.scan(text, view, excerpts)
		return err
	})
	return e, err
}

func (m *matcher) scan(text *history.Text, view history.View, excerpts *excerpter) (e evidence, _ error) {
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	if excerpts != nil {
		excerpts.best = nil
	}
	for order, chunk := range text.Chunks {
		words := m.mayBeIn(s, text, chunk)
		e.possible |= words
		if words == 0 || chunk.Size[view] == 0 {
			continue
		}
		content, err := text.Read(chunk, view, &s.buf)
		if err != nil {
			return evidence{}, err
		}
		for run := range content.Runs() {
			// The Chat view's lines for tool calls have labels that are not in the page.
			if m.role != history.NoRole && run.Role != m.role || view == history.Chat && run.Role <= history.ToolRole {
				continue
			}
			hits := m.find(s, content.Text[run.Start:run.End], words)
			e.add(m, s.folded, hits, roleWeights[run.Role])
			if excerpts != nil {
				excerpts.offer(s, order, content.Text, run)
			}
		}
	}
	return e, nil
}
