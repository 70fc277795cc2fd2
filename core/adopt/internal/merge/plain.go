package merge

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path"
	"sync"

	"golang.org/x/sys/unix"

	"agentfs/core/files"
	"agentfs/core/store"
)

// Plain is a directory on an ordinary disk. It works through descriptors, so it
// still reaches the directory after a mount has covered it.
type Plain struct {
	dir    *store.Dir
	device uint64
	// self is dir's own descriptor. On macOS, opening "." in a covered directory
	// would enter the mount (lookup_traverse_mountpoints in XNU).
	self     *os.File
	position *sync.Mutex // guards self's position
	// below is the top, as a path in dir.
	below string
}

// tempDir holds a Plain's unfinished copies. Only one merge at a time may use it.
const tempDir = ".agentfs-tmp-copies"

// OpenPlain opens a directory. The caller closes it.
func OpenPlain(path string) (*Plain, error) {
	dir, err := store.OpenDir(path)
	if err != nil {
		return nil, err
	}
	var st unix.Stat_t
	self, err := dir.Self()
	if err == nil {
		err = unix.Fstat(int(self.Fd()), &st)
	}
	if err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return &Plain{dir: dir, device: deviceOf(&st), self: self, position: new(sync.Mutex), below: "."}, nil
}

func deviceOf(st *unix.Stat_t) uint64 { return uint64(st.Dev) } //nolint:unconvert // the type differs by system

// Close closes the directory, also for every Sub of it.
func (p *Plain) Close() error { return p.dir.Close() }

// Sub returns a directory below this one. It shares this one's descriptors.
func (p *Plain) Sub(name string) *Plain {
	sub := *p
	sub.below = p.at(name)
	return &sub
}

func (p *Plain) at(name string) string { return path.Join(p.below, name) }

// WithDir lends do a descriptor of a directory, positioned at its first entry.
func (p *Plain) WithDir(name string, do func(*os.File) error) error {
	if p.at(name) != "." {
		dir, err := p.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY)
		if err != nil {
			return err
		}
		defer dir.Close()
		return do(dir.File)
	}
	p.position.Lock()
	defer p.position.Unlock()
	if _, err := p.self.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return do(p.self)
}

// OpenFile is Open for a caller that needs the descriptor.
func (p *Plain) OpenFile(name string, flag int) (f *store.File, err error) {
	err = p.dir.At(p.at(name), func(l *store.Location) error {
		f, err = l.Open(flag)
		return err
	})
	return f, err
}

// Stat fails with an UnfitError for a mountpoint.
func (p *Plain) Stat(name string) (_ files.Info, err error) {
	var st unix.Stat_t
	switch {
	case p.at(name) == ".":
		err = unix.Fstat(int(p.self.Fd()), &st)
	case store.IsOwnMountpoint(p.Path(name)):
		return files.Info{}, UnfitError{p.Path(name), OtherFilesystem}
	default:
		err = unix.Fstatat(int(p.self.Fd()), p.at(name), &st, unix.AT_SYMLINK_NOFOLLOW)
	}
	if err != nil {
		return files.Info{}, &os.PathError{Op: "stat", Path: p.Path(name), Err: err}
	}
	info := files.InfoOf(&st)
	if info.Type() == unix.S_IFDIR && deviceOf(&st) != p.device {
		return info, UnfitError{p.Path(name), OtherFilesystem}
	}
	return info, nil
}

func (p *Plain) List(name string) (names []string, err error) {
	err = p.WithDir(name, func(dir *os.File) error {
		names, err = dir.Readdirnames(-1)
		return err
	})
	return names, err
}

func (p *Plain) Readlink(name string) (target string, err error) {
	err = p.dir.At(p.at(name), func(l *store.Location) error {
		target, err = l.Readlink()
		return err
	})
	return target, err
}

func (p *Plain) Open(name string, flag int) (File, error) {
	f, err := p.OpenFile(name, flag)
	return plainFile{f}, err
}

func (p *Plain) SetAttr(name string, change files.Change) error {
	return p.dir.At(p.at(name), func(l *store.Location) (err error) {
		if change.UID != nil {
			err = l.Chown(int(*change.UID), int(*change.GID))
		}
		if !change.Mtime.IsZero() {
			err = errors.Join(err, l.SetTimes(change.Atime, change.Mtime))
		}
		if change.Mode != nil {
			err = errors.Join(err, l.Chmod(*change.Mode&^unix.S_IFMT))
		}
		return err
	})
}

func (p *Plain) Symlink(target, name string) error {
	return p.dir.At(p.at(name), func(l *store.Location) error { return l.Symlink(target) })
}

func (p *Plain) Link(from, to string) error {
	return p.dir.At(p.at(from), func(l *store.Location) error { return p.dir.At(p.at(to), l.Link) })
}

func (p *Plain) Rename(_ context.Context, from, to string, mode store.RenameMode) error {
	return p.dir.At(p.at(from), func(l *store.Location) error {
		return p.dir.At(p.at(to), func(to *store.Location) error { return l.Rename(to, mode) })
	})
}

func (p *Plain) Path(name string) string        { return p.dir.Path(p.at(name)) }
func (p *Plain) Mkdir(name string) error        { return p.dir.Mkdir(p.at(name)) }
func (p *Plain) Remove(name string) error       { return p.dir.Remove(p.at(name)) }
func (p *Plain) SyncDir(name string) error      { return p.WithDir(name, (*os.File).Sync) }
func (p *Plain) RemoveTemps()                   { _ = p.dir.RemoveAll(p.at(tempDir)) }
func (p *Plain) DiffersInCase(name string) bool { return p.dir.CheckCase(p.at(name)) != nil }

// MkdirAll creates a directory and the parents that it lacks.
func (p *Plain) MkdirAll(name string) error {
	if p.at(name) == "." {
		return nil
	}
	return p.dir.MkdirAll(p.at(name))
}

// ReadFile returns the content of a small file.
func (p *Plain) ReadFile(name string) ([]byte, error) { return p.dir.ReadFile(p.at(name)) }

// WriteFile replaces a file atomically and durably.
func (p *Plain) WriteFile(name string, data []byte) error {
	return p.dir.WriteFile(p.at(name), data, store.Replace)
}

// Lock does nothing: the caller has the directory to itself.
func (p *Plain) Lock(context.Context, string) (func(), error) { return func() {}, nil }

func (p *Plain) TempName(context.Context, string) (string, error) {
	return path.Join(tempDir, rand.Text()), p.MkdirAll(tempDir)
}

type plainFile struct{ *store.File }

func (f plainFile) Ftruncate(_ context.Context, size int64) error { return f.Truncate(size) }
func (f plainFile) Fsync(context.Context) error                   { return f.Sync() }
func (f plainFile) Append(p []byte) (int, error)                  { return f.Write(p) } // needs O_APPEND
func (plainFile) Compress(context.Context) error                  { return nil }
func (plainFile) LacksBlobs() bool                                { return false }
