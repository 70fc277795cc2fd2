package cache

import (
	"encoding/binary"
	"maps"
	"os"
	"path/filepath"

	"github.com/cespare/xxhash/v2"
	"github.com/vmihailenco/msgpack/v5"
)

// The index is one file with a checksum, and is replaced whole. No lock is taken, so
// a suspended process delays no other. If two save at once, the changes of one may be
// lost, which only costs the time to make them again.

// indexFile has a directory to itself and its temporary files. Once Purge has removed
// that, no save that began earlier can bring old records back.
func (c *Cache) indexFile() string { return filepath.Join(c.dir, "index", "records") }

// Records returns every record by its key. There are none if the file is missing or damaged.
func (c *Cache) Records() map[uint64][]byte {
	records := map[uint64][]byte{}
	if c == nil {
		return records
	}
	stored, _ := os.ReadFile(c.indexFile()) // a failure shows in the checksum
	content, ok := cutChecksum(stored, 0)
	if !ok || msgpack.Unmarshal(content, &records) != nil {
		clear(records)
	}
	return records
}

// Save stores records, if it can, and deletes those that are nil.
func (c *Cache) Save(changes map[uint64][]byte) {
	if c == nil || len(changes) == 0 {
		return
	}
	_ = c.write(c.indexFile(), func() []byte {
		records := c.Records()
		maps.Copy(records, changes)
		maps.DeleteFunc(records, func(_ uint64, value []byte) bool { return value == nil })
		content, _ := msgpack.Marshal(records) // fails only for a type that it cannot encode
		return appendChecksum(content, 0)
	})
}

// ChecksumSize is what the file of an index or a filter has besides its content.
const ChecksumSize = 8

// appendChecksum appends a checksum that holds only with the same seed.
func appendChecksum(content []byte, seed uint64) []byte {
	return binary.LittleEndian.AppendUint64(content, xxhash.Sum64(content)^seed)
}

func cutChecksum(stored []byte, seed uint64) (content []byte, ok bool) {
	n := len(stored) - ChecksumSize
	if n < 0 {
		return nil, false
	}
	return stored[:n], binary.LittleEndian.Uint64(stored[n:]) == xxhash.Sum64(stored[:n])^seed
}
