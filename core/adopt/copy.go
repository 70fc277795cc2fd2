package adopt

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// copier copies a source to a plain directory.
type copier struct {
	src source
	to  string
	all *listing

	progress func(done, total int64)
	done     int64 // the bytes of the files that are finished
}

func (c *copier) path(name string) string { return filepath.Join(c.to, name) }

// create makes a copy of an item under a new path, reads it back, and syncs it.
// It leaves nothing if it fails.
func (c *copier) create(it *item, path string) (err error) {
	defer func() {
		if err != nil {
			_ = os.Remove(path)
		}
	}()
	if it.Type() == unix.S_IFLNK {
		err = os.Symlink(it.target, path)
	} else {
		err = c.write(it, path)
	}
	if err == nil {
		err = c.verify(it, path, false)
	}
	if err == nil {
		err = seal(it.attributes(), path)
	}
	return err
}

func (c *copier) write(it *item, path string) error {
	in, err := c.src.open(it.names[0])
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	err = copyContent(out, in, it.Size, func(done int64) { c.progress(c.done+done, c.all.bytes) })
	if errors.Is(err, errChanged) {
		err = changedError(c.src.path(it.names[0]))
	} else if err != nil {
		err = fmt.Errorf("cannot copy %s: %w", c.src.path(it.names[0]), err)
	}
	return errors.Join(err, out.Close())
}

// verify compares every byte of path with an item. With mayBeLonger, path may
// have been appended to.
func (c *copier) verify(it *item, path string, mayBeLonger bool) error {
	differs := fmt.Errorf("%s %w", path, errDiffers)
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	if it.Type() == unix.S_IFLNK {
		if target, err := os.Readlink(path); err != nil || target != it.target {
			return differs
		}
		return nil
	}
	if !info.Mode().IsRegular() || info.Size() < it.Size || info.Size() > it.Size && !mayBeLonger {
		return differs
	}
	out, err := os.Open(path)
	if err != nil {
		return err
	}
	defer out.Close()
	in, err := c.src.open(it.names[0])
	if err != nil {
		return err
	}
	defer in.Close()
	if same, err := sameStart(in, out, it.Size); err != nil || same {
		return err
	}
	return differs
}

// seal gives a finished copy its attributes and syncs it.
func seal(a attributes, path string) error {
	if a.Mode&unix.S_IFMT == unix.S_IFLNK {
		return a.set(path)
	}
	f, err := os.Open(path) // while its mode still allows it
	if err != nil {
		return err
	}
	defer f.Close()
	if err := a.set(path); err != nil {
		return err
	}
	return f.Sync()
}

// mirror makes c.to a verified copy of the source, on the disk. It keeps what
// an earlier attempt got right and removes everything else, so c.to must hold
// nothing of anybody's.
func (c *copier) mirror() error {
	if err := c.prune(); err != nil {
		return err
	}
	for _, dir := range c.all.dirs {
		if err := os.MkdirAll(c.path(dir.names[0]), 0o700); err != nil {
			return err
		}
	}
	var unreadable []error // one damaged file must not keep the others from their owner
	for _, it := range c.all.files {
		if err := c.mirrorFile(it); errors.Is(err, syscall.EIO) {
			unreadable = append(unreadable, err)
		} else if err != nil {
			return err
		}
		c.done += it.contentSize()
		c.progress(c.done, c.all.bytes)
	}
	for _, dir := range slices.Backward(c.all.dirs) {
		if err := seal(dir.attributes(), c.path(dir.names[0])); err != nil {
			return err
		}
	}
	return errors.Join(unreadable...)
}

func (c *copier) mirrorFile(it *item) error {
	first := c.path(it.names[0])
	var err error
	if c.verify(it, first, false) == nil {
		err = seal(it.attributes(), first)
	} else if err = os.RemoveAll(first); err == nil {
		err = c.create(it, first)
	}
	for i := 1; err == nil && i < len(it.names); i++ {
		err = relink(first, c.path(it.names[i]))
	}
	return err
}

// relink makes to a hard link to from, and leaves it alone if it is one.
func relink(from, to string) error {
	want, err := os.Lstat(from)
	if err != nil {
		return err
	}
	if have, err := os.Lstat(to); err == nil && os.SameFile(want, have) {
		return nil
	}
	if err := os.RemoveAll(to); err != nil {
		return err
	}
	return link(from, to)
}

// link makes a hard link, also to a symbolic link.
func link(from, to string) error {
	if err := unix.Linkat(unix.AT_FDCWD, from, unix.AT_FDCWD, to, 0); err != nil {
		return &os.LinkError{Op: "link", Old: from, New: to, Err: err}
	}
	return nil
}

// prune leaves in c.to only the source's directories, writable, and the names of its
// files. Two names stay hard links to each other only if the source's are.
func (c *copier) prune() error {
	wanted := map[string]*item{}
	for _, it := range slices.Concat(c.all.dirs, c.all.files) {
		for _, name := range it.names {
			wanted[c.path(name)] = it
		}
	}
	copyOf := map[uint64]*item{} // by inode
	var unwanted []string
	err := filepath.WalkDir(c.to, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() {
			err = os.Chmod(path, 0o700)
		}
		if err != nil {
			return err
		}
		var st unix.Stat_t
		if err := unix.Lstat(path, &st); err != nil {
			return &fs.PathError{Op: "lstat", Path: path, Err: err}
		}
		it := wanted[path]
		if it == nil || d.IsDir() != (it.Type() == unix.S_IFDIR) || cmp.Or(copyOf[st.Ino], it) != it {
			unwanted = append(unwanted, path)
		} else {
			copyOf[st.Ino] = it
		}
		return nil
	})
	if errors.Is(err, fs.ErrNotExist) && !exists(c.to) {
		return nil
	}
	for i := len(unwanted) - 1; err == nil && i >= 0; i-- {
		err = os.Remove(unwanted[i])
	}
	return err
}
