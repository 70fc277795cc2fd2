package artifacts

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"agentfs/core/store"
	"agentfs/core/transcript"
	"agentfs/core/trash"
)

// storedFlags are the open flags that mean the same for the stored file.
const storedFlags = syscall.O_ACCMODE | os.O_APPEND | os.O_TRUNC | os.O_CREATE | os.O_EXCL

// File is an open file of a Folder. It is a transcript.Handle of a file that is
// stored as it reads.
type File struct {
	folder Folder
	stored *store.File
	flag   int
	// successor is set once the file has been renamed over a session's transcript.
	successor atomic.Pointer[successor]
	// output is its name if the trash keeps its old versions.
	output string

	mu         sync.Mutex // guards the rest
	overwrites trash.Overwrites
	versions   trash.Guard
}

var _ transcript.Handle = (*File)(nil)

// Stat describes the file, whatever has become of its name.
func (f *File) Stat() (fs.FileInfo, error) { return f.stored.Stat() }

// Writes reports whether the file is open for writing.
func (f *File) Writes() bool { return f.flag&syscall.O_ACCMODE != os.O_RDONLY }

// Chmod sets the file's permissions.
func (f *File) Chmod(mode fs.FileMode) error { return f.stored.Chmod(mode) }

// Chtimes sets the file's times. A zero time is left as it is.
func (f *File) Chtimes(atime, mtime time.Time) error {
	var st unix.Stat_t
	if err := unix.Fstat(int(f.stored.Fd()), &st); err != nil {
		return os.ErrClosed
	}
	return f.stored.SetTimes(cmp.Or(atime, time.Unix(st.Atim.Unix())), cmp.Or(mtime, time.Unix(st.Mtim.Unix())))
}

// Pread implements transcript.Handle.
func (f *File) Pread(ctx context.Context, p []byte, off int64) (int, error) {
	if s := f.successor.Load(); s != nil {
		return s.Pread(ctx, p, off)
	}
	return f.stored.ReadAt(p, off)
}

// Pwrite implements transcript.Handle.
func (f *File) Pwrite(ctx context.Context, p []byte, off int64) (int, error) {
	switch s := f.successor.Load(); {
	case s != nil && off == transcript.End:
		s.end.Add(int64(len(p)))
		return s.Append(ctx, p)
	case s != nil && s.end.CompareAndSwap(off, off+int64(len(p))):
		return s.Append(ctx, p)
	case s != nil:
		return s.Pwrite(ctx, p, off)
	case f.flag&os.O_APPEND != 0:
		return f.stored.Write(p)
	case off == transcript.End:
		info, err := f.Stat()
		if err != nil {
			return 0, err
		}
		off = info.Size()
	}
	if err := f.keepVersion(off, off+int64(len(p))); err != nil {
		return 0, err
	}
	return f.stored.WriteAt(p, off)
}

// Ftruncate implements transcript.Handle.
func (f *File) Ftruncate(ctx context.Context, size int64) error {
	if s := f.successor.Load(); s != nil && size != s.end.Swap(size) {
		return s.Ftruncate(ctx, size)
	}
	if err := f.keepVersion(size, 0); err != nil {
		return err
	}
	return f.stored.Truncate(size)
}

// Commit implements transcript.Handle.
func (f *File) Commit(ctx context.Context) error {
	if s := f.successor.Load(); s != nil {
		return s.Commit(ctx)
	}
	f.settleVersion(false)
	return nil
}

// Fsync waits until the file and its name are on the disk.
func (f *File) Fsync(ctx context.Context) error {
	if s := f.successor.Load(); s != nil {
		return s.Fsync(ctx)
	}
	if err := f.stored.Sync(); err != nil {
		return err
	}
	return f.folder.Sync()
}

// Close implements transcript.Handle.
func (f *File) Close() (err error) {
	if s := f.successor.Swap(new(successor)); s != nil {
		err = s.Close()
	}
	f.settleVersion(true)
	return cmp.Or(f.stored.Close(), err)
}
