package files

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"agentfs/core/files/internal/journal"
	"agentfs/core/internal/extent"
	"agentfs/core/store"
	"agentfs/core/transcript"
	"agentfs/core/trash"
)

// File is an open regular file. It is safe for concurrent use. Each call sees
// all that was written before it, through any File in any process.
type File struct {
	*descriptor
	flag       int
	closed     atomic.Bool
	reader     extent.Reader
	missing    sync.Map         // the blobs that reader has not found, as keys
	overwrites trash.Overwrites // guarded by inode.mu
}

var _ transcript.Handle = (*File)(nil)

// locked runs do with the content lock.
func (f *File) locked(ctx context.Context, mode store.LockMode, do func() error) error {
	if err := f.inode.mu.Acquire(ctx); err != nil {
		return err
	}
	defer f.inode.mu.Unlock()
	if err := f.stored.LockByte(ctx, contentLock, mode); err != nil {
		return err
	}
	defer f.stored.UnlockByte(contentLock)
	return do()
}

// with is locked, with the journal brought up to date. For an ordinary file the
// journal is nil.
func (f *File) with(ctx context.Context, mode store.LockMode, do func(*journal.Journal) error) error {
	return f.locked(ctx, mode, func() error {
		j := &f.inode.journal
		if err := j.Refresh(f.stored, f.named); errors.Is(err, journal.ErrOrdinary) {
			j = nil
		} else if err != nil {
			return err
		}
		return do(j)
	})
}

// changing is with, for a change of the content.
func (f *File) changing(ctx context.Context, do func(*journal.Journal) error) error {
	if !writes(f.flag) {
		return store.Errorf(syscall.EBADF, "%s is not open for writing", f.stored.Name())
	}
	defer f.tree.changes.Add(1)
	return f.with(ctx, store.Exclusive, func(j *journal.Journal) (err error) {
		if j == nil {
			if j, err = f.reviveIfEmptied(); err != nil {
				return err
			}
		}
		return do(j)
	})
}

// Node returns the file's Node.
func (f *File) Node() *Node { return f.node }

// Pread implements transcript.Handle. A missing blob reads as its reference, padded
// with spaces. Other damage ends the read with an error that matches EIO.
func (f *File) Pread(ctx context.Context, p []byte, off int64) (int, error) {
	return f.read(ctx, (*journal.Journal).ReadAt, p, off)
}

// PreadText implements transcript.Handle.
func (f *File) PreadText(ctx context.Context, p []byte, off int64) (int, error) {
	return f.read(ctx, (*journal.Journal).ReadText, p, off)
}

type journalRead func(*journal.Journal, *store.File, *extent.Reader, []byte, int64) (int, error)

func (f *File) read(ctx context.Context, read journalRead, p []byte, off int64) (n int, err error) {
	if off < 0 {
		return 0, store.Errorf(syscall.EINVAL, "negative offset %d", off)
	}
	err = f.with(ctx, store.Shared, func(j *journal.Journal) error {
		if j == nil {
			n, err = f.stored.ReadAt(p, off)
		} else if n, err = read(j, f.stored, &f.reader, p, off); err == nil && n < len(p) {
			err = io.EOF
		}
		return err
	})
	return n, err
}

// Pwrite implements transcript.Handle. If it fails, the file has not grown, and a
// transcript is as it was.
func (f *File) Pwrite(ctx context.Context, p []byte, off int64) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	atEnd := f.flag&os.O_APPEND != 0 || off == transcript.End
	w := journal.Write{Data: p, Deduplicator: f.tree.dedup}
	try := func() error {
		return f.changing(ctx, func(j *journal.Journal) (err error) {
			if atEnd {
				off, err = f.size(j)
			} else {
				err = f.keepVersion(j, off, off+int64(len(p)), w.StoreLocked)
			}
			if err != nil {
				return err
			}
			if j == nil {
				if j, err = f.writeOrdinary(p, off); j == nil {
					return err
				}
			}
			return j.Write(f.stored, &w, off)
		})
	}
	err := try()
	if atEnd && errors.Is(err, syscall.EIO) && f.repairEnd(ctx) {
		err = try()
	}
	if errors.Is(err, journal.ErrNeedsStoreLock) {
		w.StoreLocked = true
		err = f.tree.withStoreLock(ctx, try)
	}
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

// Commit implements transcript.Handle. Each write is visible when it returns.
func (f *File) Commit(context.Context) error { return nil }

// writeOrdinary writes to an ordinary file, unless that would then pass for a
// journal. In that case it makes the file one, and returns it for the write.
func (f *File) writeOrdinary(p []byte, off int64) (*journal.Journal, error) {
	stamp, err := f.stored.Stamp()
	if err != nil {
		return nil, err
	}
	if j, err := f.wrapIfNeeded(stamp, p, off); j != nil || err != nil {
		return j, err
	}
	if err = f.stored.WriteAllAt(p, off); err != nil {
		_ = f.stored.Truncate(stamp.Size)
	}
	return nil, err
}

// Ftruncate sets the file's size.
func (f *File) Ftruncate(ctx context.Context, size int64) error {
	try := func(storeLocked bool) error {
		return f.changing(ctx, func(j *journal.Journal) error {
			if err := f.keepVersion(j, size, 0, storeLocked); err != nil {
				return err
			}
			return f.resize(j, size)
		})
	}
	err := try(false)
	if size == 0 && errors.Is(err, journal.ErrStartLost) && f.repairEnd(ctx) { // as when a backup is copied over it
		err = try(false)
	}
	if !errors.Is(err, journal.ErrNeedsStoreLock) {
		return err
	}
	return f.tree.withStoreLock(ctx, func() error { return try(true) })
}

// Fallocate extends the file to size, unless it is that long already.
func (f *File) Fallocate(ctx context.Context, size int64) error {
	return f.changing(ctx, func(j *journal.Journal) error {
		if now, err := f.size(j); err != nil || now >= size {
			return err
		}
		return f.resize(j, size)
	})
}

func (f *File) resize(j *journal.Journal, size int64) error {
	if j == nil {
		stamp, err := f.stored.Stamp()
		if err == nil {
			j, err = f.wrapIfNeeded(stamp, nil, size)
		}
		if err != nil {
			return err
		} else if j == nil {
			return f.stored.Truncate(size)
		}
	}
	return j.Truncate(f.stored, f.tree.dedup, size)
}

func (f *File) size(j *journal.Journal) (int64, error) {
	if j != nil {
		return j.Summary().Size, nil
	}
	stamp, err := f.stored.Stamp()
	return stamp.Size, err
}

// Lseek is lseek(2) with unix.SEEK_DATA or unix.SEEK_HOLE.
func (f *File) Lseek(ctx context.Context, off int64, whence int) (found int64, err error) {
	err = f.with(ctx, store.Shared, func(j *journal.Journal) error {
		if j == nil {
			found, err = f.stored.Seek(off, whence)
			return err
		}
		size := j.Summary().Size
		if found = j.NextHole(off); whence == unix.SEEK_DATA {
			found = j.NextData(off)
		}
		if off < 0 || off >= size || whence == unix.SEEK_DATA && found >= size {
			return syscall.ENXIO
		}
		return nil
	})
	return found, err
}

// Fsync flushes the blobs that the file names, their directory, and then the file.
func (f *File) Fsync(ctx context.Context) error {
	if f.tree.store.ReadOnly() {
		return nil
	}
	var exposed bool
	syncBlobs := func(j *journal.Journal) (err error) {
		if j == nil {
			return nil
		}
		if exposed, err = j.Exposed(f.stored); err != nil {
			return err
		}
		return j.SyncBlobs(f.tree.blobs)
	}
	// The shared lock is all that an ordinary read-only file can take.
	err := f.with(ctx, store.Shared, syncBlobs)
	if err == nil && exposed {
		err = f.with(ctx, store.Exclusive, func(j *journal.Journal) error {
			if err := syncBlobs(j); err != nil || j == nil {
				return err
			}
			return keepingTimes(f.stored, func() error { return j.Protect(f.stored) })
		})
	}
	if err != nil {
		return err
	}
	return f.stored.Sync()
}

// Close releases the file. It must be the last call.
func (f *File) Close() error {
	if f.closed.Swap(true) {
		return os.ErrClosed
	}
	f.reader.Close()
	if writes(f.flag) {
		defer f.node.settleVersion()
	}
	return f.release()
}
