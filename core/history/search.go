package history

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"agentfs/core/internal/cache"
)

// Result is a conversation that a search has found.
type Result struct {
	*Conversation
	// Latest is the time of its last turn.
	Latest   time.Time
	Excerpts []Excerpt

	score float64
}

// candidate is a page that the filters do not rule out.
type candidate struct {
	Result
	body *layout
	// inTitle and inTop have a bit for each word that is there.
	inTitle, inTop uint64
	// agePenalty is taken from its score, and bound is the most that it can reach.
	agePenalty, bound float64
}

// Search returns the conversations that match, the best first, and reports whether
// the limit may have left some out. It first renders what is new.
func (t *Tree) Search(ctx context.Context, q Query) (results []Result, more bool, err error) {
	if err := q.Check(); err != nil {
		return nil, false, err
	}
	all, err := t.conversations(ctx)
	if err != nil {
		return nil, false, err
	}
	agent := q.format()
	wanted := slices.DeleteFunc(slices.Clone(all), func(c *Conversation) bool {
		return agent != nil && c.setting.format != agent || !q.inProject(c)
	})
	if wanted, err = t.updateAll(ctx, wanted, q.Progress); err != nil {
		return nil, false, err
	}
	m := newMatcher(q)
	if m.possible, err = t.filter(ctx, all, m.words); err != nil {
		return nil, false, err
	}
	var candidates []*candidate
	for now := time.Now(); len(wanted) > 0; wanted = wanted[1:] {
		if c := m.consider(wanted[0], now); c != nil && !c.Latest.Before(q.Since) {
			candidates = append(candidates, c)
		}
	}
	return t.best(ctx, m, candidates, q.Limit)
}

// each calls do for the numbers below n in order, from several workers, until one
// returns false or fails.
func (t *Tree) each(ctx context.Context, n int, do func(i int) (goOn bool, err error)) error {
	var next atomic.Int64
	var workers sync.WaitGroup
	errs, began := make([]error, min(t.workers, n)), time.Now()
	for w := range errs {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				goOn, err := do(i)
				if errs[w] = cmp.Or(err, interrupted(ctx, began)); errs[w] != nil || !goOn {
					next.Store(int64(n))
					return
				}
			}
		})
	}
	workers.Wait()
	return cmp.Or(errs...)
}

// unreadable passes over one transcript that has gone or is damaged, so that it hides no other.
func (t *Tree) unreadable(c *Conversation, err error) error {
	if errors.Is(err, syscall.EINTR) {
		return err
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.log.Warn("cannot search all of a transcript", "path", c.Transcript, "cause", err)
	}
	return nil
}

// updateAll brings the bodies up to date, and returns the conversations that have one.
func (t *Tree) updateAll(ctx context.Context, all []*Conversation, progress func(done, total int64)) ([]*Conversation, error) {
	var stale []*Conversation
	var done, total int64
	for _, c := range all {
		if !c.Page.body.Load().describes(c) {
			stale, total = append(stale, c), total+c.Size
		}
	}
	// The largest go first, so that the workers end together.
	slices.SortFunc(stale, func(a, b *Conversation) int { return cmp.Compare(b.Size, a.Size) })
	var mu sync.Mutex
	failed := map[*Conversation]bool{}
	err := t.each(ctx, len(stale), func(i int) (bool, error) {
		body, err := stale[i].Page.update(ctx, stale[i], nil)
		mu.Lock()
		defer mu.Unlock()
		if body == nil {
			failed[stale[i]] = true
		}
		if done += stale[i].Size; progress != nil {
			progress(done, total)
		}
		return true, t.unreadable(stale[i], err)
	})
	return slices.DeleteFunc(all, func(c *Conversation) bool { return failed[c] }), err
}

// minColumns is how much text must lack a filter before one is made. Less is quickly read.
const minColumns = 4

// filter returns what the cache's filters say of the words, after it has made those that are due.
func (t *Tree) filter(ctx context.Context, all []*Conversation, words [][]byte) (map[uint64]uint64, error) {
	if !t.cache.Exists() {
		return nil, nil
	}
	if err := t.indexing.Acquire(ctx); err != nil {
		return nil, err
	}
	defer t.indexing.Unlock()
	live := make(map[uint64]bool, 2*len(all))
	for _, c := range all {
		for b := range c.Page.body.Load().blobs {
			live[b.ID] = true
		}
	}
	isLive := func(id uint64) bool { return live[id] }
	if possible := t.cache.Possible(words, isLive, true); len(unfiltered(all, possible)) < minColumns {
		return possible, nil
	}
	due := slices.Collect(slices.Chunk(unfiltered(all, t.cache.Possible(nil, isLive, false)), cache.Columns))
	err := t.each(ctx, len(due), func(i int) (bool, error) {
		f, s := new(cache.Filter), scratches.Get().(*scratch)
		defer scratches.Put(s)
		for n, column := range due[i] {
			for _, piece := range column {
				if text, _, ok := piece.read(t.cache, &s.buf); ok {
					s.folded = fold(s.folded, text)
					f.Add(n, piece.Blob.ID, s.folded)
				}
			}
		}
		t.cache.AddFilter(f)
		return true, nil
	})
	if len(due) > 1 { // free text that a killed process did not record; newer text may be a running one's
		_ = t.cache.Sweep(isLive, time.Now().Add(-time.Hour))
	}
	return t.cache.Possible(words, isLive, true), err
}

// unfiltered groups the chunks that are in no filter into columns.
func unfiltered(all []*Conversation, filtered map[uint64]uint64) (columns [][]chunk) {
	size := cache.ColumnSize
	for _, c := range all {
		body := c.Page.body.Load()
		if body == nil {
			continue
		}
		for _, piece := range body.Chunks {
			if _, has := filtered[piece.Blob.ID]; has {
				continue
			}
			if size >= cache.ColumnSize {
				columns, size = append(columns, nil), 0
			}
			columns[len(columns)-1], size = append(columns[len(columns)-1], piece), size+piece.Size
		}
	}
	return columns
}

// best reads the candidates in the order of what they can reach, until none of the rest
// can be among the results.
func (t *Tree) best(ctx context.Context, m *matcher, candidates []*candidate, limit int) (results []Result, more bool, _ error) {
	slices.SortFunc(candidates, func(a, b *candidate) int { return cmp.Compare(b.bound, a.bound) })
	better := func(a, b Result) int {
		return cmp.Or(cmp.Compare(b.score, a.score), b.Latest.Compare(a.Latest), strings.Compare(a.Path, b.Path))
	}
	if limit == 0 {
		limit = math.MaxInt
	}
	var mu sync.Mutex
	err := t.each(ctx, len(candidates), func(i int) (bool, error) {
		c := candidates[i]
		mu.Lock()
		beaten := len(results) == limit && c.bound < results[limit-1].score
		more = more || beaten
		mu.Unlock()
		if beaten {
			return false, nil
		}
		found, err := t.verify(ctx, m, c)
		if found {
			mu.Lock()
			defer mu.Unlock()
			at, _ := slices.BinarySearchFunc(results, c.Result, better)
			if results = slices.Insert(results, at, c.Result); len(results) > limit {
				results, more = results[:limit], true
			}
		}
		return true, t.unreadable(c.Conversation, err)
	})
	return results, more, err
}

// verify reads a candidate's text, and renders it again if the cache has lost some.
func (t *Tree) verify(ctx context.Context, m *matcher, c *candidate) (found bool, err error) {
	for range 3 {
		if found, whole := m.match(c, t.cache); whole {
			return found, nil
		}
		c.Page.discard(c.body)
		if c.body, err = c.Page.update(ctx, c.Conversation, nil); err != nil {
			return false, err
		}
	}
	return false, errLost
}
