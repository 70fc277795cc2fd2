package adopt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"agentfs/core/adopt/internal/merge"
	"agentfs/core/internal/staging"
	"agentfs/core/store"
	"agentfs/core/trash"
)

// restoration is the copy of one directory out of its store.
type restoration struct {
	*AdoptionState
	dir  Dir
	opts Options
	// target is where the directory's link leads, or "".
	target   string
	storeDir string
	// copied is what copyOut has done. On a disk that ignores case, it may have given conflict names.
	copied merge.Tally
}

// Restore puts plain files in the place of dir's link or mount. It reads the store
// directly, so it needs no mount. It changes the store only to merge what was
// written while the mount was down, and to remove unfinished copies.
// If images are missing, it finishes, lists their files in the result, and fails.
//
// The store is storeDir or, if that is empty, the first of: the one mounted
// where the directory leads, the one that it was adopted into, and the default.
func Restore(ctx context.Context, dir Dir, storeDir string, opts Options) (Result, error) {
	state, err := findState(dir.Path, opts.MountAt)
	if err != nil {
		return Result{}, err
	}
	unlock, err := state.lock(opts.MountAt)
	if err != nil {
		return Result{}, err
	}
	defer unlock()
	r := &restoration{AdoptionState: state, dir: dir, opts: opts, target: linkTarget(state.path)}
	mounted := r.path
	if mountpoint, _, ok := splitTarget(r.target); ok {
		mounted = mountpoint
	}
	usual, _ := store.DefaultDir() // a user without a home has none
	r.storeDir = store.RealPath(cmp.Or(storeDir, opts.MountAt(mounted).Store, r.Store, usual))
	defer clearStaging(r.storeDir)

	switch {
	case r.target != "", r.isInPlace(), r.InPlace && exists(r.copyPath()):
		err = r.copyBack(ctx)
	case r.Phase == restored && (exists(r.copyPath()) || isDir(r.path)):
	case isDir(r.path) && r.Phase == moving && exists(r.asidePath()):
		err = r.save(restored) // created anew while the original was aside: finish merges them
	case isDir(r.path), r.Phase == notAdopted && dir.optional && !exists(r.path):
		return Result{Already: true}, r.keepPlainDirectory()
	case exists(r.path) || r.Phase == notAdopted:
		return Result{}, fmt.Errorf("%s is not an adopted directory", r.path)
	case r.Phase == copying: // adopt was killed before it placed the link
		return Result{Already: true}, r.rename(r.asidePath(), r.path)
	default: // the link is gone, and may have been in use
		err = r.copyBack(ctx)
	}
	if err != nil {
		return Result{}, err
	}
	return r.finish(ctx)
}

// keepPlainDirectory ends an adoption whose link is lost, or that had only begun to copy.
func (r *restoration) keepPlainDirectory() error {
	if r.isLost() {
		r.opts.Warn(r.lostLinkNote())
	}
	if r.isLost() || r.Phase == copying && !exists(r.asidePath()) {
		return r.remove()
	}
	return nil
}

// clearStaging opens the store for writing only if there is something to remove.
func clearStaging(storeDir string) {
	st, err := store.Open(storeDir, store.Options{ReadOnly: true})
	if err != nil {
		return
	}
	defer st.Close()
	if len(staging.Abandoned(st)) == 0 {
		return
	}
	if writable, err := store.Open(storeDir, store.Options{}); err == nil {
		defer writable.Close()
		staging.Clear(writable)
	}
}

// copyPath is where the plain copy is built.
func (r *restoration) copyPath() string { return r.path + ".restoring-from-agentfs" }

// copyBack makes the plain copy, and clears the directory's place for it.
func (r *restoration) copyBack(ctx context.Context) error {
	if r.target != "" {
		mountpoint, name, ok := splitTarget(r.target)
		if !ok {
			return fmt.Errorf("%s is a link to %s, which is not in a mount's files/", r.path, r.target)
		}
		r.Name, r.Mountpoint, r.InPlace = name, mountpoint, false
	}
	source := Source{Path: r.path, Name: r.Name, Kind: Linked, Mountpoint: r.Mountpoint}
	if r.InPlace {
		source.Kind = InPlace
	}
	st, err := open(r.storeDir, true)
	if err != nil {
		return fmt.Errorf("%w\nIf the store is elsewhere, name it with --store", err)
	}
	defer st.Close()
	stored := st.top(ctx, r.Name)
	if _, err := stored.Stat("."); errors.Is(err, fs.ErrNotExist) || r.Name == "" {
		return fmt.Errorf("the store %s has no files/%s\nIf another store has, name it with --store", r.storeDir, r.Name)
	}
	if r.Phase == restored { // an interrupted restore starts again, since agents may have written since
		if err := r.reconnect(); err != nil {
			return err
		}
	}
	_ = r.opts.Reload(r.storeDir) // a dead mount would hide what is waiting
	idle := func() error { return checkUnused(source.FallbackDir(), st.Store.State().Path("files/"+r.Name)) }
	if err := idle(); err != nil {
		return err
	}
	if err := r.opts.mergeUncovered(ctx, r.storeDir, source, false); err != nil {
		return err
	}
	all, err := merge.Scan(stored)
	if err != nil {
		return err
	}
	if err := r.copyOut(ctx, all); err != nil {
		return err
	}
	// Once the link or the mount is gone, nothing can open a file by its old path.
	if err := r.disconnect(ctx, source); err != nil {
		return errors.Join(err, r.reconnect())
	}
	if err := cmp.Or(idle(), all.CheckUnchanged()); err != nil {
		return errors.Join(err, r.reconnect())
	}
	r.remember(all)
	return nil
}

// copyOut builds the plain copy, in the place of any earlier attempt.
func (r *restoration) copyOut(ctx context.Context, all *merge.Listing) error {
	_ = filepath.WalkDir(r.copyPath(), func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() {
			_ = os.Chmod(path, 0o700) // RemoveAll reports what this leaves in its way
		}
		return nil
	})
	if err := cmp.Or(os.RemoveAll(r.copyPath()), os.Mkdir(r.copyPath(), 0o700)); err != nil {
		return err
	}
	to, err := merge.OpenPlain(r.copyPath())
	if err != nil {
		return err
	}
	defer to.Close()
	job := merge.NewJob(all, to)
	job.Progress = r.opts.Progress
	err = job.Run(ctx, all.Files)
	r.copied = job.Tally
	if errors.Is(err, syscall.EIO) { // the error of a damaged file says how to repair it
		return fmt.Errorf("%w\n%s stays adopted. The other files are in %s", err, r.path, r.copyPath())
	}
	return err
}

func (r *restoration) disconnect(ctx context.Context, source Source) error {
	if err := r.save(restored); err != nil {
		return err
	}
	if r.target != "" {
		if err := os.Remove(r.path); err != nil {
			return err
		}
	}
	err := r.opts.Reload(r.storeDir)
	if r.InPlace && r.opts.MountAt(r.path).Store != "" {
		return fmt.Errorf("cannot unmount %s: %w", r.path, cmp.Or(err, errors.New("it is still served")))
	}
	if err := r.opts.mergeUncovered(ctx, r.storeDir, source, true); err != nil {
		return err
	}
	if r.InPlace && exists(r.path) && os.Remove(r.path) != nil {
		return merge.ChangedError(r.path)
	}
	return nil
}

// reconnect undoes disconnect.
func (r *restoration) reconnect() (err error) {
	if r.InPlace {
		err = os.MkdirAll(r.path, 0o700)
	} else if r.target != "" && !exists(r.path) {
		err = os.Symlink(r.target, r.path)
	}
	phase := adopted
	if r.Dirs != nil {
		phase = moving
	}
	err = errors.Join(err, r.save(phase))
	_ = r.opts.Reload(r.storeDir) // status tells if it is not served
	return err
}

// remember lets a later import or adoption join the store's copy, and tell what the
// agent has rewritten since. Without that, both versions are kept.
func (r *restoration) remember(all *merge.Listing) {
	history := merge.History{Files: map[string]merge.Merged{}}
	for _, it := range all.Files {
		if slices.Contains(r.copied.Incomplete, it.Name()) { // such a copy must never replace the stored file
			continue
		}
		for _, name := range it.Names {
			history.Files[name] = merge.Merged{Own: merge.StoredStampOf(it.Info)}
		}
	}
	e := r.dir.entryAt(r.storeDir, r.path)
	e.Name = r.Name
	if saveEntry(savedOr(e)) == nil {
		_ = saveGob(e, historySuffix, history)
	}
}

// checkUnused is checkIdle for a directory in a mount and for its stored form,
// which the daemon of any mount has open while a file is.
func checkUnused(mounted, stored string) error {
	err := checkIdle(mounted)
	if err != nil {
		return err
	}
	// A daemon hears of a close a little after it has happened.
	for range 20 {
		if err = checkIdle(store.RealPath(stored)); err == nil {
			break
		}
		time.Sleep(50 * time.Millisecond)
	}
	return err
}

// finish gives the plain copy the directory's name, and ends the adoption.
func (r *restoration) finish(ctx context.Context) (Result, error) {
	repointCodex(r.dir, r.Name, r.opts.Warn)
	if exists(r.copyPath()) {
		if err := r.rename(r.copyPath(), r.path); err != nil {
			return Result{}, fmt.Errorf("%w\nThe restored files are in %s", err, r.copyPath())
		}
	}
	plain, err := merge.OpenPlain(r.path)
	if err != nil {
		return Result{}, err
	}
	defer plain.Close()
	result := Result{Name: r.Name}
	if kept := trash.KeptPath("files/" + r.Name); exists(filepath.Join(r.storeDir, ".agentfs", kept)) {
		result.Kept = kept
	}
	for _, path := range r.copied.Diverged {
		result.Diverged = append(result.Diverged, r.path+strings.TrimPrefix(path, r.copyPath()))
	}
	if r.Dirs != nil { // an adopt --delete had not finished
		diverged, err := r.emptyAside(ctx, func(all *merge.Listing) *merge.Job { return merge.NewJob(all, plain) })
		if err != nil {
			return Result{}, err
		}
		result.Diverged = append(result.Diverged, diverged...)
	}
	if err := r.remove(); err != nil {
		return Result{}, err
	}
	all, _ := merge.Scan(plain) // agents may be at work in it by now, so the count can fall short
	result.Files, result.Bytes = len(all.Files), all.Bytes
	others, _ := Sources(r.storeDir)
	for _, other := range others {
		if other.Name == r.Name && other.Kind != Followed {
			result.SharedWith = other.Path
		}
	}
	for _, name := range r.copied.Incomplete {
		result.Incomplete = append(result.Incomplete, plain.Path(name))
		err = errors.Join(err, store.Errorf(syscall.EIO, "%s has a reference in the place of an image whose blob is missing or damaged", plain.Path(name)))
	}
	return result, err
}
