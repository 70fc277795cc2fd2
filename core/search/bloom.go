package search

import (
	"math/bits"
	"unicode/utf8"

	"agentfs/core/history"
	"agentfs/core/internal/cache"
)

// bloomFilter says which words a chunk cannot contain, so that a search need not read it.
// It has a bit for the hash of each run of 4 or 6 letters or digits, so any part of a word
// can be looked up. It holds no text.
type bloomFilter []byte

// filterSize makes a filter's file one disk block for each half megabyte of text.
func filterSize(c history.Chunk) int {
	const diskBlock, textPerBlock = 4 << 10, 512 << 10
	return diskBlock*(1+c.Size[history.Full]/textPerBlock) - cache.ChecksumSize
}

var inWord = func() (set [256]bool) {
	for c := range set {
		set[c] = c >= utf8.RuneSelf || c >= 'a' && c <= 'z' || c >= '0' && c <= '9' || c == '_'
	}
	return set
}()

// eachBit passes on the index of each bit that stands for folded text. The bits of any
// substring of whole characters are among them.
func (f bloomFilter) eachBit(text []byte, visit func(bit uint64)) {
	index := func(gram uint64) uint64 { // Fibonacci hashing
		high, _ := bits.Mul64(gram*0x9E3779B97F4A7C15, 8*uint64(len(f)))
		return high
	}
	var window uint64
	length := 0
	for i, c := range text {
		if !inWord[c] {
			length = 0
			continue
		}
		window = window<<8 | uint64(c)
		length++
		if length < 4 || c >= utf8.RuneSelf && i+1 < len(text) && !utf8.RuneStart(text[i+1]) {
			continue
		}
		visit(index(window & (1<<32 - 1)))
		if length >= 6 {
			visit(index(window & (1<<48 - 1)))
		}
	}
}

// filterOf returns a chunk's filter, which is valid until s is used again. It builds and
// stores one that is missing, and returns nil if it cannot.
func (m *matcher) filterOf(s *scratch, text *history.Text, c history.Chunk) bloomFilter {
	if m.cache == nil || c.Version == 0 {
		return nil
	}
	if filter, ok := m.cache.Filter(c.Key, c.Version, filterSize(c), &s.buf); ok {
		return filter
	}
	content, err := text.Read(c, history.Full, &s.buf)
	if err != nil || content.Short {
		return nil
	}
	filter := make(bloomFilter, filterSize(c))
	filter.eachBit(s.fold(content.Text), func(bit uint64) { filter[bit/8] |= 1 << (bit % 8) })
	m.cache.PutFilter(c.Key, c.Version, filter)
	return filter
}

// mayBeIn returns the words that a chunk may contain.
func (m *matcher) mayBeIn(s *scratch, text *history.Text, c history.Chunk) wordSet {
	possible, filter := m.all(), m.filterOf(s, text, c)
	if filter == nil {
		return possible
	}
	for w, word := range m.words {
		filter.eachBit(word, func(bit uint64) {
			if filter[bit/8]&(1<<(bit%8)) == 0 {
				possible &^= 1 << w
			}
		})
	}
	return possible
}
