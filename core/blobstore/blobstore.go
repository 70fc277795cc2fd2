// Package blobstore keeps content under its SHA-256, once.
//
// A blob has its name only when it is whole. Storing does not wait for the
// disk, so after a power cut a blob may be short or wrong: storing its content
// again compares the bytes and repairs it. Open checks a blob against its name,
// once for as long as its file is unchanged.
//
// It may import core/store and nothing else of agentfs.
package blobstore

import (
	"errors"
	"io/fs"
	"path"
	"sync/atomic"
	"syscall"

	lru "github.com/hashicorp/golang-lru/v2"

	"agentfs/core/store"
)

// filesDir holds the blobs of the files/ tree. oh-my-pi's gc does not know what
// names them, and would delete them from blobs/.
const filesDir = "files-blobs"

// Store is a directory of blobs. It is safe for concurrent use, also beside
// other processes.
type Store struct {
	store *store.Store
	dir   *store.Dir
	sub   string
	// spares, in the state directory, has blobs to read where dir lacks them, or is "".
	spares string

	recent   *lru.Cache[sample, Hash]
	verdicts *lru.Cache[Hash, verdict]
	changes  atomic.Uint64
}

// New returns the blobs that sessions name, in blobs/.
func New(st *store.Store) *Store { return newStore(st, st.Blobs(), ".") }

// NewForFiles returns the blobs that the files/ tree names, in a directory that
// is created on first use.
func NewForFiles(st *store.Store) *Store { return newStore(st, st.State(), filesDir) }

// NewWithSpares is New, and reads a blob that is missing from a directory in the
// store's state directory.
func NewWithSpares(st *store.Store, spares string) *Store {
	s := New(st)
	s.spares = spares
	return s
}

func newStore(st *store.Store, dir *store.Dir, sub string) *Store {
	recent, _ := lru.New[sample, Hash](recentBlobs) // fails only for a size below 1
	verdicts, _ := lru.New[Hash, verdict](checkedBlobs)
	return &Store{store: st, dir: dir, sub: sub, recent: recent, verdicts: verdicts}
}

func (s *Store) name(h Hash) string { return path.Join(s.sub, h.String()) }

// Stat describes a blob without reading it.
func (s *Store) Stat(h Hash) (fs.FileInfo, error) {
	info, err := s.dir.Stat(s.name(h))
	if err != nil && s.spares != "" {
		info, err = s.store.State().Stat(path.Join(s.spares, h.String()))
	}
	if err == nil && !info.Mode().IsRegular() {
		return nil, store.Errorf(syscall.ENOENT, "blob %s is not a regular file", h)
	}
	return info, err
}

func (s *Store) openUnchecked(h Hash) (*store.File, error) {
	f, err := s.dir.Open(s.name(h))
	if err != nil && s.spares != "" {
		return s.store.State().Open(path.Join(s.spares, h.String()))
	}
	return f, err
}

// List returns the hashes of all blobs, in no particular order.
func (s *Store) List() ([]Hash, error) {
	entries, err := s.dir.ReadDir(s.sub)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	hashes := make([]Hash, 0, len(entries))
	for _, e := range entries {
		if h, ok := ParseHash(e.Name); ok && e.Type.IsRegular() {
			hashes = append(hashes, h)
		}
	}
	return hashes, nil
}

// Sync flushes the given blobs, then their directory, to the disk. A missing
// blob is passed over.
func (s *Store) Sync(hashes []Hash) error {
	done := make(map[Hash]bool, len(hashes))
	for _, h := range hashes {
		if done[h] {
			continue
		}
		if err := s.dir.Sync(s.name(h)); errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		done[h] = true
	}
	if len(done) == 0 {
		return nil
	}
	return s.dir.Sync(s.sub)
}

// Repairs counts the blobs that this Store has found damaged or has repaired. When it
// moves, what was noted of blobs earlier may be wrong.
func (s *Store) Repairs() uint64 { return s.changes.Load() }
