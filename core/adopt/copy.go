package adopt

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

const chunkSize = 1 << 20

// copier copies from a source to a directory, through the ordinary system calls.
type copier struct {
	src  source
	to   string
	all  *listing
	a, b []byte

	progress func(done, total int64)
	done     int64 // the bytes of the files that are finished
}

func newCopier(src source, all *listing, to string, progress func(done, total int64)) *copier {
	return &copier{src: src, to: to, all: all, a: make([]byte, chunkSize), b: make([]byte, chunkSize), progress: progress}
}

func (c *copier) path(name string) string { return filepath.Join(c.to, name) }

// report counts writing a file as its first half, and comparing it as its second.
func (c *copier) report(halfBytes int64) { c.progress(c.done+halfBytes/2, c.all.bytes) }

func (c *copier) finished(it *item) {
	if it.Type() == unix.S_IFREG {
		c.done += it.Size
	}
	c.report(0)
}

// eachChunk reads an item from the source.
func (c *copier) eachChunk(it *item, do func(chunk []byte, off int64) error) error {
	in, err := c.src.open(it.names[0])
	if err != nil {
		return err
	}
	defer in.Close()
	for off := int64(0); off < it.Size; off += chunkSize {
		chunk := c.a[:min(chunkSize, it.Size-off)]
		if _, err := in.ReadAt(chunk, off); errors.Is(err, io.EOF) {
			return changedError(c.src.path(it.names[0]))
		} else if err != nil {
			return fmt.Errorf("cannot read %s: %w", c.src.path(it.names[0]), err)
		}
		if err := do(chunk, off); err != nil {
			return err
		}
	}
	return nil
}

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
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	clear(c.b)
	err = c.eachChunk(it, func(chunk []byte, off int64) (err error) {
		if !bytes.Equal(chunk, c.b) { // a hole stays one
			_, err = out.WriteAt(chunk, off)
		}
		c.report(off)
		return err
	})
	if err == nil {
		err = out.Truncate(it.Size)
	}
	return errors.Join(err, out.Close())
}

var errDiffers = errors.New("differs from its original")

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
	return c.eachChunk(it, func(chunk []byte, off int64) error {
		if _, err := out.ReadAt(c.b[:len(chunk)], off); err != nil {
			return err
		}
		if !bytes.Equal(chunk, c.b[:len(chunk)]) {
			return differs
		}
		c.report(it.Size + off)
		return nil
	})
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
	var unreadable []error // one lost blob must not keep the other files from their owner
	for _, it := range c.all.files {
		if err := c.mirrorFile(it); errors.Is(err, syscall.EIO) {
			unreadable = append(unreadable, err)
		} else if err != nil {
			return err
		}
		c.finished(it)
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
		err = link(first, c.path(it.names[i]))
	}
	return err
}

// link makes a hard link, also to a symbolic link.
func link(from, to string) error {
	if err := unix.Linkat(unix.AT_FDCWD, from, unix.AT_FDCWD, to, 0); err != nil {
		return &os.LinkError{Op: "link", Old: from, New: to, Err: err}
	}
	return nil
}

// prune leaves in c.to only the source's directories, writable, and the first
// names of its files.
func (c *copier) prune() error {
	wantDir := map[string]bool{}
	for _, it := range slices.Concat(c.all.dirs, c.all.files) {
		wantDir[c.path(it.names[0])] = it.Type() == unix.S_IFDIR
	}
	return removeWhere(c.to, func(path string, isDir bool) bool {
		want, known := wantDir[path]
		return !known || want != isDir
	})
}

// removeWhere removes what unwanted chooses in an unfinished copy, whatever the
// modes of its directories.
func removeWhere(root string, unwanted func(path string, isDir bool) bool) error {
	var doomed []string
	err := filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() {
			err = os.Chmod(path, 0o700)
		}
		if err == nil && unwanted(path, d.IsDir()) {
			doomed = append(doomed, path)
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) && !exists(root) {
		return nil
	}
	for i := len(doomed) - 1; err == nil && i >= 0; i-- {
		err = os.Remove(doomed[i])
	}
	return err
}

func removeCopy(root string) error { return removeWhere(root, func(string, bool) bool { return true }) }

// mirrored reports whether c.to holds exactly the source's names and content.
func (c *copier) mirrored() bool {
	there, err := scan(plainDir(c.to))
	sameName := func(a, b *item) bool {
		return slices.Equal(a.names, b.names) && a.Mode == b.Mode && a.Mtime.Unix() == b.Mtime.Unix()
	}
	return err == nil && slices.EqualFunc(c.all.dirs, there.dirs, sameName) &&
		slices.EqualFunc(c.all.files, there.files, func(a, b *item) bool {
			return sameName(a, b) && c.verify(a, c.path(a.names[0]), false) == nil
		})
}
