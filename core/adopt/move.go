package adopt

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// moveIn empties the original, which is aside, into the store, where agents may be at work.
func (a *Adoption) moveIn(ctx context.Context) error {
	return a.emptyAside(func(src plainDir, all *listing) error {
		d := a.newMerge(a.entry(), string(src), all)
		defer d.close()
		d.done = func(it *item) error { return src.removeUnchanged(it) }
		err := errors.Join(d.run(ctx, all.files), d.sync())
		a.diverged = append(a.diverged, d.tally.Diverged...)
		return err
	})
}

// moveBack empties what an unfinished move has left aside into the restored directory.
func (s *site) moveBack() error {
	to := plainDir(s.path)
	return s.emptyAside(func(src plainDir, all *listing) error {
		for _, dir := range all.dirs {
			if err := errors.Join(os.MkdirAll(to.path(dir.names[0]), 0o700), os.Chmod(to.path(dir.names[0]), 0o700)); err != nil {
				return err
			}
		}
		c := copier{src: src}
		for _, it := range all.files {
			if err := c.linkInto(to, it); err != nil {
				return err
			}
			if err := src.removeUnchanged(it); err != nil {
				return err
			}
		}
		for _, dir := range slices.Backward(all.dirs) {
			if err := seal(dir.attributes(), to.path(dir.names[0])); err != nil {
				return err
			}
		}
		return nil
	})
}

// linkInto gives a file of a plain source its names in to, on the same disk. A name
// may be there already, with lines that an agent has added, or be another file's.
func (c *copier) linkInto(to plainDir, it *item) error {
	whole := c.src.path(it.names[0])
	for _, name := range it.names {
		if c.verify(it, to.path(name), true) == nil {
			whole = to.path(name)
		}
	}
	for _, name := range it.names {
		for n := 0; c.verify(it, to.path(secondName(name, n)), true) != nil; n++ {
			if err := link(whole, to.path(secondName(name, n))); err == nil {
				break
			} else if !errors.Is(err, fs.ErrExist) {
				return err
			}
		}
		if err := syncPath(filepath.Dir(to.path(name))); err != nil {
			return err
		}
	}
	return nil
}

// emptyAside has move take the files out of the site's aside directory, and then
// removes that. The listing has the directories' attributes from before any was taken.
func (s *site) emptyAside(move func(src plainDir, all *listing) error) error {
	if !exists(s.aside()) {
		return nil
	}
	if err := checkIdle(s.aside()); err != nil {
		return err
	}
	src := plainDir(s.aside())
	all, err := scan(src)
	if err != nil {
		return err
	}
	for _, dir := range all.dirs {
		if dir.Mode&0o700 != 0o700 {
			if err := unix.Chmod(src.path(dir.names[0]), 0o700); err != nil {
				return err
			}
		}
		if a, recorded := s.record.Dirs[strconv.Quote(dir.names[0])]; recorded {
			dir.Mode, dir.Atime, dir.Mtime = a.Mode, a.Atime, a.Mtime
		}
	}
	if err := move(src, all); err != nil {
		return err
	}
	for _, dir := range slices.Backward(all.dirs) {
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

// removeUnchanged removes a file's names, unless it has changed since it was listed.
func (d plainDir) removeUnchanged(it *item) error {
	for _, name := range it.names {
		if now, err := d.stat(name); err != nil || !it.same(now) {
			return changedError(d.path(name))
		}
		if err := os.Remove(d.path(name)); err != nil {
			return err
		}
	}
	return nil
}
