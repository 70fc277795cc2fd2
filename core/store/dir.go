package store

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	dirMode  = 0o700
	fileMode = 0o600
)

// Dir is one of a store's top directories. Names are slash-separated paths
// below it, and neither ".." nor a symbolic link leads out of it. What it
// creates is private to the user.
type Dir struct {
	store *Store
	name  string
	// open is filled on first use: in a read-only store the directory may
	// appear after Open.
	open atomic.Pointer[openDir]

	lastListed atomic.Pointer[listedDir]
	spareLock  atomic.Pointer[lockFiles]
}

type openDir struct {
	root *os.Root
	file *os.File
	fd   int
}

func (s *Store) dir(name string) *Dir { return &Dir{store: s, name: name} }

// OpenDir returns a Dir for a directory outside any store, which must exist. The
// caller closes it. It has no Lock.
func OpenDir(path string) (*Dir, error) {
	d := (&Store{path: path}).dir("")
	_, err := d.handle()
	return d, err
}

// Path returns name as an absolute path, for messages.
func (d *Dir) Path(name string) string { return filepath.Join(d.store.path, d.name, name) }

func (d *Dir) handle() (*openDir, error) {
	if o := d.open.Load(); o != nil {
		return o, nil
	}
	root, err := os.OpenRoot(d.Path("."))
	if err != nil {
		return nil, err
	}
	file, err := root.Open(".")
	if err != nil {
		_ = root.Close()
		return nil, err
	}
	if o := (&openDir{root, file, int(file.Fd())}); !d.open.CompareAndSwap(nil, o) {
		_ = o.close()
	}
	return d.open.Load(), nil
}

func (o *openDir) close() error { return errors.Join(o.file.Close(), o.root.Close()) }

// Close releases a Dir from OpenDir. Those of a store are closed with it.
func (d *Dir) Close() error {
	if spare := d.spareLock.Swap(nil); spare != nil {
		spare.close()
	}
	if o := d.open.Swap(nil); o != nil {
		return o.close()
	}
	return nil
}

func (d *Dir) intercept(op, name string) error {
	if hook := d.store.opts.Intercept; hook != nil {
		return hook(op, path.Join(d.name, name))
	}
	return nil
}

// reading starts an operation that changes nothing.
func (d *Dir) reading(op, name string) (*openDir, error) {
	if err := d.intercept(op, name); err != nil {
		return nil, err
	}
	return d.handle()
}

// changing starts an operation that a read-only store refuses.
func (d *Dir) changing(op, name string) (*openDir, error) {
	if d.store.opts.ReadOnly {
		return nil, Errorf(syscall.EROFS, "the store is open read-only")
	}
	return d.reading(op, name)
}

func (d *Dir) change(op, name string, do func(*os.Root) error) error {
	o, err := d.changing(op, name)
	if err != nil {
		return err
	}
	return do(o.root)
}

// Open opens a file or a directory for reading.
func (d *Dir) Open(name string) (*File, error) { return d.OpenFile(name, os.O_RDONLY) }

// opening starts the operation that an open with these flags is.
func (d *Dir) opening(name string, flag int) (*openDir, error) {
	switch {
	case flag&os.O_CREATE != 0:
		return d.changing("create", name)
	case flag&(os.O_WRONLY|os.O_RDWR|os.O_TRUNC) != 0:
		return d.changing("open", name)
	}
	return d.reading("open", name)
}

// OpenFile opens name with the flags of os.OpenFile.
func (d *Dir) OpenFile(name string, flag int) (*File, error) {
	o, err := d.opening(name, flag)
	if err != nil {
		return nil, err
	}
	// Without O_NONBLOCK a FIFO in the store would hang the caller.
	f, err := o.root.OpenFile(name, flag|syscall.O_NONBLOCK, fileMode)
	if err != nil {
		return nil, err
	}
	return &File{File: f, dir: d, name: name}, nil
}

// ReadFile returns the content of a small file.
func (d *Dir) ReadFile(name string) ([]byte, error) {
	f, err := d.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(f)
}

// Entry is a name in a directory.
type Entry struct {
	Name string
	Type fs.FileMode // the type bits alone; a link is not followed
}

// ReadDir lists a directory, in no particular order.
func (d *Dir) ReadDir(name string) ([]Entry, error) {
	f, err := d.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.entries()
}

func (f *File) entries() ([]Entry, error) {
	// A file from os.Root stats every entry that it lists; a plain one takes
	// the type from the listing.
	fd, err := unix.FcntlInt(f.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	plain := os.NewFile(uintptr(fd), f.dir.Path(f.name))
	defer plain.Close()
	found, err := plain.ReadDir(-1)
	entries := make([]Entry, len(found))
	for i, e := range found {
		entries[i] = Entry{e.Name(), e.Type()}
	}
	return entries, err
}

// Stat describes name, following links that stay inside the directory.
func (d *Dir) Stat(name string) (fs.FileInfo, error) {
	o, err := d.reading("stat", name)
	if err != nil {
		return nil, err
	}
	return o.root.Stat(name)
}

// Lstat describes name itself.
func (d *Dir) Lstat(name string) (fs.FileInfo, error) {
	o, err := d.reading("stat", name)
	if err != nil {
		return nil, err
	}
	return o.root.Lstat(name)
}

// Mkdir creates one directory.
func (d *Dir) Mkdir(name string) error {
	return d.change("mkdir", name, func(r *os.Root) error { return r.Mkdir(name, dirMode) })
}

// MkdirAll creates a directory and the parents that it lacks.
func (d *Dir) MkdirAll(name string) error {
	return d.change("mkdir", name, func(r *os.Root) error { return r.MkdirAll(name, dirMode) })
}

// Remove removes a file or an empty directory.
func (d *Dir) Remove(name string) error {
	return d.change("remove", name, func(r *os.Root) error { return r.Remove(name) })
}

// RemoveAll removes name and everything below it.
func (d *Dir) RemoveAll(name string) error {
	return d.change("remove", name, func(r *os.Root) error { return r.RemoveAll(name) })
}

// Rename renames from to to, replacing what is there.
func (d *Dir) Rename(from, to string) error {
	return d.change("rename", to, func(r *os.Root) error { return r.Rename(from, to) })
}

// RenameNew renames from to to, and fails with EEXIST if to exists.
func (d *Dir) RenameNew(from, to string) error {
	src, err := d.Open(path.Dir(from))
	if err != nil {
		return err
	}
	defer src.Close()
	dst, err := d.Open(path.Dir(to))
	if err != nil {
		return err
	}
	defer dst.Close()
	return src.Child(path.Base(from)).Rename(dst.Child(path.Base(to)), NoReplace)
}

// Chmod sets name's permissions.
func (d *Dir) Chmod(name string, mode fs.FileMode) error {
	return d.change("chmod", name, func(r *os.Root) error { return r.Chmod(name, mode) })
}

// Chtimes sets name's times. A zero time is left as it is.
func (d *Dir) Chtimes(name string, atime, mtime time.Time) error {
	return d.change("chtimes", name, func(r *os.Root) error { return r.Chtimes(name, atime, mtime) })
}

// SyncUp syncs name and then each directory above it, so that its path lasts.
func (d *Dir) SyncUp(name string) error {
	for {
		if err := d.Sync(name); err != nil || name == "." {
			return err
		}
		name = path.Dir(name)
	}
}

// Sync flushes a file or a directory to the disk.
func (d *Dir) Sync(name string) error {
	f, err := d.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}

// Self returns the descriptor that the Dir keeps of its own directory. The caller
// must not close it.
func (d *Dir) Self() (*os.File, error) {
	o, err := d.handle()
	if err != nil {
		return nil, err
	}
	return o.file, nil
}
