package search

import (
	"context"
	"slices"

	"agentfs/core/history"
	"agentfs/core/internal/cache"
	"agentfs/core/internal/wait"
)

const (
	// minColumns is how much text must lack a Bloom filter before one is made. Less is quickly read.
	minColumns = 4
	// minChunkCost is the size that a smaller chunk counts as, since opening it takes time too.
	minChunkCost = 8 << 10
)

// possibleWords has, for each chunk that is in a Bloom filter, a bit for each word that it may contain.
type possibleWords map[uint64]uint64

// indexing is held while filters are read and built, so that a mount's searches build each once.
var indexing wait.Mutex

// lookUp asks the cache's Bloom filters about the words, after it has built those that are due.
func lookUp(ctx context.Context, tree *history.Tree, texts []*history.Text, words [][]byte) (possibleWords, error) {
	stored := tree.Cache()
	if !stored.Exists() {
		return nil, nil
	}
	if err := indexing.Acquire(ctx); err != nil {
		return nil, err
	}
	defer indexing.Unlock()
	live := make(map[uint64]bool, 2*len(texts))
	for _, text := range texts {
		for _, chunk := range text.Chunks {
			live[chunk.ID] = true
		}
	}
	isLive := func(id uint64) bool { return live[id] }
	possible := stored.Possible(words, isLive)
	if len(unfiltered(texts, possible)) < minColumns {
		return possible, nil
	}
	stored.RemovePartialFilters()
	due := slices.Collect(slices.Chunk(unfiltered(texts, stored.Possible(nil, isLive)), cache.Columns))
	err := tree.Parallel(ctx, len(due), func(i int) error {
		stored.AddFilter(buildFilter(due[i]))
		return nil
	})
	return stored.Possible(words, isLive), err
}

// column is the chunks that share one column of a filter.
type column []columnChunk

type columnChunk struct {
	history.Chunk
	text *history.Text
}

// unfiltered groups the chunks that are in no filter into columns.
func unfiltered(texts []*history.Text, filtered possibleWords) (columns []column) {
	size := cache.ColumnSize
	for _, text := range texts {
		for _, chunk := range text.Chunks {
			if _, has := filtered[chunk.ID]; has || chunk.ID == 0 {
				continue
			}
			if size >= cache.ColumnSize {
				columns, size = append(columns, nil), 0
			}
			last := &columns[len(columns)-1]
			*last = append(*last, columnChunk{chunk, text})
			size += max(chunk.Size[history.Full], minChunkCost)
		}
	}
	return columns
}

func buildFilter(columns []column) *cache.Filter {
	filter, s := new(cache.Filter), scratches.Get().(*scratch)
	defer scratches.Put(s)
	for n, chunks := range columns {
		for _, c := range chunks {
			if content, ok := c.text.Read(c.Chunk, history.Full, &s.buf); ok && !content.Short {
				filter.Add(n, c.ID, s.fold(content.Text))
			}
		}
	}
	return filter
}
