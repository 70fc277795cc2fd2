package artifacts

import (
	"bytes"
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

	lru "github.com/hashicorp/golang-lru/v2"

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
		err = f.at(f.OutputPath(name), func(stored string) (err error) {
			doc, err = l.documents.get(f.dir, stored)
			return err
		})
		return doc, err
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
		if file, err := f.openStored(f.OutputPath(id+suffix), os.O_RDONLY); err == nil {
			n, _ := file.ReadAt(head[:], 0)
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

// cachedDocument is the outcome of a parse.
type cachedDocument struct {
	stamp store.Stamp
	sum   uint64 // of the content
	doc   Document
	err   error
}

var contentSeed = maphash.MakeSeed()

type documentCache struct {
	recent *lru.Cache[documentKey, cachedDocument]
	// parsing lets one parse run at a time, which bounds their memory.
	parsing sync.Mutex
	parses  atomic.Int64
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
	if cached, _ := c.recent.Get(key); cached.stamp == stamp {
		return cached.doc, cached.err
	}
	return c.load(key, stamp)
}

// load reads the file, and parses it unless only its stamp has changed.
func (c *documentCache) load(key documentKey, stamp store.Stamp) (Document, error) {
	c.parsing.Lock()
	defer c.parsing.Unlock()
	cached, known := c.recent.Get(key)
	if cached.stamp == stamp { // another call has just loaded it
		return cached.doc, cached.err
	}
	cached.stamp = stamp.IfSettled()
	data, err := readDocument(key.dir, key.name, stamp.Size)
	if err != nil {
		return Document{}, err
	}
	cached.doc.Modified = time.Unix(0, stamp.Modified)
	if sum := maphash.Bytes(contentSeed, data); !known || cached.sum != sum {
		c.parses.Add(1)
		cached.sum = sum
		cached.doc.Value, cached.err = jsontree.Parse(data)
		if cached.err != nil {
			cached.err = fmt.Errorf("%s: %w", path.Base(key.name), cached.err)
		}
	}
	c.recent.Add(key, cached)
	c.evict()
	return cached.doc, cached.err
}

// evict removes the oldest documents until the rest fit in cachedBytes, or one is left.
func (c *documentCache) evict() {
	size := 0
	for _, cached := range c.recent.Values() {
		size += cached.size()
	}
	for size > cachedBytes && c.recent.Len() > 1 {
		_, oldest, _ := c.recent.RemoveOldest()
		size -= oldest.size()
	}
}

func (d cachedDocument) size() int {
	if d.err != nil {
		return 0
	}
	return d.doc.Footprint()
}

func readDocument(dir *store.Dir, name string, size int64) ([]byte, error) {
	if size > jsontree.MaxSize {
		return nil, store.Errorf(syscall.EFBIG, "%s is over the limit of %d MiB for JSON extraction", path.Base(name), jsontree.MaxSize>>20)
	}
	f, err := dir.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	// If it has been replaced since its stamp was taken, all of the new one must be read.
	content := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	_, err = content.ReadFrom(io.LimitReader(f, jsontree.MaxSize+1))
	return content.Bytes(), err
}
