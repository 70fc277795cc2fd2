package cache

import "fmt"

func (c *Cache) filterFile(key uint64) string { return fmt.Sprintf("%s/filters/%016x", c.dir, key) }

// PutFilter stores the Bloom filter for one version of a chunk, if it can, in place of
// any other version's. The key of a Blob's filter is its ID.
func (c *Cache) PutFilter(key, version uint64, filter []byte) {
	_ = c.write(c.filterFile(key), func() []byte { return appendChecksum(filter, version) })
}

// Filter returns what PutFilter stored for this version, unless it is lost. The bytes are
// valid until buf is used again.
func (c *Cache) Filter(key, version uint64, size int, buf *Buffer) (filter []byte, ok bool) {
	if !buf.readFile(c.filterFile(key), 0, size+ChecksumSize) {
		return nil, false
	}
	return cutChecksum(buf.stored, version)
}
