// Package search selects conversations by a Filter, and finds and ranks them by a Query.
// It reads them through core/history, and may import that and the packages below it.
//
// There is no full-text index. To find parts of words one would have to index trigrams,
// and with SQLite's FTS5 that is about as large as the transcripts. Instead a search asks
// Bloom filters which chunks of text can contain each word, and reads those. So a filter
// can cost time, but never adds a wrong result.
//
// It reads in two passes. The first covers prompts and replies, a tenth of the text, and
// gives each conversation an upper bound for its score. The second reads whole
// conversations in the order of that bound, until no other can be among the results.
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
	// title and chat are the evidence of the first pass.
	title, chat evidence
	// found has the words that are known to be there, and possible those that may be.
	found, possible wordSet
	// score is an upper bound until the second pass has read it.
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
	candidates, err := firstPass(ctx, tree, m, texts)
	if err != nil {
		return Results{}, err
	}
	results, err := secondPass(ctx, tree, m, q, candidates)
	results.All = all
	return results, err
}

// firstPass reads the titles, prompts and replies of the searched conversations.
func firstPass(ctx context.Context, tree *history.Tree, m *matcher, texts []*history.Text) ([]*candidate, error) {
	candidates := make([]*candidate, len(texts))
	err := tree.Parallel(ctx, len(texts), func(i int) (err error) {
		text := texts[i]
		c := &candidate{text: text, title: m.scanLine(text.Title)}
		candidates[i] = c
		c.chat, err = m.read(ctx, text, history.Chat, nil)
		c.found = c.title.found | m.scanLine(text.ID+"\n"+text.Cwd+"\n"+text.Branch).found
		c.possible = c.found | c.chat.possible
		for _, chunk := range text.Chunks {
			for view, size := range chunk.Size {
				c.size[view] += int64(size)
			}
		}
		return err
	})
	return candidates, err
}

// secondPass reads whole conversations, and returns the best.
func secondPass(ctx context.Context, tree *history.Tree, m *matcher, q Query, candidates []*candidate) (Results, error) {
	r := newRanker(m, candidates)
	for _, c := range candidates {
		c.score = r.score(c, r.maxRelevance(c.possible))
	}
	slices.SortFunc(candidates, better)
	best := standings{all: m.all(), matches: topList{limit: cmp.Or(q.Limit, math.MaxInt)}}
	if len(m.words) > 1 {
		best.misses.limit = q.NearMisses
	}
	err := tree.Parallel(ctx, len(candidates), func(i int) error {
		c := candidates[i]
		if !best.admits(c) {
			return nil
		}
		excerpts := excerpter{shares: r.shares}
		page, err := m.read(ctx, c.text, history.Full, &excerpts)
		c.found, c.passages = c.found|page.found, excerpts.best
		c.score = r.score(c, r.viewRelevance(c, history.Full, page))
		best.add(c)
		return err
	})
	results := Results{More: best.more}
	for _, c := range best.matches.list {
		results.Matches = append(results.Matches, Result{Conversation: c.text.Conversation, Excerpts: m.excerpts(c.text, c.passages)})
	}
	for _, c := range best.misses.list {
		if matches := best.matches.list; len(matches) == 0 || better(c, matches[len(matches)-1]) < 0 {
			lacks := q.Words[bits.TrailingZeros64(^c.found)]
			results.NearMisses = append(results.NearMisses, Result{c.text.Conversation, m.excerpts(c.text, c.passages), lacks})
		}
	}
	return results, err
}
