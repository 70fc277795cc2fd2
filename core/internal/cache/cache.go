// Package cache keeps what history and search have worked out from a store's
// transcripts, in a private directory outside the store. Any of it may be lost or
// damaged at any time, and then reads as absent. Several processes may use it at once.
// Of agentfs it imports only core/store.
//
//	store        the path of the store
//	vN/index/    a record for each transcript
//	vN/text/     chunks of pages as zstd frames, each file named by a hash of its content
//	vN/filters/  a Bloom filter for each chunk, which says what words it can contain
package cache

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"github.com/cespare/xxhash/v2"
	"github.com/klauspost/compress/zstd"

	"agentfs/core/store"
)

// Dir returns the directory for a store's cache, or "" if the user has no home.
func Dir(storeDir string) string {
	base := os.Getenv("XDG_CACHE_HOME")
	if !filepath.IsAbs(base) {
		if base, _ = os.UserCacheDir(); base == "" {
			return ""
		}
	}
	return filepath.Join(base, "agentfs", "history", fmt.Sprintf("%016x", xxhash.Sum64String(store.RealPath(storeDir))))
}

// Cache is one store's cache. It is safe for concurrent use. A nil one keeps nothing.
type Cache struct{ dir, store string }

// New returns the cache in dir, or nil if that is "". Each version has a directory
// of its own, so that two releases that run side by side do not undo each other's work.
func New(dir, storeDir string, version int) *Cache {
	if dir == "" {
		return nil
	}
	return &Cache{dir: filepath.Join(dir, "v"+strconv.Itoa(version)), store: store.RealPath(storeDir)}
}

// Exists reports whether anything has been written.
func (c *Cache) Exists() bool {
	if c == nil {
		return false
	}
	_, err := os.Stat(c.dir)
	return err == nil
}

// Blob names the parts that were given to Put. Each is a zstd frame, and is read on its own.
type Blob struct {
	ID   uint64
	Ends []int // of the frames in the file
	// frames holds the file's content if it could not be written.
	frames []byte
}

var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBetterCompression), zstd.WithWindowSize(1<<20), zstd.WithEncoderConcurrency(min(runtime.NumCPU(), 4)))
		return e // there is an error only for a wrong option
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(1<<30))
		return d
	})
)

func (c *Cache) file(id uint64) string { return fmt.Sprintf("%s/text/%016x", c.dir, id) }

// Put stores data for one owner, so that Remove takes nothing from another.
func (c *Cache) Put(owner uint64, parts ...[]byte) Blob {
	b := Blob{frames: make([]byte, 0, len(parts[0])/3)}
	for _, part := range parts {
		b.frames = encoder().EncodeAll(part, b.frames)
		b.Ends = append(b.Ends, len(b.frames))
	}
	b.ID = xxhash.Sum64(b.frames) ^ owner
	if c != nil && c.write(c.file(b.ID), func() []byte { return b.frames }) == nil {
		b.frames = nil
	}
	return b
}

// write replaces a file atomically. It calls content once the temporary file exists.
// It does not sync, since readers verify checksums.
func (c *Cache) write(name string, content func() []byte) error {
	dir := filepath.Dir(name)
	f, err := os.CreateTemp(dir, "new")
	if errors.Is(err, fs.ErrNotExist) && c.create(dir) == nil {
		f, err = os.CreateTemp(dir, "new")
	}
	if err != nil {
		return err
	}
	_, err = f.Write(content())
	err = errors.Join(err, f.Close())
	if err == nil {
		err = os.Rename(f.Name(), name)
	}
	if err != nil {
		_ = os.Remove(f.Name())
	}
	return err
}

// create makes one of the cache's directories.
func (c *Cache) create(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(c.dir, "..", "store"), []byte(c.store), 0o600)
}

// Buffer is the memory for one read after another.
type Buffer struct{ stored, data []byte }

// readFile reads a range of a file into stored. A search does this for every chunk, and
// os.Open would add five system calls to these three.
func (buf *Buffer) readFile(name string, offset, size int) bool {
	fd, err := syscall.Open(name, syscall.O_RDONLY|syscall.O_CLOEXEC|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	buf.stored = slices.Grow(buf.stored[:0], size)[:size]
	n, err := syscall.Pread(fd, buf.stored, int64(offset))
	return errors.Join(err, syscall.Close(fd)) == nil && n == size
}

// Get returns one part of a blob, unless it is lost. The bytes are valid until buf is used again.
func (c *Cache) Get(b Blob, part int, buf *Buffer) (data []byte, ok bool) {
	start, end := 0, b.Ends[part]
	if part > 0 {
		start = b.Ends[part-1]
	}
	if b.frames != nil {
		buf.stored = append(buf.stored[:0], b.frames[start:end]...)
	} else if !buf.readFile(c.file(b.ID), start, end-start) {
		return nil, false
	}
	data, err := decoder().DecodeAll(buf.stored, buf.data[:0])
	buf.data = data
	return data, err == nil
}

// Remove deletes a blob and its filter. Purge removes what it cannot.
func (c *Cache) Remove(id uint64) {
	if c != nil {
		_ = os.Remove(c.file(id))
		_ = os.Remove(c.filterFile(id))
	}
}

// Purge leaves nothing on the disk but the given records and the live text. It also
// removes other versions' caches, and those of stores that have moved or gone.
func (c *Cache) Purge(records map[uint64][]byte, live map[uint64]bool) error {
	if c == nil {
		return nil
	}
	own := filepath.Dir(c.dir)
	err := errors.Join(
		removeIn(c.dir, func(e fs.DirEntry) bool { return e.Name() != "text" }),
		removeIn(filepath.Join(c.dir, "text"), func(e fs.DirEntry) bool {
			id, err := strconv.ParseUint(e.Name(), 16, 64)
			return err != nil || !live[id]
		}),
		removeIn(own, func(e fs.DirEntry) bool { return e.IsDir() && e.Name() != filepath.Base(c.dir) }),
		removeIn(filepath.Dir(own), func(e fs.DirEntry) bool {
			storeDir, _ := os.ReadFile(filepath.Join(own, "..", e.Name(), "store"))
			_, err := os.Stat(string(storeDir))
			return errors.Is(err, fs.ErrNotExist)
		}),
	)
	if err == nil {
		c.Save(records)
	}
	return err
}

func removeIn(dir string, unwanted func(fs.DirEntry) bool) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	for _, e := range entries {
		if !unwanted(e) {
			continue
		}
		// What another process has added meanwhile is as new as what it adds afterwards.
		if failure := os.RemoveAll(filepath.Join(dir, e.Name())); !errors.Is(failure, syscall.ENOTEMPTY) {
			err = errors.Join(err, failure)
		}
	}
	return err
}
