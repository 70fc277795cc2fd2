package artifacts

import (
	"io/fs"
	"os"
	"path"
	"strings"
	"sync/atomic"
	"syscall"
)

// subdir is a directory below an artifact directory. It is known by its identity,
// since any process may rename it and make another under its name.
type subdir struct {
	id   string
	path atomic.Pointer[string] // where it was last seen
}

// Sub returns the subdirectory that has this name now. The result follows that
// directory, and is equal only to its own copies: compare it with Same.
func (f Folder) Sub(name string) (Folder, error) {
	sub := new(subdir)
	below, err := f.below(name)
	if err == nil {
		err = f.at(name, func(stored string) (err error) {
			sub.id, err = f.idOf(stored)
			return err
		})
	}
	sub.path.Store(&below)
	f.sub = sub
	return f, err
}

// Same reports whether two folders are one directory.
func (f Folder) Same(other Folder) bool {
	return f == other || f.sub != nil && other.sub != nil && f.session == other.session && f.sub.id == other.sub.id
}

func (f Folder) idOf(stored string) (string, error) {
	dir, err := f.dir.OpenFile(stored, os.O_RDONLY|syscall.O_DIRECTORY)
	if err != nil {
		return "", err
	}
	defer dir.Close()
	return dir.ID()
}

// below returns a name's path from the top of the artifact directory.
func (f Folder) below(name string) (string, error) {
	if f.sub == nil {
		return name, nil
	}
	err := f.at(".", func(string) error { return nil })
	return path.Join(*f.sub.path.Load(), name), err
}

// locateSub returns where the subdirectory is now, in the artifact directory top.
func (f Folder) locateSub(top string) (string, error) {
	last := *f.sub.path.Load()
	if id, err := f.idOf(path.Join(top, last)); id == f.sub.id || os.IsPermission(err) {
		return path.Join(top, last), nil
	}
	found := ""
	_ = f.dir.Walk(top, func(name string, kind fs.FileMode, err error) error {
		if !kind.IsDir() || err != nil {
			return nil
		}
		if id, _ := f.idOf(name); id != f.sub.id {
			return nil
		}
		found = name
		return fs.SkipAll
	})
	below, ok := strings.CutPrefix(found, top+"/")
	if !ok {
		return "", syscall.ENOENT
	}
	f.sub.path.Store(&below)
	return found, nil
}
