package files

import (
	"context"
	"syscall"

	"agentfs/core/store"
	"agentfs/core/transcript"
)

// These methods let the tests work with paths, and without a context.

func (f *File) ReadAt(p []byte, off int64) (int, error) { return f.Pread(context.Background(), p, off) }

func (f *File) WriteAt(p []byte, off int64) (int, error) {
	return f.Pwrite(context.Background(), p, off)
}

func (f *File) Append(p []byte) (int, error) { return f.WriteAt(p, transcript.End) }

func (t *Tree) find(name string) (*Node, error) { return t.Find(context.Background(), name) }

// Stat describes name itself. It reads no more of a long transcript than of a
// short one.
func (t *Tree) Stat(name string) (Info, error) {
	if name == "." {
		return t.root.Stat(context.Background())
	}
	_, info, err := t.root.Lookup(context.Background(), name)
	return info, err
}

// SetAttr changes name's attributes.
func (t *Tree) SetAttr(name string, c Change) error {
	n, err := t.find(name)
	if err != nil {
		return err
	}
	return n.SetAttr(context.Background(), c)
}

// OpenFile opens a regular file with the flags of os.OpenFile. A file that it
// creates has exactly the given permissions.
func (t *Tree) OpenFile(name string, flag int, mode uint32) (*File, error) {
	f, _, err := t.root.OpenChild(context.Background(), name, flag, mode)
	return f, err
}

// ReadDir lists a directory, in no particular order.
func (t *Tree) ReadDir(name string) ([]Entry, error) {
	if name == "." {
		return t.root.List(context.Background())
	}
	return t.list(treeDir + "/" + name)
}

// Mkdir creates a directory with exactly the given permissions.
func (t *Tree) Mkdir(name string, mode uint32) error {
	_, _, err := t.root.Mkdir(context.Background(), name, mode)
	return err
}

// Rmdir removes an empty directory.
func (t *Tree) Rmdir(name string) error { return t.root.Rmdir(context.Background(), name, nil) }

// SyncDir flushes a directory's names to the disk.
func (t *Tree) SyncDir(name string) error {
	n, err := t.find(name)
	if err != nil {
		return err
	}
	return n.SyncDir(context.Background())
}

// Symlink creates a symbolic link.
func (t *Tree) Symlink(target, name string) error {
	_, _, err := t.root.Symlink(context.Background(), target, name)
	return err
}

// Readlink returns a symbolic link's target.
func (t *Tree) Readlink(name string) (string, error) {
	n, err := t.find(name)
	if err != nil {
		return "", err
	} else if n.kind != syscall.S_IFLNK {
		return "", store.Errorf(syscall.EINVAL, "%s is not a symbolic link", name)
	}
	return n.target, nil
}

// Unlink removes a name. Open files keep their content, blobs included.
func (t *Tree) Unlink(name string) error { return t.root.Unlink(context.Background(), name, nil) }

// Link gives a file a second name.
func (t *Tree) Link(from, to string) error {
	source, err := t.find(from)
	if err == nil {
		_, _, err = t.root.Link(context.Background(), source, to)
	}
	return err
}

// Rename moves a name. A file that replaces another is on the disk first.
func (t *Tree) Rename(from, to string, mode store.RenameMode) error {
	return t.root.Rename(context.Background(), from, t.root, to, mode)
}
