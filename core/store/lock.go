package store

import (
	"context"
	"errors"
	"hash/fnv"
	"io/fs"
	"os"
	"path"
	"syscall"

	"golang.org/x/sys/unix"

	"agentfs/core/internal/wait"
)

// All locks belong to an open file, so that the kernel frees those of a process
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

// Lock locks a file or a directory against other goroutines and processes.
func (d *Dir) Lock(ctx context.Context, name string) (unlock func(), err error) {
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
	unlockMachines, err := d.lockMachines(ctx, name, how)
	if err != nil {
		unlock()
		return nil, err
	}
	return func() { unlockMachines(); unlock() }, nil
}

// lockMachines extends a directory's lock to other machines. A shared filesystem
// passes on locks of files, but the kernel keeps those of directories to itself.
// So each also has a byte of marksFile, above the marks. Where that cannot be had,
// as on a full disk that lacks the file, the lock holds on this machine alone.
func (d *Dir) lockMachines(ctx context.Context, name string, how int) (unlock func(), err error) {
	state, err := d.store.state.handle()
	if err != nil {
		return func() {}, nil
	}
	flag, kind := os.O_RDWR|os.O_CREATE, int16(unix.F_WRLCK)
	if d.store.opts.ReadOnly {
		flag = os.O_RDONLY
	}
	if d.store.opts.ReadOnly || how == syscall.LOCK_SH {
		kind = unix.F_RDLCK
	}
	opened, err := state.root.OpenFile(marksFile, flag|syscall.O_NONBLOCK, fileMode)
	if err != nil {
		return func() {}, nil
	}
	f := &File{File: opened, dir: d.store.state, name: marksFile}
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(path.Join(d.name, name)))
	at := int64(markBytes + hash.Sum64()%(markBytes/2))
	unlock = func() { _, _ = f.LockByte(at, unix.F_UNLCK, false), f.Close() }
	err = wait.Until(ctx, func() (bool, error) {
		err := f.LockByte(at, kind, false)
		return !errors.Is(err, syscall.EAGAIN) && !errors.Is(err, syscall.EACCES), nil
	})
	if err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

// Pin keeps blobs from being swept until unpin is called. Hold it from
// storing a blob until the file that names it is written, and while renaming or
// copying a file that names blobs. Pins must not nest.
func (s *Store) Pin(ctx context.Context) (unpin func(), err error) {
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
