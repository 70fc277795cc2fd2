package adopt

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// moveAside empties the site's aside directory into to, which agents may be
// using, and removes it. Each file is built in the directory staging on the
// same filesystem, so that it gets its name only when it is whole.
func (s *site) moveAside(to, staging string, progress func(done, total int64)) error {
	if err := removeCopy(staging); err != nil || !exists(s.aside()) {
		return err
	}
	src := plainDir(s.aside())
	if err := checkIdle(s.aside()); err != nil {
		return err
	}
	all, err := scan(src)
	if err != nil {
		return err
	}
	if err := os.Mkdir(staging, 0o700); err != nil {
		return err
	}
	defer func() { _ = removeCopy(staging) }() // otherwise the next run does
	c := newCopier(src, all, to, progress)
	for _, dir := range all.dirs {
		if err := c.openUp(dir); err != nil {
			return err
		}
	}
	var conflicts []error
	for _, it := range all.files {
		if err := c.move(it, staging); errors.Is(err, errDiffers) {
			conflicts = append(conflicts, err)
		} else if err != nil {
			return err
		}
		c.finished(it)
	}
	if conflicts != nil {
		return fmt.Errorf("%w\nThe originals are still in %s. Rename or remove one of each pair, and run this again",
			errors.Join(conflicts...), s.aside())
	}
	for _, dir := range slices.Backward(all.dirs) {
		a, recorded := s.record.Dirs[strconv.Quote(dir.names[0])]
		if !recorded {
			a = dir.attributes()
		}
		if err := seal(a, c.path(dir.names[0])); err != nil {
			return err
		}
		if err := os.Remove(src.path(dir.names[0])); err != nil {
			return err
		}
	}
	return syncPath(filepath.Dir(s.path))
}

func (l *listing) dirAttributes() map[string]attributes {
	dirs := map[string]attributes{}
	for _, dir := range l.dirs {
		dirs[strconv.Quote(dir.names[0])] = dir.attributes()
	}
	return dirs
}

// openUp makes a directory exist, on the disk, and be writable on both sides.
func (c *copier) openUp(dir *item) error {
	path := c.path(dir.names[0])
	if err := os.Mkdir(path, 0o700); err != nil && !isDir(path) {
		return err
	}
	if dir.Mode&0o700 != 0o700 {
		if err := os.Chmod(c.src.path(dir.names[0]), 0o700); err != nil {
			return err
		}
	}
	if unix.Access(path, unix.W_OK) != nil {
		if err := os.Chmod(path, 0o700); err != nil {
			return err
		}
	}
	return syncPath(filepath.Dir(path))
}

// move copies, verifies and syncs one file under all its names, and only then
// removes it from the source.
func (c *copier) move(it *item, staging string) error {
	// A name may be there from an earlier run, and an agent may have appended since.
	var whole string
	var missing []string
	for _, name := range it.names {
		err := c.verify(it, c.path(name), true)
		if errors.Is(err, fs.ErrNotExist) && !exists(c.path(name)) {
			missing = append(missing, c.path(name))
			continue
		}
		if whole = c.path(name); err == nil && it.Type() == unix.S_IFREG {
			err = syncPath(whole)
		}
		if err != nil {
			return err
		}
	}
	if whole == "" {
		whole = filepath.Join(staging, filepath.Base(it.names[0])) // the name decides its kind
		if err := c.create(it, whole); err != nil {
			return err
		}
		defer func() { _ = os.Remove(whole) }()
	}
	for _, path := range missing {
		// Unlike a rename, this never replaces a file that an agent has just made.
		if err := link(whole, path); errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("%s %w", path, errDiffers)
		} else if err != nil {
			return err
		}
	}
	for _, name := range it.names {
		if err := syncPath(filepath.Dir(c.path(name))); err != nil {
			return err
		}
	}
	for _, name := range it.names {
		if now, err := c.src.stat(name); err != nil || !it.same(now) {
			return changedError(c.src.path(name))
		}
		if err := os.Remove(c.src.path(name)); err != nil {
			return err
		}
	}
	return nil
}
