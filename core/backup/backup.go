// Package backup makes and updates a second store while others write to the first.
//
// It copies stored files as they are, each under a temporary name first and after
// its blobs, so the backup is a sound store at every moment. A backup never gets
// worse: what a run replaces or removes goes to the backup's own trash, a damaged
// transcript replaces nothing, and a store that has lost most of its conversations
// is refused.
//
// It may import repo and all below it.
package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"agentfs/core/files"
	"agentfs/core/repo"
	"agentfs/core/store"
)

// Options adjust Run.
type Options struct {
	// Force overrides ErrInUse and ErrLoss, and accepts changes that may be damage or edits.
	Force bool
	// Progress, if set, is told how many bytes of how many are done.
	Progress func(done, total int64)
}

// Report is the result of Run.
type Report struct {
	// Copied counts files and links, and Blobs the blobs. Bytes is the size of both.
	Copied, Blobs int
	Bytes         int64
	Unchanged     int
	// Trashed counts the files and old versions that the original no longer has.
	Trashed int
	// Problems name the files that are damaged or could not be copied.
	Problems []error
}

// maxPasses bounds how often a run lists the original.
const maxPasses = 5

type run struct {
	Options
	ctx      context.Context
	from, to *repo.Repo
	// fromFiles and toFiles are the two stores' files/.
	fromFiles, toFiles *files.Tree
	manifest           manifest
	// old is what the backup had at the start, by stored path.
	old map[string]file
	// places has each session's file in the backup. It stays the same for the whole
	// run, however the original moves.
	places      places
	trashedAt   map[string]time.Time // when each path last went to the original's trash
	inodes      map[uint64]bool      // of the original's files
	firstNames  map[uint64]string    // of each inode with several
	dirtyDirs   map[string]bool      // those with names that are not on the disk yet
	report      Report
	done, total int64
}

// Run makes or updates the backup of from in dir.
func Run(ctx context.Context, from *repo.Repo, dir string, opts Options) (Report, error) {
	if err := from.CheckLinks(); err != nil {
		return Report{}, err
	}
	r := &run{Options: opts, ctx: ctx, from: from, places: places{}, firstNames: map[uint64]string{}, dirtyDirs: map[string]bool{}}
	release, err := r.open(dir)
	if err != nil {
		return Report{}, err
	}
	defer release()
	err = r.update()
	// Also after a failure, so that the next run goes on from here.
	return r.report, errors.Join(err, r.saveManifest())
}

func (r *run) update() error {
	if err := r.followMoves(); err != nil {
		return err
	}
	old, err := list(r.to, places{})
	if err != nil {
		return err
	}
	r.old = map[string]file{}
	for _, f := range old {
		r.old[f.StoredPath] = f
	}
	files, err := list(r.from, r.places)
	if err != nil {
		return err
	}
	if err := r.checkLoss(old, files); err != nil {
		return err
	}
	if err := r.copyBlobs(); err != nil {
		return err
	}
	// A rename can take a file past one listing, or from its name before it is copied.
	seen := map[string]bool{}
	for pass := 1; pass <= maxPasses; pass++ {
		vanished, err := r.copyUnseen(files, seen)
		if err != nil {
			return err
		}
		if pass > 1 && !vanished {
			return errors.Join(r.trashMissing(old, seen), r.copyDirAttrs(files))
		}
		if files, err = list(r.from, r.places); err != nil {
			return err
		}
	}
	return nil // nothing counts as removed until the next run
}

func (r *run) copyBlobs() error {
	blobs, err := r.from.ListBlobs()
	if err != nil {
		return err
	}
	for _, blob := range blobs {
		r.total += blob.Stamp.Size
	}
	for _, blob := range blobs {
		r.advance(blob.Stamp.Size)
		if err := r.note(blob.Path, r.copyBlob(blob.Path)); err != nil {
			return err
		}
	}
	return nil
}

// copyUnseen updates the files that are not in seen, adds them to it, and reports
// whether any had lost its name by then.
func (r *run) copyUnseen(files []file, seen map[string]bool) (vanished bool, _ error) {
	files = slices.DeleteFunc(slices.Clone(files), func(f file) bool { return seen[f.StoredPath] })
	for _, f := range files {
		r.total += f.Stamp.Size
	}
	for _, f := range files {
		err := r.copy(f)
		seen[f.StoredPath] = !isGone(err)
		vanished = vanished || isGone(err)
		r.advance(f.Stamp.Size)
		if err := r.note(f.Path, err); err != nil {
			return vanished, err
		}
	}
	return vanished, nil
}

func (r *run) advance(bytes int64) {
	r.done += bytes
	if r.Progress != nil {
		r.Progress(r.done, r.total)
	}
}

// note records a file's error. Only a full disk or an interruption ends the run.
func (r *run) note(name string, err error) error {
	err = errors.Join(err, r.ctx.Err())
	if isFull(err) || r.ctx.Err() != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if err != nil && !isGone(err) {
		r.report.Problems = append(r.report.Problems, fmt.Errorf("%s: %w", name, err))
	}
	return nil
}

func isGone(err error) bool { return errors.Is(err, fs.ErrNotExist) }

func isFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// followMoves moves the backup's sessions to the projects that the original has them in.
func (r *run) followMoves() error {
	now, err := r.from.Sessions.List()
	if err != nil {
		return err
	}
	before, err := r.to.Sessions.List()
	if err != nil {
		return err
	}
	dir := r.to.Store.Sessions()
	missing, wanted := map[string]string{}, map[string]bool{} // missing is by base name
	for _, e := range now {
		place := r.places.of(e.Session)
		wanted[place] = true
		if _, err := dir.Stamp(place); isGone(err) {
			missing[path.Base(place)] = place
		}
	}
	for _, e := range before {
		from, to := e.File(), missing[path.Base(e.File())]
		if to == "" || wanted[from] {
			continue
		}
		delete(missing, path.Base(to))
		if err := dir.MkdirAll(path.Dir(to)); err != nil {
			return err
		}
		// If this is cut short after the directory, the next run moves the file.
		if err := dir.RenameNew(artifactDir(from), artifactDir(to)); err != nil && !isGone(err) {
			return err
		}
		if err := dir.RenameNew(from, to); err != nil {
			return err
		}
	}
	return nil
}

func artifactDir(sessionFile string) string { return strings.TrimSuffix(sessionFile, ".jsonl") }

// trashMissing moves what the original no longer has to the backup's trash, as one batch.
func (r *run) trashMissing(old []file, seen map[string]bool) error {
	var paths, dirs []string
	removedSession := ""
	for _, f := range old {
		// A file in a directory that could not be listed has not been removed.
		_, err := r.from.Store.Stamp(f.StoredPath)
		if seen[f.StoredPath] || !isGone(err) && !errors.Is(err, syscall.ENOTDIR) || store.Within(f.StoredPath, originsDir) {
			continue
		}
		delete(r.manifest.Files, f.StoredPath)
		delete(r.manifest.Trashed, f.StoredPath)
		if _, err := r.to.Store.Stamp(f.StoredPath); err != nil { // it has made way for another type of file
			continue
		}
		if f.isDir() {
			dirs = append(dirs, f.StoredPath)
			continue
		}
		r.report.Trashed++
		if f.isSession() {
			removedSession = path.Dir(f.Path)
		} else if strings.HasPrefix(f.Path, removedSession+"/") { // it goes with its session
			continue
		}
		paths = append(paths, f.Path)
	}
	err := r.to.Trash.Remove(r.ctx, paths...)
	for _, dir := range slices.Backward(dirs) {
		_ = r.to.Store.Root().Remove(dir) // it stays if a file in it has
	}
	return r.note(r.to.Store.Path(), err)
}

// copyDirAttrs leaves the owner's permissions on, or the next run could not write there.
func (r *run) copyDirAttrs(files []file) error {
	root := r.to.Store.Root()
	for _, f := range files {
		has, err := root.Stamp(f.StoredPath)
		if err != nil || !f.isDir() || has.Mode == f.Stamp.Mode|0o700 && has.Modified == f.Stamp.Modified {
			continue
		}
		err = root.At(f.StoredPath, func(l *store.Location) error {
			return errors.Join(l.Chmod(f.Stamp.Mode&0o7777|0o700), l.SetTimes(time.Now(), time.Unix(0, f.Stamp.Modified)))
		})
		if err := r.note(f.Path, err); err != nil {
			return err
		}
	}
	return nil
}
