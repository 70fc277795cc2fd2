package blobstore

import (
	"bytes"
	"errors"
	"hash/crc32"
	"hash/maphash"
	"io"
	"io/fs"
	"sync"
	"time"

	"agentfs/core/store"
)

const (
	// recentBlobs is how many stored blobs are remembered, so that a repeat is not hashed.
	recentBlobs = 1 << 14
	// From this size on, a second core saves more than it costs.
	parallelSize = 64 << 10
	compareChunk = 128 << 10
)

// sample stands for some content by its length and three small pieces.
// It only suggests which blob to compare with.
type sample struct {
	size int
	sum  uint64
}

var sampleSeed = maphash.MakeSeed()

func sampleOf(data []byte) sample {
	piece := min(len(data), 1024)
	var h maphash.Hash
	h.SetSeed(sampleSeed)
	for _, at := range [...]int{0, (len(data) - piece) / 2, len(data) - piece} {
		_, _ = h.Write(data[at : at+piece])
	}
	return sample{len(data), h.Sum64()}
}

// Put stores data and returns its hash. Hold the store's shared lock until the file
// that names the blob is written.
func (s *Store) Put(data []byte) (Hash, error) {
	key := sampleOf(data)
	if h, ok := s.recent.Get(key); ok && s.reuse(h, data) {
		return h, nil
	}
	h, err := s.put(data)
	if err == nil {
		s.recent.Add(key, h)
	}
	return h, err
}

func (s *Store) put(data []byte) (Hash, error) {
	var h Hash
	var temp *store.File
	var crc uint32
	var err error
	write := func() {
		if temp, err = s.createTemp(); err == nil {
			_, err = temp.Write(data)
			crc = crc32.Checksum(data, castagnoli)
		}
	}
	if len(data) >= parallelSize {
		// Hashing takes longer, so it is the write that waits for a core to wake.
		var writing sync.WaitGroup
		writing.Go(write)
		h = Sum(data)
		writing.Wait()
	} else if h = Sum(data); s.reuse(h, data) {
		return h, nil
	} else {
		write()
	}
	if temp != nil {
		defer temp.Discard()
	}
	if err != nil {
		if s.reuse(h, data) { // a full disk is no reason to refuse what it holds
			return h, nil
		}
		return h, err
	}
	recordCRC(temp, h, crc)
	_, err = s.install(temp, h, func() bool { return s.reuse(h, data) })
	return h, err
}

func (s *Store) createTemp() (*store.File, error) {
	temp, err := s.dir.CreateTemp(s.sub)
	if !errors.Is(err, fs.ErrNotExist) {
		return temp, err
	}
	if err := s.dir.MkdirAll(s.sub); err != nil {
		return nil, err
	}
	if err := s.dir.Sync("."); err != nil {
		return nil, err
	}
	return s.dir.CreateTemp(s.sub)
}

// install gives a whole temporary file its name, and reports whether the name is
// new. An intact blob is never replaced: it may be on the disk already, and the
// new file is not.
func (s *Store) install(temp *store.File, h Hash, intact func() bool) (created bool, err error) {
	err = s.dir.RenameNew(temp.Name(), s.name(h))
	if !errors.Is(err, fs.ErrExist) {
		return err == nil, err
	}
	if intact() {
		return false, nil
	}
	if err := s.dir.Rename(temp.Name(), s.name(h)); err != nil {
		return false, err
	}
	s.changes.Add(1)
	s.store.Log().Warn("repaired a damaged blob", "blob", h)
	return false, nil
}

var chunks = sync.Pool{New: func() any { return new([compareChunk]byte) }}

// reuse reports whether the blob h holds exactly data, and if so renews it.
func (s *Store) reuse(h Hash, data []byte) bool {
	f, err := s.openUnchecked(h)
	if err != nil {
		return false
	}
	defer f.Close()
	chunk := chunks.Get().(*[compareChunk]byte)
	defer chunks.Put(chunk)
	for {
		n, err := f.Read(chunk[:])
		if errors.Is(err, io.EOF) && len(data) == 0 {
			s.renew(h)
			return true
		}
		if err != nil || !bytes.HasPrefix(data, chunk[:n]) {
			return false
		}
		data = data[n:]
	}
}

// renew marks a blob as in use, since gc spares young blobs. It may fail:
// against our own gc the store's shared lock is what protects the blob.
func (s *Store) renew(h Hash) { _ = s.dir.Chtimes(s.name(h), time.Time{}, time.Now()) }
