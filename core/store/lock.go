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

// All locks belong to an open file, so the kernel frees those of a process that
// dies. They are taken in this order: the store's lock, a transcript, a directory.
// A method that waits fails with EINTR when its context ends, and resumes a holder
// that has been suspended: see ResumeHolders.

// LockMode says whether others may hold a lock at the same time.
type LockMode int16

// The modes of a lock.
const (
	Shared    LockMode = unix.F_RDLCK
	Exclusive LockMode = unix.F_WRLCK
)

func (f *File) flock(mode LockMode, flags int) error {
	how := syscall.LOCK_EX
	if mode == Shared {
		how = syscall.LOCK_SH
	}
	if err := uninterrupted(func() error { return syscall.Flock(int(f.Fd()), how|flags) }); err != nil {
		return &fs.PathError{Op: "lock", Path: f.name, Err: err}
	}
	return nil
}

// TryLock locks the whole file with flock(2). It reports false if another open
// file holds a conflicting lock.
func (f *File) TryLock(mode LockMode) (bool, error) {
	return acquired(f.flock(mode, syscall.LOCK_NB))
}

func acquired(err error) (bool, error) {
	if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EACCES) {
		return false, nil
	}
	return err == nil, err
}

// Unlock releases the lock from TryLock. Close alone may not, because a child
// between fork and exec shares the descriptor.
func (f *File) Unlock() { _ = syscall.Flock(int(f.Fd()), syscall.LOCK_UN) }

func (f *File) setByteLock(at int64, kind int16) error {
	lock := unix.Flock_t{Type: kind, Start: at, Len: 1}
	return os.NewSyscallError("lock", uninterrupted(func() error { return unix.FcntlFlock(f.Fd(), setByteLock, &lock) }))
}

// TryLockByte is TryLock for one byte, so that a file can carry several locks.
func (f *File) TryLockByte(at int64, mode LockMode) (bool, error) {
	return acquired(f.setByteLock(at, int16(mode)))
}

// LockByte waits for TryLockByte to succeed. It polls, because a blocked fcntl
// cannot be cancelled and would take the lock later, for all users of f.
func (f *File) LockByte(ctx context.Context, at int64, mode LockMode) error {
	if locked, err := f.TryLockByte(at, mode); locked || err != nil {
		return err
	}
	defer f.ResumeHolders(at, mode)()
	return wait.Until(ctx, func() (bool, error) { return f.TryLockByte(at, mode) })
}

// UnlockByte is Unlock for one byte.
func (f *File) UnlockByte(at int64) { _ = f.setByteLock(at, unix.F_UNLCK) }

// ByteLocked reports whether another open file holds a lock on the byte.
func (f *File) ByteLocked(at int64) (bool, error) {
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: at, Len: 1}
	err := unix.FcntlFlock(f.Fd(), testByteLock, &lock)
	return lock.Type != unix.F_UNLCK, os.NewSyscallError("lock", err)
}

// Lock locks a file or a directory against other goroutines, processes and machines.
func (d *Dir) Lock(ctx context.Context, name string) (unlock func(), err error) {
	return d.lock(ctx, name, Exclusive)
}

// lockFiles are the descriptors of one holder of a Dir's lock.
//
// A network file system forwards locks on files but not on directories, so each name
// also has a byte of marksFile, above the open marks. If that cannot be opened or
// locked, as on a full disk that lacks the file, the lock holds on this machine alone.
type lockFiles struct {
	target *File
	marks  *File // or nil
	at     int64 // the byte of marks
}

func (d *Dir) openLockFiles(name string) (*lockFiles, error) {
	if name == "." {
		if spare := d.spareLock.Swap(nil); spare != nil {
			return spare, nil
		}
	}
	target, err := d.Open(name)
	if err != nil {
		return nil, err
	}
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(path.Join(d.name, name)))
	l := &lockFiles{target: target, at: int64(markBytes + hash.Sum64()%(markBytes/2))}
	flag := os.O_RDWR | os.O_CREATE
	if d.store.opts.ReadOnly {
		flag = os.O_RDONLY
	}
	if state, err := d.store.state.handle(); err == nil {
		if marks, err := state.root.OpenFile(marksFile, flag|syscall.O_NONBLOCK, fileMode); err == nil {
			l.marks = &File{File: marks, dir: d.store.state, name: marksFile}
		}
	}
	return l, nil
}

func (l *lockFiles) close() {
	_ = l.target.Close()
	if l.marks != nil {
		_ = l.marks.Close()
	}
}

func (d *Dir) lock(ctx context.Context, name string, mode LockMode) (func(), error) {
	l, err := d.openLockFiles(name)
	if err != nil {
		return nil, err
	}
	unlock := func() {
		if l.marks != nil {
			l.marks.UnlockByte(l.at)
		}
		l.target.Unlock()
		// The Dir itself never changes, so its descriptors can serve the next holder.
		if name != "." || l.marks == nil || d.open.Load() == nil || !d.spareLock.CompareAndSwap(nil, l) {
			l.close()
		}
	}
	if locked, _ := l.target.TryLock(mode); !locked {
		done := l.target.ResumeHolders(WholeFile, mode)
		interrupted := wait.For(ctx, func() { err = l.target.flock(mode, 0) }, unlock)
		done()
		if interrupted != nil {
			return nil, interrupted
		}
	}
	if err == nil && l.marks != nil {
		if d.store.opts.ReadOnly {
			mode = Shared
		}
		if marksErr := l.marks.LockByte(ctx, l.at, mode); errors.Is(marksErr, syscall.EINTR) {
			err = marksErr
		}
	}
	if err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

// LockNames serializes the renames and removals in files/.
func (s *Store) LockNames(ctx context.Context) (unlock func(), err error) {
	return s.unlinked.Lock(ctx, ".")
}

// LockShared keeps gc from removing blobs until unlock is called. Hold it from
// storing a blob until the file that refers to it is written, and while renaming
// or copying such a file. Do not take it twice: a waiting gc would deadlock with that.
func (s *Store) LockShared(ctx context.Context) (unlock func(), err error) {
	return s.lock(ctx, Shared)
}

// LockExclusive waits for all holders of LockShared, in every process, and holds
// off new ones. Until unlock is called, an unreferenced blob can be removed safely.
func (s *Store) LockExclusive(ctx context.Context) (unlock func(), err error) {
	return s.lock(ctx, Exclusive)
}

// lock passes through a second lock as a turnstile. flock has no queue, so without
// it, overlapping shared locks would starve an exclusive one.
func (s *Store) lock(ctx context.Context, mode LockMode) (func(), error) {
	unlockRoot, err := s.root.lock(ctx, ".", mode)
	if err != nil {
		return nil, err
	}
	defer unlockRoot()
	return s.state.lock(ctx, ".", mode)
}
