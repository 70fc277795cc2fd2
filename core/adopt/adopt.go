// Package adopt brings a plain directory into a store's files/, and back out.
//
// Import copies it. An adoption moves it, and leaves a symbolic link or a mount
// in its place, with a Fallback for the time when the mount is down. All three
// go through one merge. Restore undoes an adoption.
//
// Each can be killed at any moment and run again. Nothing is deleted before its
// copy has been read back and synced.
package adopt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"agentfs/core/files"
	"agentfs/core/internal/staging"
	"agentfs/core/store"
)

// Options are common to Prepare, Import and Restore. The first three must be set.
type Options struct {
	// StoreAt returns the store of the agentfs that is mounted on a path, or "".
	StoreAt func(mountpoint string) string
	// Progress is told how many of the directory's bytes are done.
	Progress func(done, total int64)
	// Warn is told of what works differently after the move.
	Warn func(message string)
	// Reload makes a store's daemons serve its Sites as they now are, and clears its
	// dead mounts. Without it, nothing can be adopted in place.
	Reload func(storeDir string) error
	// InPlace has Prepare leave a mount in the directory's place, and not a link.
	InPlace bool
}

func (o Options) findSite(dir Dir) (*site, error) {
	return findSite(dir.Path, func(path string) bool { return o.StoreAt(path) != "" })
}

func (o Options) reload(storeDir string) error {
	if o.Reload == nil {
		return nil
	}
	return o.Reload(storeDir)
}

// Result says what an adoption or Restore has done with a directory.
type Result struct {
	// Name is the directory's name in files/.
	Name string
	// Already says that there was nothing to do.
	Already bool
	// Files and Bytes count what the directory holds.
	Files int
	Bytes int64
	// Original is where an adoption has kept the directory as it was, if anywhere.
	Original string
	// InPlace says that the directory is a mount, and not a link.
	InPlace bool
	// SharedWith is a directory that Restore has left adopted under the same Name, or "".
	SharedWith string
	// Note is what the user should know of the directory's agent, or "".
	Note string

	// These are pointers so that Results can be compared.
	diverged, incomplete *[]string
}

// Diverged returns the second names, in files/, of versions that were kept beside another.
func (r Result) Diverged() []string { return *cmp.Or(r.diverged, new([]string)) }

// Incomplete returns the files that Restore has written without some of their images.
func (r Result) Incomplete() []string { return *cmp.Or(r.incomplete, new([]string)) }

// Adoption is a directory that has been checked and can be adopted.
type Adoption struct {
	*site
	opts              Options
	dir               Dir
	mountpoint, store string
	remove            bool

	// During Run:
	st       *store.Store
	tree     *files.Tree
	diverged []string
}

// Prepare checks, without changing anything, that dir can be adopted into the
// live mount on mountpoint, an absolute path without links. With remove, Run
// deletes the original file by file, and needs room for only one of them.
func Prepare(dir Dir, mountpoint string, remove bool, opts Options) (*Adoption, error) {
	s, err := opts.findSite(dir)
	if err != nil {
		return nil, err
	}
	a := &Adoption{site: s, opts: opts, dir: dir, mountpoint: mountpoint, store: opts.StoreAt(mountpoint), remove: remove}
	if err := a.checkPlace(); err != nil {
		return nil, err
	}
	if err := unix.Access(a.inFiles(""), unix.W_OK); err != nil {
		return nil, fmt.Errorf("cannot write to %s: %w", a.inFiles(""), err)
	}
	if err := Check(dir, opts); err != nil || !s.holdsOriginal() {
		return a, err
	}
	if err := checkIdle(s.path); err != nil {
		return nil, err
	}
	if a.st, a.tree, err = openTree(a.store, true); err != nil {
		return nil, err
	}
	defer a.st.Close()
	if len(staging.Abandoned(a.st)) > 0 { // Run removes those, which may be what has filled the disk
		return a, nil
	}
	return a, a.checkRoom()
}

// Check is the part of Prepare that needs no mount.
func Check(dir Dir, opts Options) error {
	if a, _ := agentNamed(dir.agent); opts.InPlace && a.needsLink != "" {
		return fmt.Errorf("%s cannot be adopted in place: %s", dir.Path, a.needsLink)
	}
	s, err := opts.findSite(dir)
	if err != nil || !s.holdsOriginal() {
		return err
	}
	all, err := survey(s.path, opts.InPlace)
	if err != nil {
		return err
	}
	for _, it := range all.files {
		if slices.Contains(credentials, filepath.Base(it.names[0])) {
			opts.Warn(filepath.Join(s.path, it.names[0]) + " may hold credentials, and will be in the store and its backups: " +
				"give an agent's name to adopt only its transcripts")
		}
	}
	return nil
}

// holdsOriginal reports whether the directory is a plain one, and no fallback.
func (s *site) holdsOriginal() bool { return !s.isInPlace() && isDir(s.path) }

func (s *site) isInPlace() bool {
	site, ok := s.adopted("")
	return ok && site.Kind == InPlace
}

func within(path, dir string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

func (a *Adoption) checkPlace() error {
	state, _ := stateDir()
	others := [][2]string{{"mount", a.mountpoint}, {"store", a.store}, {"state that agentfs keeps in", realPath(state)}}
	sites, _ := Sites(a.store)
	for _, s := range sites {
		if s.Kind != Followed && s.Path != a.path {
			others = append(others, [2]string{"adopted directory", s.Path})
		}
	}
	for _, other := range others {
		if within(a.path, other[1]) || within(other[1], a.path) {
			return fmt.Errorf("%s cannot be adopted: it overlaps the %s %s", a.path, other[0], other[1])
		}
	}
	r := a.record
	midway := r.Phase == copying || r.Phase == moving
	info, err := os.Lstat(a.path)
	switch plain := a.holdsOriginal(); {
	case r.Phase == restored:
		return fmt.Errorf("a restore of %s was interrupted: run `agentfs restore` again first", a.path)
	case r.Phase == moving && !a.remove && !plain:
		return fmt.Errorf("an adopt --delete of %s was interrupted: run it again with --delete", a.path)
	case r.Phase != "" && !plain && !a.belongsTo(a.store) && !a.leadsIntoMount():
		return fmt.Errorf("%s has been adopted into the store %s, and this mount shows %s", a.path, r.Store, a.store)
	case err != nil && r.Phase == "" && !a.dir.optional:
		return err
	case plain && midway && exists(a.aside()):
		return fmt.Errorf("%s was created anew while its original was renamed to %s: merge it into that, remove it, and run this again",
			a.path, a.aside())
	case err == nil && info.Mode().Type() == os.ModeSymlink && r.Phase == "" && !a.leadsIntoMount():
		return fmt.Errorf("%s is a link into another mount", a.path)
	case err == nil && !info.IsDir() && info.Mode().Type() != os.ModeSymlink:
		return fmt.Errorf("%s is not a directory", a.path)
	}
	return nil
}

func (a *Adoption) leadsIntoMount() bool {
	target, _ := os.Readlink(a.path)
	mountpoint, _, ok := splitTarget(target)
	return ok && mountpoint == a.mountpoint && isDir(target)
}

func (a *Adoption) inFiles(name string) string { return filepath.Join(a.mountpoint, "files", name) }

// survey lists a directory, and refuses what would stop its copy halfway or not
// work afterwards.
func survey(dir string, inPlace bool) (*listing, error) {
	if isMountpoint(dir) {
		return nil, unfitError{dir, otherFilesystem}
	}
	src := plainDir(dir)
	all, err := scan(src)
	if err != nil {
		return nil, err
	}
	for _, it := range all.files {
		name := it.names[0]
		if it.Type() == unix.S_IFREG {
			if err := unix.Access(src.path(name), unix.R_OK); err != nil {
				return nil, fmt.Errorf("cannot read %s: %w", src.path(name), err)
			}
		} else if !inPlace && it.leadsOut() {
			if _, err := os.Stat(src.path(name)); err == nil {
				return nil, fmt.Errorf("%s is a relative link out of the directory, and would dangle in the mount: "+
					"make it absolute, or adopt with --in-place", src.path(name))
			}
		}
	}
	return all, nil
}

func (a *Adoption) checkRoom() error {
	all, err := scan(plainDir(a.path))
	if err != nil {
		return err
	}
	missing := a.newMerge(a.entry(), a.path, all).missing(all.files)
	if !a.remove || !sameFilesystem(a.path, a.store) {
		return checkRoom(a.store, missing)
	}
	for i := range missing { // each file makes room for the next
		if err := checkRoom(a.store, missing[i:i+1]); err != nil {
			return err
		}
	}
	return nil
}

// entry returns the directory's entry, with the name of an earlier run if there was one.
func (a *Adoption) entry() entry {
	e := entryFor(a.st, a.dir, a.path, true)
	if r := a.record; r.Name != "" && r.Name != e.Name && a.belongsTo(a.store) {
		e.Name, e.Renamed = r.Name, false
	}
	e.Followed = false
	return e
}

func (a *Adoption) newMerge(e entry, dir string, all *listing) *dirMerge {
	history := e.history(a.st)
	history.forgetSource() // the original is about to go, so every byte is compared
	m := newMerger(a.st, a.tree, e.Name)
	m.compress = true
	return &dirMerge{merger: m, src: plainDir(dir), all: all, history: history, progress: a.opts.Progress}
}

// Run adopts the directory, or goes on where an earlier run stopped. It turns an
// earlier link into a mount if Options.InPlace says so, but never the reverse.
func (a *Adoption) Run() (Result, error) {
	unlock, err := a.lock()
	if err != nil {
		return Result{}, err
	}
	defer unlock()
	if err := a.checkPlace(); err != nil {
		return Result{}, err
	}
	if a.st, a.tree, err = openTree(a.store, false); err != nil {
		return Result{}, err
	}
	defer a.st.Close()
	staging.Clear(a.st)
	already := a.record.Phase != moving && (a.leadsIntoMount() && !a.opts.InPlace || a.isInPlace() && a.opts.StoreAt(a.path) == a.store)
	ctx := context.Background()
	if !already {
		if err := probeMount(ctx, a.st, a.mountpoint); err != nil {
			return Result{}, err
		}
	}
	if err := a.advance(ctx); err != nil {
		return Result{}, err
	}
	r := a.record
	result := Result{Name: r.Name, Already: already, InPlace: r.InPlace}
	if len(a.diverged) > 0 {
		result.diverged = &a.diverged
	}
	if r.Aside != "" && exists(a.aside()) {
		result.Original = a.aside()
	}
	// Agents may be at work in it by now, so the count can fall short.
	all, _ := scan(storedDir{tree: a.tree, root: r.Name})
	result.Files, result.Bytes, result.Note = len(all.files), all.bytes, retentionNote(a.dir, all, time.Now())
	return result, nil
}

func (a *Adoption) advance(ctx context.Context) error {
	r := &a.record
	if !exists(a.path) {
		var err error
		switch r.Phase {
		case "":
			err = os.Mkdir(a.path, 0o700)
		case copying: // killed between the rename and the link
			err = rename(a.aside(), a.path)
		case moving, adopted, restored:
		}
		if err != nil {
			return err
		}
	}
	switch target, _ := os.Readlink(a.path); {
	case a.holdsOriginal():
		return a.begin(ctx)
	case r.Phase == copying:
		return fmt.Errorf("%s has been replaced by a link that agentfs did not make", a.path)
	case a.leadsIntoMount():
		r.Name = filepath.Base(target)
	}
	if r.Name == "" || !isDir(a.inFiles(r.Name)) {
		return fmt.Errorf("%s was adopted as files/%s, which this mount does not have", a.path, r.Name)
	}
	if !a.leadsIntoMount() || a.opts.InPlace {
		repointCodex(a.dir, r.Name, a.opts.Warn) // the mountpoint may have moved
	}
	r.Store, r.Phase = a.store, cmp.Or(r.Phase, adopted)
	return a.finish(ctx, false)
}

// begin copies the directory, unless it is to be moved, and renames it aside.
func (a *Adoption) begin(ctx context.Context) error {
	if err := checkIdle(a.path); err != nil {
		return err
	}
	all, err := survey(a.path, a.opts.InPlace)
	if err != nil {
		return err
	}
	r, e := &a.record, a.entry()
	if r.Phase == adopted {
		a.opts.Warn(a.lostLinkNote())
	}
	*r = record{Store: a.store, Name: e.Name}
	next, suffix := copying, ".before-agentfs"
	if a.remove {
		next, suffix, r.Dirs = moving, ".moving-to-agentfs", all.dirAttributes()
	}
	r.Aside = freeName(filepath.Dir(a.path), filepath.Base(a.path)+suffix)
	if err := cmp.Or(e.save(), a.save(next)); err != nil {
		return err
	}
	if err := a.copyIn(ctx, e, all); err != nil {
		return err
	}
	if err := cmp.Or(checkIdle(a.path), all.unchanged(plainDir(a.path))); err != nil {
		return err
	}
	if err := rename(a.path, a.aside()); err != nil {
		return err
	}
	if !a.remove {
		// Now nothing can open a file by its old path, so this check is the last word.
		if err := cmp.Or(checkIdle(a.aside()), all.unchanged(plainDir(a.aside()))); err != nil {
			return errors.Join(err, rename(a.aside(), a.path))
		}
		r.Phase = adopted
	}
	return a.finish(ctx, true)
}

// copyIn merges the directory into the store: all of it or, if it is to be moved,
// only its subdirectories.
func (a *Adoption) copyIn(ctx context.Context, e entry, all *listing) error {
	d := a.newMerge(e, a.path, all)
	defer d.close()
	d.takeNames = true
	if _, err := d.mark(ctx, false); err != nil {
		return err
	}
	pending := all.files
	if a.remove {
		pending = nil
	}
	err := errors.Join(d.run(ctx, pending), d.commit(ctx, e))
	a.diverged = d.tally.Diverged
	return err
}

// finish puts the link or the mount in place, and moves what is left to move.
// fresh says that the original has only just been renamed aside.
func (a *Adoption) finish(ctx context.Context, fresh bool) error {
	r := &a.record
	if err := a.connect(ctx); err != nil {
		if fresh { // a plain directory is better than one that is not served
			err = errors.Join(err, a.undo())
		}
		return err
	}
	if r.Phase != moving {
		if r.Aside != "" {
			_ = unix.Rmdir(a.aside()) // an empty original is not worth keeping
		}
		return nil
	}
	if err := a.moveIn(ctx); err != nil {
		return err
	}
	r.Dirs, r.Aside = nil, ""
	return a.save(adopted)
}
