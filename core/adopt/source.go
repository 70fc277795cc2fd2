package adopt

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"agentfs/core/blobstore"
	"agentfs/core/files"
	"agentfs/core/store"
)

type content interface {
	io.ReaderAt
	io.Closer
}

// source is a directory tree to copy. Its root is ".".
type source interface {
	stat(name string) (files.Info, error)
	list(name string) ([]string, error)
	readlink(name string) (string, error)
	open(name string) (content, error)
	// path names a file for a person.
	path(name string) string
}

// plainDir is a source on an ordinary disk.
type plainDir string

func (d plainDir) path(name string) string              { return filepath.Join(string(d), name) }
func (d plainDir) readlink(name string) (string, error) { return os.Readlink(d.path(name)) }

func (d plainDir) open(name string) (content, error) {
	return os.OpenFile(d.path(name), os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
}

func (d plainDir) stat(name string) (files.Info, error) {
	var st, parent unix.Stat_t
	if err := unix.Lstat(d.path(name), &st); err != nil {
		return files.Info{}, &os.PathError{Op: "stat", Path: d.path(name), Err: err}
	}
	info := files.InfoOf(&st)
	if info.Type() == unix.S_IFDIR && unix.Lstat(filepath.Dir(d.path(name)), &parent) == nil && parent.Dev != st.Dev {
		return info, fmt.Errorf("%s is another filesystem, which cannot be moved", d.path(name))
	}
	return info, nil
}

func (d plainDir) list(name string) ([]string, error) {
	dir, err := os.Open(d.path(name))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Readdirnames(-1)
}

// storedDir is a source in a store's files/, read without a mount.
type storedDir struct {
	tree    *files.Tree
	root    string
	damaged map[uint64]error // by inode
}

// openStored hashes every blob that the files below root name, since reading does not.
func openStored(st *store.Store, root string) (storedDir, error) {
	tree, err := files.Open(st)
	d := storedDir{tree, root, map[uint64]error{}}
	if err != nil {
		return d, err
	}
	blobs, intact := blobstore.NewForFiles(st), map[blobstore.Hash]bool{}
	outside := func(name string, _ store.Stamp) bool { return !within(name, d.path(".")) }
	return d, files.Walk(st, outside, func(r files.Report) (err error) {
		for hash := range r.Blobs {
			if !intact[hash] {
				intact[hash], err = blobs.Verify(hash)
			}
			if !intact[hash] {
				d.damaged[r.Stamp.Inode] = store.Errorf(unix.EIO, "blob %s is missing or damaged: %v", hash, cmp.Or(err, errWrongHash))
			}
		}
		return nil
	})
}

var errWrongHash = errors.New("its content has another hash")

func (d storedDir) open(name string) (content, error) {
	if info, err := d.stat(name); err == nil && d.damaged[info.Inode] != nil {
		return nil, fmt.Errorf("cannot read %s: %w", d.path(name), d.damaged[info.Inode])
	}
	return d.tree.Export(d.name(name))
}

func (d storedDir) name(name string) string              { return path.Join(d.root, name) }
func (d storedDir) path(name string) string              { return "files/" + d.name(name) }
func (d storedDir) stat(name string) (files.Info, error) { return d.tree.Stat(d.name(name)) }
func (d storedDir) readlink(name string) (string, error) { return d.tree.Readlink(d.name(name)) }

func (d storedDir) list(name string) (names []string, err error) {
	entries, err := d.tree.ReadDir(d.name(name))
	for _, e := range entries {
		names = append(names, e.Name)
	}
	return names, err
}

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

func scan(src source) (*listing, error) {
	l := &listing{}
	return l, l.add(src, ".", map[uint64]*item{})
}

func (l *listing) add(src source, name string, linked map[uint64]*item) error {
	info, err := src.stat(name)
	if err != nil {
		return err
	}
	if first := linked[info.Inode]; first != nil {
		first.names = append(first.names, name)
		return nil
	}
	it := &item{Info: info, names: []string{name}}
	switch info.Type() {
	case unix.S_IFDIR:
		l.dirs = append(l.dirs, it)
		children, err := src.list(name)
		slices.Sort(children)
		for i := 0; err == nil && i < len(children); i++ {
			err = l.add(src, path.Join(name, children[i]), linked)
		}
		return err
	case unix.S_IFLNK:
		it.target, err = src.readlink(name)
	case unix.S_IFREG:
		l.bytes += info.Size
	default:
		return fmt.Errorf("%s is a socket, a FIFO or a device, which files/ cannot hold: move it away first", src.path(name))
	}
	if l.files = append(l.files, it); info.Links > 1 {
		linked[info.Inode] = it
	}
	return err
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
