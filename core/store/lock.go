package store

import (
	"errors"
	"io/fs"
	"syscall"
)

// All locks are flock(2) locks, so that the kernel frees those of a process
// that dies. They are taken in this order: the pin, a transcript, a directory.

func (f *File) flock(how int) error {
	for {
		err := syscall.Flock(int(f.Fd()), how)
		if err == nil {
			return nil
		}
		if !errors.Is(err, syscall.EINTR) {
			return &fs.PathError{Op: "lock", Path: f.name, Err: err}
		}
	}
}

// Lock waits until no other open file holds a lock on this one, and takes it.
func (f *File) Lock() error { return f.flock(syscall.LOCK_EX) }

// RLock takes a lock that other RLocks share.
func (f *File) RLock() error { return f.flock(syscall.LOCK_SH) }

// TryLock is Lock without the wait.
func (f *File) TryLock() bool { return f.flock(syscall.LOCK_EX|syscall.LOCK_NB) == nil }

// Unlock gives up the lock, as Close does.
func (f *File) Unlock() { _ = f.flock(syscall.LOCK_UN) }

// Lock locks a file or a directory against other goroutines and processes.
func (d *Dir) Lock(name string) (unlock func(), err error) { return d.lock(name, syscall.LOCK_EX) }

func (d *Dir) lock(name string, how int) (unlock func(), err error) {
	f, err := d.Open(name)
	if err != nil {
		return nil, err
	}
	if err := f.flock(how); err != nil {
		_ = f.Close()
		return nil, err
	}
	// A child between fork and exec shares the descriptor, so Close is not enough.
	return func() { f.Unlock(); _ = f.Close() }, nil
}

// Pin keeps blobs from being swept until unpin is called. Hold it from storing
// a blob until the file that names it is written, and while renaming or copying
// a file that names blobs. Pins must not nest.
func (s *Store) Pin() (unpin func(), err error) { return s.sweepLock(syscall.LOCK_SH) }

// Freeze waits for all pins, in every process, and holds off new ones until
// thaw is called. In between, a blob that no file names can be removed.
func (s *Store) Freeze() (thaw func(), err error) { return s.sweepLock(syscall.LOCK_EX) }

// sweepLock passes through a gate first. flock has no queue, so without it
// overlapping pins would keep Freeze waiting for ever.
func (s *Store) sweepLock(how int) (func(), error) {
	leaveGate, err := s.root.lock(".", how)
	if err != nil {
		return nil, err
	}
	defer leaveGate()
	return s.state.lock(".", how)
}
