package artifacts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"io/fs"
	"os"
	"path"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"agentfs/core/jsontree"
	"agentfs/core/store"
)

// The cache keeps documents up to these totals, and always the latest one.
const (
	cachedBytes     = 32 << 20
	cachedDocuments = 1024
)

// Document is an output that holds JSON.
type Document struct {
	jsontree.Value
	Modified time.Time
}

// Document parses <id>.md or, if that is not JSON, its twin <id>.json. One parse
// serves all calls until the file changes. With neither, the error matches ENOENT.
func (l *OutputIndex) Document(f Folder, id string) (Document, error) {
	get := func(name string) (doc Document, err error) {
		var parseErr error
		err = f.at(f.OutputPath(name), func(stored string) error {
			doc, parseErr = l.documents.get(f.dir, stored)
			if isAbsent(parseErr) {
				return parseErr
			}
			return nil
		})
		return doc, cmp.Or(err, parseErr)
	}
	doc, err := get(id + outputSuffix)
	if err == nil {
		return doc, nil
	}
	twin, twinErr := get(id + twinSuffix)
	if twinErr == nil || isAbsent(err) && !isAbsent(twinErr) {
		return twin, twinErr
	}
	return doc, err
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) && !errors.Is(err, jsontree.ErrNotJSON)
}

// LooksLikeJSON reports whether the output or its twin starts like an object or
// an array. It parses nothing.
func (f Folder) LooksLikeJSON(id string) bool {
	var head [512]byte
	for _, suffix := range []string{outputSuffix, twinSuffix} {
		if file, err := f.Open(context.Background(), f.OutputPath(id+suffix), os.O_RDONLY); err == nil {
			n, _ := file.stored.ReadAt(head[:], 0)
			_ = file.Close()
			if jsontree.StartsLikeJSON(head[:n]) {
				return true
			}
		}
	}
	return false
}

// Parses counts the documents that the index has parsed.
func (l *OutputIndex) Parses() int64 { return l.documents.parses.Load() }

type documentKey struct {
	dir  *store.Dir
	name string
}

type cachedDocument struct {
	stamp store.Stamp
	load  func() (Document, error)

	// Guarded by the cache's mu. Until load has run, parsed is of an earlier stamp.
	bytes  int
	parsed *parsed
}

// parsed is the outcome of a parse, with a hash of its input.
type parsed struct {
	sum   uint64
	value jsontree.Value
	err   error
}

var contentSeed = maphash.MakeSeed()

type documentCache struct {
	// parsing lets one parse run at a time, which bounds their memory.
	parsing sync.Mutex
	parses  atomic.Int64

	mu     sync.Mutex // guards the rest
	recent *simplelru.LRU[documentKey, *cachedDocument]
	bytes  int
}

func (c *documentCache) get(dir *store.Dir, name string) (Document, error) {
	stamp, err := dir.Stamp(name)
	if err == nil && (!stamp.Regular() || dir.CheckCase(name) != nil) || errors.Is(err, syscall.ENAMETOOLONG) {
		err = store.Errorf(syscall.ENOENT, "%s is not a file", name)
	}
	if err != nil {
		return Document{}, err
	}
	key := documentKey{dir, name}
	c.mu.Lock()
	if c.recent == nil {
		c.recent, _ = simplelru.NewLRU(cachedDocuments, func(_ documentKey, d *cachedDocument) { c.bytes -= d.bytes })
	}
	entry, ok := c.recent.Get(key)
	if !ok || entry.stamp != stamp {
		var earlier *parsed
		if ok {
			earlier = entry.parsed
		}
		c.recent.Remove(key)
		entry = &cachedDocument{stamp: stamp.IfSettled(), parsed: earlier}
		entry.load = sync.OnceValues(func() (Document, error) { return c.load(key, entry) })
		c.recent.Add(key, entry)
	}
	c.mu.Unlock()
	return entry.load()
}

// load reads the file, and parses it unless only its stamp has changed.
func (c *documentCache) load(key documentKey, entry *cachedDocument) (Document, error) {
	c.parsing.Lock()
	defer c.parsing.Unlock()
	data, modified, err := readDocument(key.dir, key.name)
	p := entry.parsed
	if sum := maphash.Bytes(contentSeed, data); err == nil && (p == nil || p.sum != sum) {
		p = &parsed{sum: sum}
		p.value, p.err = jsontree.Parse(data)
		c.parses.Add(1)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	now, _ := c.recent.Peek(key)
	if err != nil {
		if now == entry {
			c.recent.Remove(key) // it may work the next time
		}
		return Document{}, err
	}
	entry.parsed = p
	if p.err != nil {
		return Document{}, fmt.Errorf("%s: %w", path.Base(key.name), p.err)
	}
	if now == entry {
		entry.bytes = p.value.Footprint()
		c.bytes += entry.bytes
		for c.recent.Get(key); c.bytes > cachedBytes && c.recent.Len() > 1; {
			c.recent.RemoveOldest()
		}
	}
	return Document{p.value, modified}, nil
}

func readDocument(dir *store.Dir, name string) (data []byte, modified time.Time, err error) {
	f, err := dir.Open(name)
	if err != nil {
		return nil, modified, err
	}
	defer f.Close()
	stamp, err := f.Stamp()
	if err != nil {
		return nil, modified, err
	}
	if stamp.Size > jsontree.MaxSize {
		return nil, modified, store.Errorf(syscall.EFBIG, "%s is over the limit of %d MiB for JSON extraction", path.Base(name), jsontree.MaxSize>>20)
	}
	data = make([]byte, stamp.Size)
	n, err := f.ReadAt(data, 0)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return data[:n], time.Unix(0, stamp.Modified), err
}
