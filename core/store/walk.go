package store

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"
)

// WalkFunc is called with a name in the Dir and its type bits. It may return
// fs.SkipDir to leave out a directory's content. For a directory that cannot be
// listed it is called once more, with the error.
type WalkFunc func(name string, kind fs.FileMode, err error) error

// Walk visits everything below the directory name, in lexical order and each
// directory before its content. It follows no symbolic link that it meets, and
// passes over a directory that another process has removed meanwhile.
func (d *Dir) Walk(name string, visit WalkFunc) error {
	entries, err := d.ReadDir(name)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) && name != "." {
		return nil
	} else if err != nil {
		return visit(name, fs.ModeDir, err)
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	for _, e := range entries {
		child := path.Join(name, e.Name)
		err := visit(child, e.Type, nil)
		if err == nil && e.Type.IsDir() {
			err = d.Walk(child, visit)
		}
		if err != nil && !errors.Is(err, fs.SkipDir) {
			return err
		}
	}
	return nil
}
