package store

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

const tempPrefix = ".agentfs-tmp-"

// TempName returns a new name for something that is not complete yet.
func TempName() string { return tempPrefix + rand.Text() }

// IsTemp reports whether a base name came from TempName. Such a file is being
// written, or was left by a crash.
func IsTemp(base string) bool { return strings.HasPrefix(base, tempPrefix) }

// File is an open file in a store.
type File struct {
	*os.File
	dir  *Dir
	name string
}

// Name returns the name that the file was opened by, relative to its Dir.
func (f *File) Name() string { return f.name }

// Write is os.File's, after Options.Intercept.
func (f *File) Write(p []byte) (int, error) {
	if err := f.dir.intercept("write", f.name); err != nil {
		return 0, err
	}
	return f.File.Write(p)
}

// Sync is os.File's, after Options.Intercept.
func (f *File) Sync() error {
	if err := f.dir.intercept("sync", f.name); err != nil {
		return err
	}
	return f.File.Sync()
}

// CopyFrom appends n bytes of src from offset off. It copies in the kernel, and
// shares the blocks where the disk can. It moves src's file position.
func (f *File) CopyFrom(src *File, off, n int64) error {
	if err := f.dir.intercept("write", f.name); err != nil {
		return err
	}
	if _, err := src.Seek(off, io.SeekStart); err != nil {
		return err
	}
	_, err := io.CopyN(f.File, src.File, n)
	return err
}

// CreateTemp creates a file with a TempName in dir. The caller ends it with
// Discard, also after renaming it.
func (d *Dir) CreateTemp(dir string) (*File, error) {
	return d.OpenFile(path.Join(dir, TempName()), os.O_RDWR|os.O_CREATE|os.O_EXCL)
}

// Discard closes a temporary file and removes it if it still has its name.
func (f *File) Discard() {
	_ = f.Close()
	_ = f.dir.Remove(f.name)
}

// WriteNew creates name with its whole content, on the disk, or not at all. It
// fails with EEXIST if name exists.
func (d *Dir) WriteNew(name string, data []byte) error {
	f, err := d.CreateTemp(path.Dir(name))
	if err != nil {
		return err
	}
	defer f.Discard()
	if _, err := f.Write(data); err != nil {
		return err
	}
	if err := f.Sync(); err != nil {
		return err
	}
	return d.RenameNew(f.name, name)
}

// Clone copies the file from to the new name to, and shares its blocks where
// the disk can. The copy is on the disk when Clone returns.
func (d *Dir) Clone(from, to string) error {
	src, err := d.Open(from)
	if err != nil {
		return err
	}
	defer src.Close()
	if d.cloneFile(src, to) {
		return d.Sync(to)
	}
	info, err := src.Stat()
	if err != nil {
		return err
	}
	dst, err := d.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	if err = dst.CopyFrom(src, 0, info.Size()); err == nil {
		err = dst.Sync()
	}
	if err = errors.Join(err, dst.Close()); err != nil {
		_ = d.Remove(to)
	}
	return err
}

func dupCloseOnExec(f *os.File) (uintptr, error) {
	fd, err := unix.FcntlInt(f.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	return uintptr(fd), err
}
