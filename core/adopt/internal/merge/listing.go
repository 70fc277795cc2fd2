package merge

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"agentfs/core/files"
)

// Item is one inode of a listed tree.
type Item struct {
	files.Info
	// Names has several for hard links.
	Names []string
	// Target is that of a symbolic link.
	Target string
}

// Name returns the item's first name.
func (it *Item) Name() string { return it.Names[0] }

// ContentSize is 0 for all but a regular file.
func (it *Item) ContentSize() int64 {
	if it.Type() != unix.S_IFREG {
		return 0
	}
	return it.Size
}

// LeadsOut reports whether the item is a relative link to somewhere outside its tree.
func (it *Item) LeadsOut() bool {
	return it.Target != "" && !path.IsAbs(it.Target) && !filepath.IsLocal(path.Join(path.Dir(it.Name()), it.Target))
}

// Same reports whether a file has not been written, replaced or given another mode.
func (it *Item) Same(now files.Info) bool {
	return it.Inode == now.Inode && it.Size == now.Size && it.Mode == now.Mode && it.Mtime.Equal(now.Mtime)
}

// Describe returns what a tree now has under the first of names.
func Describe(tree Tree, names ...string) (it *Item, err error) {
	it = &Item{Names: names}
	if it.Info, err = tree.Stat(names[0]); err != nil {
		return it, err
	}
	switch it.Type() {
	case unix.S_IFLNK:
		it.Target, err = tree.Readlink(names[0])
	case unix.S_IFREG, unix.S_IFDIR:
	default:
		err = UnfitError{tree.Path(names[0]), "a socket, a FIFO or a device"}
	}
	return it, err
}

// UnfitError is about something that cannot be copied.
type UnfitError struct{ Path, Kind string }

// OtherFilesystem is the Kind of a mountpoint.
const OtherFilesystem = "another filesystem"

func (e UnfitError) Error() string {
	return fmt.Sprintf("%s is %s, which cannot be moved into files/", e.Path, e.Kind)
}

// Listing is all that a tree held at one moment.
type Listing struct {
	Tree  Tree
	Dirs  []*Item // each after its parent
	Files []*Item // symbolic links too
	Bytes int64
}

// Scanner lists a tree. The zero value lists everything, and stops at the first error.
type Scanner struct {
	// Enter is called with each directory before it is read.
	Enter func(dir string)
	// Choose returns the children of a directory that are wanted.
	Choose func(dir string, children []string) []string
	// Failed gets the error of each name that cannot be listed, and the scan goes on.
	Failed func(error)
}

// Scan lists dir and what is below it. With an error, it returns what it has found.
func (s Scanner) Scan(tree Tree, dir string) (*Listing, error) {
	all := &Listing{Tree: tree}
	return all, s.add(all, map[uint64]*Item{}, dir)
}

// add keeps the files with several names in linked, by inode.
func (s Scanner) add(all *Listing, linked map[uint64]*Item, name string) error {
	it, err := Describe(all.Tree, name)
	var children []string
	if err == nil && it.Type() == unix.S_IFDIR {
		if s.Enter != nil {
			s.Enter(name)
		}
		children, err = all.Tree.List(name)
	}
	switch {
	case err != nil && s.Failed != nil:
		s.Failed(err)
		return nil
	case err != nil:
		return err
	case it.Type() == unix.S_IFDIR:
		all.Dirs = append(all.Dirs, it)
	case linked[it.Inode] != nil:
		linked[it.Inode].Names = append(linked[it.Inode].Names, name)
	default:
		all.Files = append(all.Files, it)
		all.Bytes += it.ContentSize()
		if it.Links > 1 {
			linked[it.Inode] = it
		}
	}
	slices.Sort(children)
	if s.Choose != nil && len(children) > 0 {
		children = s.Choose(name, children)
	}
	for _, child := range children {
		if err := s.add(all, linked, path.Join(name, child)); err != nil {
			return err
		}
	}
	return nil
}

// Scan lists all of a tree.
func Scan(tree Tree) (*Listing, error) { return Scanner{}.Scan(tree, ".") }

// CheckUnchanged fails unless the tree is as it was listed. Its top may have been renamed.
func (l *Listing) CheckUnchanged() error {
	now, err := Scan(l.Tree)
	if err != nil {
		return err
	}
	same := func(before, after *Item) bool {
		sameCtime := before.Ctime.Equal(after.Ctime) || before.Name() == "."
		return before.Same(after.Info) && sameCtime && slices.Equal(before.Names, after.Names)
	}
	if !slices.EqualFunc(l.Files, now.Files, same) || !slices.EqualFunc(l.Dirs, now.Dirs, same) {
		return ChangedError(l.Tree.Path("."))
	}
	return nil
}

// ChangedError says that a program wrote to path during its copy.
func ChangedError(path string) error {
	return fmt.Errorf("%s %w: close the program that uses it, and run this again", path, ErrChanged)
}
