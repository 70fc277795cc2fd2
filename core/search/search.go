// Package search selects conversations by a Filter, and finds and ranks them by a Query.
// It reads them through core/history, and may import that and the packages below it.
//
// There is no full-text index. To find parts of words one would have to index trigrams,
// and with SQLite's FTS5 that is about as large as the transcripts. Instead a search asks
// Bloom filters which chunks of text can contain each word, and reads those. So a filter
// can cost time, but never adds a wrong result.
//
// A conversation is read in steps, each of which lowers the upper bound for its score: its
// title, then its filters, prompts and replies, which are a tenth of the text, and then all
// of it. It is left as soon as that bound keeps it out of the results.
package search

import (
	"bytes"
	"cmp"
	"context"
	"math"
	"math/bits"
	"slices"

	"agentfs/core/history"
)

// Result is a conversation that a search has found.
type Result struct {
	*history.Conversation
	Excerpts []Excerpt
	// Lacks is the word that a near miss does not have.
	Lacks string
}

// Results are the answer to a query.
type Results struct {
	// Matches have every word. The best is first.
	Matches []Result
	// More reports whether the limit may have left some out.
	More bool
	// NearMisses lack one word, and still outrank the last of the Matches.
	NearMisses []Result
	// All are the store's conversations. Any that is Incomplete may hide a match, whatever the filter.
	All []*history.Conversation
}

// candidate is a conversation that a search covers.
type candidate struct {
	text *history.Text
	size [2]int64 // of each view
	// title and chat are the evidence of those fields. chat is known once chatRead is set.
	title, chat evidence
	chatRead    bool
	// found has the words that are known to be there, and possible those that may be.
	found, possible wordSet
	// score is an upper bound until all its text has been read.
	score    float64
	passages []passage
}

// Run answers a query. It first renders what is new.
func Run(ctx context.Context, tree *history.Tree, q Query) (Results, error) {
	if err := q.Check(); err != nil {
		return Results{}, err
	}
	all, err := tree.Conversations(ctx)
	if err != nil {
		return Results{}, err
	}
	searched, err := q.Apply(ctx, tree, all, q.Progress)
	if err != nil {
		return Results{}, err
	}
	if err := tree.Render(ctx, searched, q.Progress); err != nil {
		return Results{}, err
	}
	texts, err := tree.Texts(ctx, searched, all)
	if err != nil {
		return Results{}, err
	}
	m := &matcher{role: roles[q.Role], cache: tree.Cache()}
	var f folder
	for _, word := range q.Words {
		m.words = append(m.words, bytes.Clone(f.fold([]byte(word))))
	}
	candidates := make([]*candidate, len(texts))
	err = tree.Parallel(ctx, len(texts), func(i int) error {
		candidates[i] = m.newCandidate(texts[i])
		if len(m.words) > 1 { // the ranker weighs the words by how many chats have each
			return m.readChat(ctx, candidates[i])
		}
		return nil
	})
	if err != nil {
		return Results{}, err
	}
	best, err := m.rank(ctx, tree, q, candidates)
	results := m.results(q, best)
	results.All = all
	return results, err
}

// newCandidate looks at a conversation's title and its other details.
func (m *matcher) newCandidate(text *history.Text) *candidate {
	c := &candidate{text: text, title: m.scanLine(text.Title), possible: m.all()}
	c.found = c.title.found | m.scanLine(text.ID+"\n"+text.Cwd+"\n"+text.Branch).found
	for _, chunk := range text.Chunks {
		for view, size := range chunk.Size {
			c.size[view] += int64(size)
		}
	}
	return c
}

func (m *matcher) readChat(ctx context.Context, c *candidate) (err error) {
	c.chat, err = m.read(ctx, c.text, history.Chat, nil)
	c.possible, c.chatRead = c.found|c.chat.possible, true
	return err
}

// rank reads the candidates that can be among the results, and returns the best.
func (m *matcher) rank(ctx context.Context, tree *history.Tree, q Query, candidates []*candidate) (*standings, error) {
	r := newRanker(m, candidates)
	best := &standings{all: m.all(), matches: topList{limit: cmp.Or(q.Limit, math.MaxInt)}}
	if len(m.words) > 1 {
		best.misses.limit = q.NearMisses
	}
	readChat := func(c *candidate) error {
		if c.chatRead {
			return nil
		}
		err := m.readChat(ctx, c)
		c.score = r.upperBound(c)
		return err
	}
	readAll := func(c *candidate) error {
		excerpts := excerpter{shares: r.shares}
		page, err := m.read(ctx, c.text, history.Full, &excerpts)
		c.found, c.passages = c.found|page.found, excerpts.best
		c.score = r.score(c, r.viewRelevance(c, history.Chat, c.chat), r.viewRelevance(c, history.Full, page))
		best.add(c)
		return err
	}
	for _, c := range candidates {
		c.score = r.upperBound(c)
	}
	// The most promising go through both steps first. Their scores then rule out most others.
	slices.SortFunc(candidates, better)
	promising := 2 * min(len(candidates)/2, q.Limit)
	for _, batch := range [][]*candidate{candidates[:promising], candidates[promising:]} {
		for _, step := range []func(*candidate) error{readChat, readAll} {
			slices.SortFunc(batch, better)
			err := tree.Parallel(ctx, len(batch), func(i int) error {
				if !best.admits(batch[i]) {
					return nil
				}
				return step(batch[i])
			})
			if err != nil {
				return best, err
			}
		}
	}
	return best, nil
}

func (m *matcher) results(q Query, best *standings) Results {
	results, matches := Results{More: best.more}, best.matches.list
	for _, c := range matches {
		results.Matches = append(results.Matches, Result{Conversation: c.text.Conversation, Excerpts: m.excerpts(c.text, c.passages)})
	}
	for _, c := range best.misses.list {
		if len(matches) == 0 || better(c, matches[len(matches)-1]) < 0 {
			lacks := q.Words[bits.TrailingZeros64(^c.found)]
			results.NearMisses = append(results.NearMisses, Result{c.text.Conversation, m.excerpts(c.text, c.passages), lacks})
		}
	}
	return results
}
