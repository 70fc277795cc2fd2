package adopt

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"agentfs/core/files"
)

// item is one inode of a source.
type item struct {
	files.Info
	names  []string // several for hard links
	target string   // of a symbolic link
}

// listing is all that a source held at one moment.
type listing struct {
	dirs  []*item // each after its parent
	files []*item // symbolic links too
	bytes int64
}

func (it *item) contentSize() int64 {
	if it.Type() != unix.S_IFREG {
		return 0
	}
	return it.Size
}

// leadsOut reports whether the item is a relative link to somewhere outside its source.
func (it *item) leadsOut() bool {
	return it.target != "" && !path.IsAbs(it.target) && !filepath.IsLocal(path.Join(path.Dir(it.names[0]), it.target))
}

// scanner lists a source.
type scanner struct {
	src source
	// choose returns the children of a directory that are wanted.
	choose func(dir string, children []string) []string
	// failed returns nil to go on without a name that could not be listed.
	failed func(error) error

	all    *listing
	linked map[uint64]*item
}

// scan lists all of a source, or fails.
func scan(src source) (*listing, error) {
	return scanner{
		src:    src,
		choose: func(_ string, children []string) []string { return children },
		failed: func(err error) error { return err },
	}.scan()
}

func (s scanner) scan() (*listing, error) {
	s.all, s.linked = &listing{}, map[uint64]*item{}
	return s.all, s.add(".")
}

func (s scanner) add(name string) error {
	it, err := restat(s.src, &item{names: []string{name}})
	if err != nil {
		return s.failed(err)
	}
	if first := s.linked[it.Inode]; first != nil {
		first.names = append(first.names, name)
		return nil
	}
	if it.Type() != unix.S_IFDIR {
		if s.all.files, s.all.bytes = append(s.all.files, it), s.all.bytes+it.contentSize(); it.Links > 1 {
			s.linked[it.Inode] = it
		}
		return nil
	}
	children, err := s.src.list(name)
	if err != nil {
		return s.failed(err)
	}
	s.all.dirs = append(s.all.dirs, it)
	slices.Sort(children)
	for _, child := range s.choose(name, children) {
		if err := s.add(path.Join(name, child)); err != nil {
			return err
		}
	}
	return nil
}

// restat returns what is now under an item's first name.
func restat(src source, old *item) (it *item, err error) {
	it = &item{names: old.names}
	if it.Info, err = src.stat(it.names[0]); err != nil {
		return it, err
	}
	switch it.Type() {
	case unix.S_IFLNK:
		it.target, err = src.readlink(it.names[0])
	case unix.S_IFREG, unix.S_IFDIR:
	default:
		err = unfitError{src.path(it.names[0]), specialFile}
	}
	return it, err
}

// same reports whether a file has not been written, replaced or given another mode.
func (it *item) same(now files.Info) bool {
	return it.Inode == now.Inode && it.Size == now.Size && it.Mode == now.Mode && it.Mtime.Equal(now.Mtime)
}

// unchanged fails unless src is still as it was listed.
func (l *listing) unchanged(src source) error {
	now, err := scan(src)
	if err != nil {
		return err
	}
	before, after := slices.Concat(l.files, l.dirs), slices.Concat(now.files, now.dirs)
	for i, it := range before {
		if i >= len(after) || !it.same(after[i].Info) || !it.Ctime.Equal(after[i].Ctime) && it.names[0] != "." ||
			!slices.Equal(it.names, after[i].names) {
			return changedError(src.path("."))
		}
	}
	if len(after) > len(before) {
		return changedError(src.path("."))
	}
	return nil
}

func changedError(path string) error {
	return fmt.Errorf("%s changed while it was being copied: close the program that uses it, and run this again", path)
}

// attributes are what a copy keeps beside the content.
type attributes struct {
	Mode  uint32    `json:"mode"`
	UID   uint32    `json:"uid"`
	GID   uint32    `json:"gid"`
	Atime time.Time `json:"atime"`
	Mtime time.Time `json:"mtime"`
}

func (it *item) attributes() attributes {
	return attributes{it.Mode, it.UID, it.GID, it.Atime, it.Mtime}
}

func (a attributes) set(path string) error {
	// Only root can give a file away, and others only to their own groups.
	_ = os.Lchown(path, int(a.UID), int(a.GID))
	atime, _ := unix.TimeToTimespec(a.Atime)
	mtime, _ := unix.TimeToTimespec(a.Mtime)
	err := unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{atime, mtime}, unix.AT_SYMLINK_NOFOLLOW)
	if err == nil && a.Mode&unix.S_IFMT != unix.S_IFLNK {
		err = unix.Chmod(path, a.Mode&^unix.S_IFMT)
	}
	if err != nil {
		return &os.PathError{Op: "set the mode and times of", Path: path, Err: err}
	}
	return nil
}
