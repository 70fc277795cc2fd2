package store

import (
	"errors"
	"io/fs"
	"os"
	"sync"
)

// openMarks tells other processes which stored files this one has open. For each
// it shares the lock on one byte of an empty file, at the inode's number. That
// needs no write access, and ends with the process. The file's own bytes would
// not do: on macOS and NFS a lock on those keeps others from flock.
type openMarks struct {
	mu     sync.Mutex // guards the rest
	file   *File
	counts map[uint64]int
}

const (
	marksFile = "open.lock"
	markBytes = 1 << 62
)

func markByte(inode uint64) int64 { return int64(inode % markBytes) }

func (s *Store) openMarkFile() (err error) {
	if s.marks.file == nil {
		flag := os.O_RDONLY
		if !s.opts.ReadOnly {
			flag |= os.O_CREATE
		}
		s.marks.counts = map[uint64]int{}
		s.marks.file, err = s.state.OpenFile(marksFile, flag)
	}
	return err
}

// MarkOpen makes IsOpen true for an inode until unmark is called. In a read-only store
// that has no marksFile yet, or on a disk without locks, it does nothing.
func (s *Store) MarkOpen(inode uint64) (unmark func()) {
	m := &s.marks
	m.mu.Lock()
	defer m.mu.Unlock()
	if s.openMarkFile() != nil {
		return func() {}
	}
	m.counts[inode]++
	if m.counts[inode] == 1 {
		_, _ = m.file.TryLockByte(markByte(inode), Shared)
	}
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.counts[inode]--
		if m.counts[inode] == 0 {
			delete(m.counts, inode)
			m.file.UnlockByte(markByte(inode))
		}
	}
}

// IsOpen reports whether any process has marked the inode, or that this cannot be told.
func (s *Store) IsOpen(inode uint64) bool {
	m := &s.marks
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := s.openMarkFile(); err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	locked, err := m.file.ByteLocked(markByte(inode))
	return m.counts[inode] > 0 || locked || err != nil
}

func (m *openMarks) close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.file == nil {
		return nil
	}
	return m.file.Close()
}
