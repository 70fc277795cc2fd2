package store

import (
	"context"
	"errors"
	"io/fs"
	"syscall"

	"agentfs/core/internal/wait"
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

// Try takes the lock, shared or not, and reports false if another holds it.
func (f *File) Try(shared bool) (bool, error) {
	how := syscall.LOCK_EX
	if shared {
		how = syscall.LOCK_SH
	}
	err := f.flock(how | syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return false, nil
	}
	return err == nil, err
}

// Unlock gives up the lock, as Close does.
func (f *File) Unlock() { _ = f.flock(syscall.LOCK_UN) }

// Lock is LockContext with a wait that cannot be ended.
func (d *Dir) Lock(name string) (unlock func(), err error) {
	return d.LockContext(context.Background(), name)
}

// LockContext locks a file or a directory against other goroutines and processes.
func (d *Dir) LockContext(ctx context.Context, name string) (unlock func(), err error) {
	return d.lock(ctx, name, syscall.LOCK_EX)
}

func (d *Dir) lock(ctx context.Context, name string, how int) (func(), error) {
	f, err := d.Open(name)
	if err != nil {
		return nil, err
	}
	// A child between fork and exec shares the descriptor, so Close is not enough.
	unlock := func() { f.Unlock(); _ = f.Close() }
	if f.flock(how|syscall.LOCK_NB) != nil {
		if interrupted := wait.For(ctx, func() { err = f.flock(how) }, unlock); interrupted != nil {
			return nil, interrupted
		}
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return unlock, nil
}

// Pin is PinContext with a wait that cannot be ended.
func (s *Store) Pin() (unpin func(), err error) { return s.PinContext(context.Background()) }

// PinContext keeps blobs from being swept until unpin is called. Hold it from
// storing a blob until the file that names it is written, and while renaming or
// copying a file that names blobs. Pins must not nest.
func (s *Store) PinContext(ctx context.Context) (unpin func(), err error) {
	return s.sweepLock(ctx, syscall.LOCK_SH)
}

// Freeze waits for all pins, in every process, and holds off new ones until
// thaw is called. In between, a blob that no file names can be removed.
func (s *Store) Freeze() (thaw func(), err error) {
	return s.sweepLock(context.Background(), syscall.LOCK_EX)
}

// sweepLock first takes a second lock for a moment. flock has no queue, so
// without that, overlapping pins would keep Freeze waiting for ever.
func (s *Store) sweepLock(ctx context.Context, how int) (func(), error) {
	unlockRoot, err := s.root.lock(ctx, ".", how)
	if err != nil {
		return nil, err
	}
	defer unlockRoot()
	return s.state.lock(ctx, ".", how)
}
