package adopt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

var errNotListed = errors.New("the daemon does not know of it, as when it runs with another HOME or XDG_STATE_HOME")

// connect makes the directory's path lead to files/NAME of the mount.
func (a *Adoption) connect(ctx context.Context) error {
	before, wasConnected := a.source("")
	wasLinked := wasConnected && before.Kind == Linked
	origin, err := a.st.markOrigin(ctx, a.Name, false)
	if err != nil {
		return err
	}
	if wasLinked { // its fallback may be under a mountpoint that is no longer used
		if err := a.opts.mergeUncovered(ctx, a.storeDir, before, true); err != nil {
			return err
		}
	}
	a.Origin, a.Mountpoint, a.InPlace = origin.ID, a.mountpoint, a.opts.InPlace || a.isInPlace()
	if err := a.save(a.Phase); err != nil {
		return err
	}
	if !a.InPlace {
		return a.link()
	}
	err = a.mountInPlace()
	if err != nil && wasLinked {
		return errors.Join(err, a.removeFallback(ctx), a.link())
	}
	return err
}

func (a *Adoption) register(kind Kind) error {
	return register(a.storeDir, Source{Path: a.path, Name: a.Name, Agent: a.entry().Agent, Kind: kind, Mountpoint: a.mountpoint}, a.Origin)
}

func (a *Adoption) link() error {
	if err := a.register(Linked); err != nil {
		return err
	}
	if now, target := linkTarget(a.path), a.inFiles(a.Name); now != target {
		if now != "" { // the store has another mountpoint now
			_ = os.Remove(a.path)
		}
		if err := os.Symlink(target, a.path); err != nil {
			return fmt.Errorf("%w\nThe original is in %s", err, a.asidePath())
		}
	}
	if err := a.opts.Reload(a.storeDir); err != nil {
		a.opts.Warn(fmt.Sprintf("writes to %s may fail while the mount is down: %v", a.path, err))
	}
	return a.syncParent()
}

func (a *Adoption) mountInPlace() error {
	if err := a.register(InPlace); err != nil {
		return err
	}
	if linkTarget(a.path) != "" {
		if err := os.Remove(a.path); err != nil {
			return err
		}
	}
	// What an agent writes from here on is merged as if the mount had been down.
	if err := os.Mkdir(a.path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := a.syncParent(); err != nil {
		return err
	}
	err := a.opts.Reload(a.storeDir) // an error may be about another directory
	if !a.isMountedInPlace() {
		return fmt.Errorf("cannot mount on %s: %w", a.path, cmp.Or(err, errNotListed))
	}
	return nil
}

// removeFallback takes away a directory that could not be mounted on.
func (a *Adoption) removeFallback(ctx context.Context) error {
	if !a.InPlace {
		return nil
	}
	if err := a.opts.mergeUncovered(ctx, a.storeDir, Source{Path: a.path, Name: a.Name, Kind: InPlace}, true); err != nil {
		return err
	}
	if err := os.Remove(a.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	a.InPlace = false
	return a.save(a.Phase)
}

// undo puts the original back. Its copy stays in the store, as after an import.
func (a *Adoption) undo(ctx context.Context) error {
	if err := a.removeFallback(ctx); err != nil {
		return err
	}
	if err := a.rename(a.asidePath(), a.path); err != nil {
		return err
	}
	return a.remove()
}
