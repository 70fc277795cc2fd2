package store

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
)

// Resolve returns the Dir that holds a path relative to the store, and its name
// there. blobs/ and sessions/ may be links to other disks, which Root does not follow.
func (s *Store) Resolve(stored string) (*Dir, string) {
	top, below, _ := strings.Cut(stored, "/")
	for _, dir := range []*Dir{s.blobs, s.sessions} {
		if top == dir.name {
			return dir, path.Clean(below)
		}
	}
	return s.root, stored
}

// Stamp is Dir.Stamp for a path relative to the store.
func (s *Store) Stamp(stored string) (Stamp, error) {
	dir, name := s.Resolve(stored)
	return dir.Stamp(name)
}

// Walk is Dir.Walk with paths relative to the store. From "." it does not enter a
// blobs/ or sessions/ that is a link.
func (s *Store) Walk(stored string, visit WalkFunc) error {
	dir, top := s.Resolve(stored)
	return dir.Walk(top, func(name string, kind fs.FileMode, err error) error {
		return visit(path.Join(dir.name, name), kind, err)
	})
}

// At calls do with the Location of name.
func (d *Dir) At(name string, do func(*Location) error) error {
	l, err := d.Locate(name)
	if err != nil {
		return err
	}
	defer l.Close()
	return do(l)
}

// AtNew is At, and first creates the missing directories above name.
func (d *Dir) AtNew(name string, do func(*Location) error) error {
	if _, err := d.Stamp(path.Dir(name)); errors.Is(err, fs.ErrNotExist) {
		if err := d.MkdirAll(path.Dir(name)); err != nil {
			return err
		}
	}
	return d.At(name, do)
}

// Move is Rename with Replace. Between disks it copies the file and then unlinks it.
func (l *Location) Move(to *Location) error {
	if err := l.Rename(to, Replace); !errors.Is(err, syscall.EXDEV) {
		return err
	}
	if err := l.Copy(to); err != nil {
		return err
	}
	return l.Unlink()
}

// Copy durably replaces to with a copy of the file, or leaves it as it is.
func (l *Location) Copy(to *Location) error {
	src, err := l.Open(os.O_RDONLY)
	if err != nil {
		return err
	}
	defer src.Close()
	temp, err := to.dir.CopyToTemp(".", src)
	if err != nil {
		return err
	}
	defer temp.Discard()
	return temp.Publish(to.name, Replace)
}
