package adopt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"agentfs/core/adopt/internal/merge"
	"agentfs/core/agents"
	"agentfs/core/internal/staging"
)

// The original is renamed with one of these behind its name.
const (
	originalSuffix = ".before-agentfs"
	movingSuffix   = ".moving-to-agentfs"
)

// AdoptOptions adjust an Adoption.
type AdoptOptions struct {
	Options
	// InPlace leaves a mount in the directory's place, and not a link.
	InPlace bool
	// Delete removes the original file by file, and needs room for only one of them.
	Delete bool
}

// Adoption is a directory that has been checked and can be adopted.
type Adoption struct {
	*AdoptionState
	opts                 AdoptOptions
	dir                  Dir
	mountpoint, storeDir string

	// During Prepare and Run:
	st       openStore
	diverged []string
}

// Prepare checks, without changing anything, that dir can be adopted into the live
// mount on mountpoint, an absolute path without links.
func Prepare(ctx context.Context, dir Dir, mountpoint string, opts AdoptOptions) (*Adoption, error) {
	state, err := findState(dir.Path, opts.MountAt)
	if err != nil {
		return nil, err
	}
	a := &Adoption{AdoptionState: state, opts: opts, dir: dir, mountpoint: mountpoint, storeDir: opts.MountAt(mountpoint).Store}
	if err := a.checkPlace(); err != nil {
		return nil, err
	}
	if err := unix.Access(a.inFiles(""), unix.W_OK); err != nil {
		return nil, fmt.Errorf("cannot write to %s: %w", a.inFiles(""), err)
	}
	if err := Check(dir, opts); err != nil || !a.holdsOriginal() {
		return a, err
	}
	if err := checkIdle(a.path); err != nil {
		return nil, err
	}
	if a.st, err = open(a.storeDir, true); err != nil {
		return nil, err
	}
	defer a.st.Close()
	if len(staging.Abandoned(a.st.Store)) > 0 { // Run removes those, which may be what has filled the disk
		return a, nil
	}
	return a, withListing(a.path, func(all *merge.Listing) error { return a.checkRoom(ctx, all) })
}

func (a *Adoption) inFiles(name string) string { return filepath.Join(a.mountpoint, "files", name) }

func (a *Adoption) leadsIntoMount() bool {
	target := linkTarget(a.path)
	mountpoint, _, ok := splitTarget(target)
	return ok && mountpoint == a.mountpoint && isDir(target)
}

func (a *Adoption) isMountedInPlace() bool { return a.opts.MountAt(a.path).Store == a.storeDir }

// entry returns the directory's entry, with the name of an earlier run if there was one.
func (a *Adoption) entry() agents.RegistryEntry {
	e := chooseEntry(a.st.Store, a.dir, a.path, true)
	if a.Name != "" && a.Name != e.Name && a.belongsTo(a.storeDir) {
		e.Name, e.Renamed = a.Name, false
	}
	e.Followed = false
	return e
}

func (a *Adoption) newJob(ctx context.Context, e agents.RegistryEntry, all *merge.Listing) *merge.Job {
	job := a.st.newJob(e, all, a.st.top(ctx, e.Name))
	job.History.ForgetSource() // the original is about to go, so every byte is compared
	job.Progress = a.opts.Progress
	return job
}

// Run adopts the directory, or goes on where an earlier run stopped. It turns an
// earlier link into a mount if InPlace says so, but never the reverse.
func (a *Adoption) Run(ctx context.Context) (Result, error) {
	unlock, err := a.lock(a.opts.MountAt)
	if err != nil {
		return Result{}, err
	}
	defer unlock()
	if err := a.checkPlace(); err != nil {
		return Result{}, err
	}
	if a.st, err = open(a.storeDir, false); err != nil {
		return Result{}, err
	}
	defer a.st.Close()
	staging.Clear(a.st.Store)
	connected := a.leadsIntoMount() && !a.opts.InPlace || a.isInPlace() && a.isMountedInPlace()
	result := Result{Already: connected && a.Phase != moving}
	if !result.Already {
		if err := probeMount(ctx, a.st.Store, a.mountpoint); err != nil {
			return Result{}, err
		}
	}
	if err := a.advance(ctx); err != nil {
		return Result{}, err
	}
	if err := a.st.importIndex(ctx, a.entry(), false); err != nil {
		a.opts.Warn("the conversations may lack their titles: " + err.Error())
	}
	if a.Aside != "" && exists(a.asidePath()) {
		result.Original = a.asidePath()
	}
	all, _ := merge.Scan(a.st.top(ctx, a.Name)) // agents may be at work in it by now, so the count can fall short
	result.Name, result.InPlace, result.Diverged = a.Name, a.InPlace, a.diverged
	result.Files, result.Bytes = len(all.Files), all.Bytes
	return result, nil
}

func (a *Adoption) advance(ctx context.Context) (err error) {
	switch {
	case exists(a.path):
	case a.Phase == notAdopted:
		err = os.Mkdir(a.path, 0o700)
	case a.Phase == copying: // killed between the rename and the link
		err = a.rename(a.asidePath(), a.path)
	}
	switch {
	case err != nil:
		return err
	case a.holdsOriginal():
		return a.begin(ctx)
	case a.Phase == copying:
		return fmt.Errorf("%s has been replaced by a link that agentfs did not make", a.path)
	case a.leadsIntoMount():
		a.Name = filepath.Base(linkTarget(a.path))
	}
	if a.Name == "" || !isDir(a.inFiles(a.Name)) {
		return fmt.Errorf("%s was adopted as files/%s, which this mount does not have", a.path, a.Name)
	}
	if !a.leadsIntoMount() || a.opts.InPlace {
		repointCodex(a.dir, a.Name, a.opts.Warn) // the mountpoint may have moved
	}
	a.Store, a.Phase = a.storeDir, cmp.Or(a.Phase, adopted)
	if err := a.connect(ctx); err != nil {
		return err
	}
	return a.finish(ctx)
}

// begin copies the directory, renames it aside, and puts the link or the mount in its place.
func (a *Adoption) begin(ctx context.Context) error {
	if err := checkIdle(a.path); err != nil {
		return err
	}
	if a.Phase == adopted {
		a.opts.Warn(a.lostLinkNote())
	}
	err := withListing(a.path, func(all *merge.Listing) error {
		if err := checkContent(all, a.opts.InPlace); err != nil {
			return err
		}
		if err := a.copyIn(ctx, all); err != nil {
			return err
		}
		return a.setAside(all)
	})
	if err != nil {
		return err
	}
	// An interrupt must not leave the agent without a directory.
	uninterrupted := context.WithoutCancel(ctx)
	if err := a.connect(uninterrupted); err != nil { // a plain directory is better than one that is not served
		return errors.Join(err, a.undo(uninterrupted))
	}
	return a.finish(ctx)
}

// copyIn merges the directory into the store: all of it or, if it is to be moved,
// only its subdirectories and the files of which the agent would see another version.
func (a *Adoption) copyIn(ctx context.Context, all *merge.Listing) error {
	e := a.entry()
	*a.AdoptionState = AdoptionState{path: a.path, Store: a.storeDir, Name: e.Name}
	next, suffix := copying, originalSuffix
	if a.opts.Delete {
		next, suffix = moving, movingSuffix
		a.noteDirs(all)
	}
	a.Aside = filepath.Base(freeName(a.path+suffix, exists))
	if err := cmp.Or(saveEntry(e), a.save(next)); err != nil {
		return err
	}
	job := a.newJob(ctx, e, all)
	job.TakeNames = true
	pending := all.Files
	if a.opts.Delete {
		pending = job.Colliding()
	}
	err := a.st.runJob(ctx, e, job, pending)
	a.diverged = job.Tally.Diverged
	return err
}

// setAside renames the original, if it is still as it was listed.
func (a *Adoption) setAside(all *merge.Listing) error {
	if err := cmp.Or(checkIdle(a.path), all.CheckUnchanged()); err != nil {
		return err
	}
	if err := a.rename(a.path, a.asidePath()); err != nil || a.opts.Delete {
		return err
	}
	// Now nothing can open a file by its old path, so this check is final.
	if err := cmp.Or(checkIdle(a.asidePath()), all.CheckUnchanged()); err != nil {
		return errors.Join(err, a.rename(a.asidePath(), a.path))
	}
	a.Phase = adopted
	return nil
}

// finish moves what is left to move, once the link or the mount is in place.
func (a *Adoption) finish(ctx context.Context) error {
	if a.Phase != moving {
		if a.Aside != "" {
			_ = unix.Rmdir(a.asidePath()) // an empty original is not worth keeping
		}
		return nil
	}
	diverged, err := a.emptyAside(ctx, func(all *merge.Listing) *merge.Job { return a.newJob(ctx, a.entry(), all) })
	if err != nil {
		return err
	}
	a.diverged = append(a.diverged, diverged...)
	a.Dirs, a.Aside = nil, ""
	return a.save(adopted)
}
