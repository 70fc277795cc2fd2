package cache

import (
	"encoding/binary"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"github.com/vmihailenco/msgpack/v5"
)

// The index is one file with a checksum, and is replaced whole. No lock is taken, so
// a suspended process delays no other. If two save at once, the changes of one may be
// lost, which only costs the time to make them again.

// index is the content of that file, and the state of the file when it was read.
type index struct {
	records map[uint64][]byte
	file    fs.FileInfo
}

// indexFile has a directory to itself and its temporary files. Once Purge has removed
// that, no save that began earlier can bring old records back.
func (c *Cache) indexFile() string { return filepath.Join(c.dir, "index", "records") }

// Records returns every record by its key. The caller must not change them.
func (c *Cache) Records() map[uint64][]byte {
	if c == nil {
		return nil
	}
	file, err := os.Stat(c.indexFile())
	if err != nil {
		return nil
	}
	last := c.index.Load()
	if last != nil && os.SameFile(last.file, file) && last.file.ModTime().Equal(file.ModTime()) {
		return last.records
	}
	now := &index{records: c.readIndex(), file: file}
	c.index.Store(now)
	return now.records
}

// readIndex returns no records if the file is missing or damaged.
func (c *Cache) readIndex() map[uint64][]byte {
	records := map[uint64][]byte{}
	sealed, _ := os.ReadFile(c.indexFile()) // a failure shows in the checksum
	content, ok := unseal(nil, sealed)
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
		records := c.readIndex()
		maps.Copy(records, changes)
		maps.DeleteFunc(records, func(_ uint64, value []byte) bool { return value == nil })
		content, _ := msgpack.Marshal(records) // fails only for a type that it cannot encode
		return seal(nil, nil, content)
	})
}

// seal appends value to dst, followed by a checksum of the key and the value.
func seal(dst, key, value []byte) []byte {
	return binary.LittleEndian.AppendUint32(append(dst, value...), checksum(key, value))
}

func unseal(key, sealed []byte) (value []byte, ok bool) {
	n := len(sealed) - crc32.Size
	if n < 0 {
		return nil, false
	}
	return sealed[:n], binary.LittleEndian.Uint32(sealed[n:]) == checksum(key, sealed[:n])
}

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, value)
}
