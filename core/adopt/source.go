package adopt

import (
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/sys/unix"

	"agentfs/core/files"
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
	var st unix.Stat_t
	if err := unix.Lstat(d.path(name), &st); err != nil {
		return files.Info{}, &os.PathError{Op: "stat", Path: d.path(name), Err: err}
	}
	info := files.InfoOf(&st)
	if info.Type() == unix.S_IFDIR && name != "." && isMountpoint(d.path(name)) {
		return info, unfitError{d.path(name), otherFilesystem}
	}
	return info, nil
}

func isMountpoint(dir string) bool { return !sameFilesystem(dir, filepath.Dir(dir)) }

func sameFilesystem(a, b string) bool {
	var first, second unix.Stat_t
	return unix.Stat(a, &first) != nil || unix.Stat(b, &second) != nil || first.Dev == second.Dev
}

// unfitError is about something that cannot go into files/.
type unfitError struct{ path, kind string }

const (
	otherFilesystem = "another filesystem"
	specialFile     = "a socket, a FIFO or a device"
)

func (e unfitError) Error() string {
	return fmt.Sprintf("%s is %s, which cannot be moved into files/", e.path, e.kind)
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
	tree *files.Tree
	root string
	// incomplete gets the files in which a reader has met a missing or damaged blob.
	incomplete map[string]bool
}

func (d storedDir) open(name string) (content, error) {
	f, err := d.tree.Export(d.name(name))
	return exported{f, func() { d.incomplete[name] = true }}, err
}

type exported struct {
	*files.File
	incomplete func()
}

func (f exported) Close() error {
	if len(f.MissingBlobs()) > 0 {
		f.incomplete()
	}
	return f.File.Close()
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
