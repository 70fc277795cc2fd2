package cache

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"
)

// A filter says which blobs cannot contain a word, so that a search need not read
// them. It is 64 Bloom filters side by side: a column for each group of blobs, and a
// row for each hash of 4 or 6 adjacent letters or digits. So one row answers for
// all columns, and any part of a word can be looked up. It holds no text.
//
// It is stored as blocks of rows and then the list of blobs, each sealed, so that a
// search checks only what it reads.
const (
	// Columns is the number of groups in a filter, and ColumnSize the text that each should have.
	Columns    = 64
	ColumnSize = 768 << 10

	rowBits   = 16
	blockRows = 64
	blockSize = 8*blockRows + crc32.Size
	rowsSize  = (1 << rowBits) / blockRows * blockSize
)

// Filter is one that is being built.
type Filter struct {
	rows  [1 << rowBits]uint64
	blobs []byte // the id and the column of each
}

const (
	listEntry     = 9
	partialSuffix = ".partial"
)

var inWord = func() (set [256]bool) {
	for c := range set {
		set[c] = c >= utf8.RuneSelf || c >= 'a' && c <= 'z' || c >= '0' && c <= '9' || c == '_'
	}
	return set
}()

// rowsOf passes on the rows for folded text. Those of any part of it that is
// whole characters are among them.
func rowsOf(text []byte, each func(row uint64)) {
	const multiplier = 0x9E3779B97F4A7C15
	var window uint64
	length := 0
	for i, c := range text {
		if !inWord[c] {
			length = 0
			continue
		}
		window = window<<8 | uint64(c)
		if length++; length < 4 || c >= utf8.RuneSelf && i+1 < len(text) && !utf8.RuneStart(text[i+1]) {
			continue
		}
		each(window & (1<<32 - 1) * multiplier >> (64 - rowBits))
		if length >= 6 {
			each(window & (1<<48 - 1) * multiplier >> (64 - rowBits))
		}
	}
}

// Add puts a blob's folded text in a column. Columns are filled in order.
func (f *Filter) Add(column int, id uint64, text []byte) {
	f.blobs = append(binary.LittleEndian.AppendUint64(f.blobs, id), byte(column))
	rowsOf(text, func(row uint64) { f.rows[row] |= 1 << column })
}

func (c *Cache) filterDir() string { return filepath.Join(c.dir, "filters") }

// AddFilter stores a filter, if it can.
func (c *Cache) AddFilter(f *Filter) {
	name := fmt.Sprintf("%016x", xxhash.Sum64(f.blobs))
	if len(f.blobs) == 0 {
		return
	} else if f.blobs[len(f.blobs)-1] < Columns-1 {
		name += partialSuffix
	}
	content := make([]byte, 0, rowsSize+len(f.blobs)+crc32.Size)
	for row := 0; row < len(f.rows); row += blockRows {
		block, _ := binary.Append(nil, binary.LittleEndian, f.rows[row:row+blockRows]) // fails only for a type of no fixed size
		content = seal(content, partKey(name, len(content)), block)
	}
	content = seal(content, partKey(name, rowsSize), f.blobs)
	_ = c.write(filepath.Join(c.filterDir(), name), func() []byte { return content })
}

func partKey(name string, offset int) []byte { return fmt.Append(nil, name, offset) }

// RemovePartialFilters removes the filters that are not full, so that their blobs can go in a new one.
func (c *Cache) RemovePartialFilters() {
	_ = removeIn(c.filterDir(), func(e fs.DirEntry) bool { return strings.HasSuffix(e.Name(), partialSuffix) })
}

// Possible returns, for each live blob that is in a filter, a bit for each of the
// words that it may contain. It removes the filters that are damaged or mostly dead.
func (c *Cache) Possible(words [][]byte, live func(id uint64) bool) map[uint64]uint64 {
	possible := map[uint64]uint64{}
	_ = removeIn(c.filterDir(), func(e fs.DirEntry) bool { // one that stays is asked again
		f, err := os.Open(filepath.Join(c.filterDir(), e.Name()))
		if err != nil {
			return true
		}
		defer f.Close()
		return !probe(f, words, live, possible)
	})
	return possible
}

// probe adds one filter's answers to possible, and reports whether it is worth keeping.
func probe(f *os.File, words [][]byte, live func(uint64) bool, possible map[uint64]uint64) bool {
	info, err := f.Stat()
	if err != nil || info.Size() < rowsSize || info.Size() > 64<<20 {
		return false
	}
	whole := true
	read := func(offset, size int) []byte {
		sealed := make([]byte, size)
		_, _ = f.ReadAt(sealed, int64(offset)) // a failure shows in the checksum
		part, ok := unseal(partKey(info.Name(), offset), sealed)
		whole = whole && ok
		return part
	}
	list := read(rowsSize, int(info.Size()-rowsSize))
	columns := make([]uint64, len(words))
	for i, word := range words {
		columns[i] = 1<<Columns - 1
		rowsOf(word, func(row uint64) {
			if columns[i] != 0 {
				columns[i] &= binary.LittleEndian.Uint64(read(int(row/blockRows*blockSize), blockSize)[row%blockRows*8:])
			}
		})
	}
	if !whole {
		return false
	}
	var needed []int
	for at := 0; at < len(list); at += listEntry {
		id := binary.LittleEndian.Uint64(list[at:])
		if _, answered := possible[id]; !answered && live(id) {
			needed = append(needed, at)
		}
	}
	if 2*len(needed)*listEntry < len(list) {
		return false
	}
	for _, at := range needed {
		var bits uint64
		for i, set := range columns {
			bits |= set >> list[at+8] & 1 << i
		}
		possible[binary.LittleEndian.Uint64(list[at:])] = bits
	}
	return true
}
