package store

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path"
	"strings"
	"time"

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

// Publish gives a complete temporary file its name, atomically and durably: it
// syncs the file, renames it and syncs the directory. mode is Replace or NoReplace.
func (f *File) Publish(name string, mode RenameMode) error {
	if err := f.Sync(); err != nil {
		return err
	}
	rename := f.dir.Rename
	if mode == NoReplace {
		rename = f.dir.RenameNew
	}
	if err := rename(f.name, name); err != nil {
		return err
	}
	return f.dir.Sync(path.Dir(name))
}

// WriteFile gives name its whole content, as Publish does, or leaves it as it is.
func (d *Dir) WriteFile(name string, data []byte, mode RenameMode) error {
	f, err := d.CreateTemp(path.Dir(name))
	if err != nil {
		return err
	}
	defer f.Discard()
	if _, err := f.Write(data); err != nil {
		return err
	}
	return f.Publish(name, mode)
}

// CopyToTemp is CreateTemp for a copy of src, as CreateCopy makes it.
func (d *Dir) CopyToTemp(dir string, src *File) (*File, error) {
	return d.CreateCopy(path.Join(dir, TempName()), src)
}

// CreateCopy creates name as a copy of src, with its permissions and mtime. The two
// share their blocks where the disk can. src may belong to another Dir.
func (d *Dir) CreateCopy(name string, src *File) (*File, error) {
	stamp, err := src.Stamp()
	if err != nil {
		return nil, err
	}
	if d.cloneFile(src, name) {
		return d.Open(name)
	}
	temp, err := d.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return nil, err
	}
	err = temp.CopyFrom(src, 0, stamp.Size)
	if err == nil {
		err = errors.Join(unix.Fchmod(int(temp.Fd()), stamp.Mode&0o7777), temp.SetTimes(time.Now(), time.Unix(0, stamp.Modified)))
	}
	if err != nil {
		temp.Discard()
		return nil, err
	}
	return temp, nil
}
