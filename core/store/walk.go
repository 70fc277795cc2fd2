package store

import (
	"errors"
	"io/fs"
	"os"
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
	return d.WalkLocations(name, func(name string, _ *Location, kind fs.FileMode, err error) error {
		return visit(name, kind, err)
	})
}

// LocationFunc is a WalkFunc that is also given the name's Location, for the time of the
// call. With an error that is nil.
type LocationFunc func(name string, l *Location, kind fs.FileMode, err error) error

// WalkLocations is Walk for a caller that examines the files. A Location saves it
// resolving each path.
func (d *Dir) WalkLocations(name string, visit LocationFunc) error {
	return walk(name, func(flag int) (*File, error) { return d.OpenFile(name, flag) }, visit)
}

func walk(name string, open func(flag int) (*File, error), visit LocationFunc) error {
	var entries []Entry
	dir, err := open(os.O_RDONLY | syscall.O_DIRECTORY)
	if err == nil {
		defer dir.Close()
		entries, err = dir.entries()
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) && name != "." {
		return nil
	} else if err != nil {
		return visit(name, nil, fs.ModeDir, err)
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	for _, e := range entries {
		child := dir.Child(e.Name)
		err := visit(child.name, child, e.Type, nil)
		if err == nil && e.Type.IsDir() {
			err = walk(child.name, child.Open, visit)
		}
		if err != nil && !errors.Is(err, fs.SkipDir) {
			return err
		}
	}
	return nil
}
