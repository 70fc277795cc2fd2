package adopt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// connect makes the directory's path lead to files/NAME of the mount.
func (a *Adoption) connect(ctx context.Context) error {
	r := &a.record
	before, wasAdopted := a.adopted(a.dir.agent)
	origin, err := newMerger(a.st, a.tree, r.Name).mark(ctx, false)
	if err != nil {
		return err
	}
	if wasAdopted && before.Kind == Linked { // its fallback may be under a mountpoint that is no longer used
		if err := mergeUncovered(a.store, before, true, a.opts); err != nil {
			return err
		}
	}
	r.Origin, r.Mountpoint, r.InPlace = origin.ID, a.mountpoint, a.opts.InPlace || a.isInPlace()
	if err := cmp.Or(a.entry().save(), a.save(r.Phase)); err != nil {
		return err
	}
	if !r.InPlace {
		return a.link()
	}
	err = a.mountInPlace()
	if err != nil && wasAdopted && before.Kind == Linked {
		return errors.Join(err, a.vacate(), a.link())
	}
	return err
}

func (a *Adoption) link() error {
	target := a.inFiles(a.record.Name)
	if now, _ := os.Readlink(a.path); now != target {
		if now != "" { // the store has another mountpoint now
			_ = os.Remove(a.path)
		}
		if err := os.Symlink(target, a.path); err != nil {
			return fmt.Errorf("%w\nThe original is in %s", err, a.aside())
		}
	}
	if err := a.opts.reload(a.store); err != nil {
		a.opts.Warn(fmt.Sprintf("writes to %s may fail while the mount is down: %v", a.path, err))
	}
	return syncPath(filepath.Dir(a.path))
}

func (a *Adoption) mountInPlace() error {
	if _, err := os.Readlink(a.path); err == nil {
		if err := os.Remove(a.path); err != nil {
			return err
		}
	}
	// What an agent writes from here on is merged as if the mount had been down.
	if err := os.Mkdir(a.path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := syncPath(filepath.Dir(a.path)); err != nil {
		return err
	}
	// An error may be about another directory.
	if err := a.opts.reload(a.store); a.opts.StoreAt(a.path) != a.store {
		return fmt.Errorf("cannot mount on %s: %w", a.path, cmp.Or(err, errNotListed))
	}
	return nil
}

var errNotListed = errors.New("the daemon does not know of it, as when it runs with another HOME or XDG_STATE_HOME")

// vacate takes away a directory that could not be mounted on.
func (a *Adoption) vacate() error {
	if !a.record.InPlace {
		return nil
	}
	if err := mergeUncovered(a.store, Site{Path: a.path, Name: a.record.Name, Kind: InPlace}, true, a.opts); err != nil {
		return err
	}
	if err := os.Remove(a.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	a.record.InPlace = false
	return a.save(a.record.Phase)
}

// undo puts the original back. Its copy stays in the store, as after an import.
func (a *Adoption) undo() error {
	if err := a.vacate(); err != nil {
		return err
	}
	if err := rename(a.aside(), a.path); err != nil {
		return err
	}
	return os.Remove(a.recordPath())
}
