package store

import "os"

// Empty files in the state directory of a backup, and of any copy of one.
const (
	// BackupMark says that the store is a backup. A running backup locks it.
	BackupMark = "backup.lock"
	// InUseMark says that the backup has been opened for writing since, so it may hold
	// newer work than the original. Each such process shares a lock on it.
	InUseMark = "backup.in-use"
)

// markInUse does nothing in a store that is no backup.
func (s *Store) markInUse() {
	if _, err := s.state.Stamp(BackupMark); err != nil {
		return
	}
	mark, err := s.state.OpenFile(InUseMark, os.O_RDWR|os.O_CREATE)
	if err != nil { // removing files has to work on a full disk
		s.opts.Log.Warn("cannot mark this backup as in use, so the next backup may overwrite new work", "error", err)
		return
	}
	_, _ = mark.TryLock(Shared)
	s.inUse = mark.File
}
