package adopt

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// Tally counts what a merge did with a source's files.
type Tally struct {
	// Updated files had grown or been rewritten.
	Added, Updated, Unchanged int
	// Copied is in bytes.
	Copied int64
	// Diverged are the second names, in files/, of versions that were kept beside another.
	Diverged []string
}

// dirMerge merges a listed directory.
type dirMerge struct {
	*merger
	src      plainDir
	all      *listing
	history  *mergeHistory
	progress func(done, total int64)
	// live says that the source is in use: its files may change or go.
	live bool
	// done, if set, is called for each file once it is in the store and on the disk.
	done func(*item) error

	mu           sync.Mutex // guards the rest, and history.Files
	tally        Tally
	copied       []fileRange
	bytes, total int64 // of the progress
	failures     []error
}

// pending returns the files that have changed since they were last merged.
func (d *dirMerge) pending() []*item {
	return slices.DeleteFunc(slices.Clone(d.all.files), func(it *item) bool {
		return !slices.ContainsFunc(it.names, func(name string) bool { return d.history.Files[name].Source != stampOf(it.Info) })
	})
}

// run merges the given files. One that fails does not stop the others, unless the disk is full.
func (d *dirMerge) run(ctx context.Context, pending []*item) error {
	d.tally.Unchanged = len(d.all.files) - len(pending)
	for _, dir := range d.all.dirs {
		if !d.history.Dirs[dir.names[0]] {
			if _, err := d.dir(dir.names[0]); err != nil {
				return err
			}
		}
	}
	for _, it := range pending {
		d.total += it.contentSize()
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4) // so that some copy while others wait for the disk
	if d.done != nil {
		group.SetLimit(1) // there may be room for only one
	}
	for _, it := range pending {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			err := d.item(ctx, it)
			if err == nil || errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) || ctx.Err() != nil {
				return err
			}
			d.mu.Lock()
			defer d.mu.Unlock()
			d.failures = append(d.failures, err)
			return nil
		})
	}
	err := errors.Join(group.Wait(), errors.Join(d.failures...))
	slices.Sort(d.tally.Diverged)
	return errors.Join(err, d.finishDirs())
}

func (d *dirMerge) finishDirs() error {
	if d.dryRun {
		return nil
	}
	d.history.Dirs = map[string]bool{}
	for _, dir := range slices.Backward(d.all.dirs) {
		name := dir.names[0]
		if d.history.Dirs[name] = true; d.altered[name] || !d.live {
			if err := d.setAttributes(d.dirs[name], dir.attributes()); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

func (d *dirMerge) item(ctx context.Context, it *item) error {
	var reported int64
	report := func(done int64) {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.bytes, reported = d.bytes+done-reported, done
		d.progress(d.bytes, d.total)
	}
	defer report(it.contentSize())
	err := d.names(ctx, it, report)
	for try := 0; d.live && errors.Is(err, errChanged) && try < 3; try++ {
		time.Sleep(20 * time.Millisecond)
		if it, err = restat(d.src, it); err == nil {
			err = d.names(ctx, it, func(int64) {})
		}
	}
	switch {
	case errors.Is(err, fs.ErrNotExist) && d.live && !exists(d.src.path(it.names[0])):
		return nil
	case errors.Is(err, errChanged):
		return changedError(d.src.path(it.names[0]))
	case err != nil:
		return fmt.Errorf("cannot copy %s: %w", d.src.path(it.names[0]), err)
	case d.done == nil:
		return nil
	}
	if err := d.sync(); err != nil {
		return err
	}
	return d.done(it)
}

// names merges one file under each of its names.
func (d *dirMerge) names(ctx context.Context, it *item, progress func(int64)) error {
	stamp := settledStampOf(it.Info)
	in := incoming{item: it, progress: progress}
	if it.Type() == unix.S_IFREG {
		f, err := d.src.open(it.names[0])
		if err != nil {
			return err
		}
		defer f.Close()
		in.content = f
	}
	for i, name := range it.names {
		d.mu.Lock()
		last := d.history.Files[name]
		d.mu.Unlock()
		r := mergeResult{merged: last}
		if in.name = name; !d.removedFromStore(in, last) {
			var err error
			if r, err = d.file(ctx, in, last); err != nil {
				return err
			}
			if r.Own.Size == it.Size && r.Own.Modified != 0 {
				in.twin = r.path
			}
		}
		r.Source = stamp
		d.record(in, r, i == 0)
	}
	return nil
}

// removedFromStore reports whether the user has removed the copy of a file whose
// content is as it was, though its ctime says to look again.
func (d *dirMerge) removedFromStore(in incoming, last merged) bool {
	if last.Source.Size != in.Size || last.Source.Modified != in.Mtime.UnixNano() || last.Source == (sourceStamp{}) {
		return false
	}
	_, err := d.tree.Stat(secondName(d.top+"/"+in.name, last.Copy))
	return errors.Is(err, fs.ErrNotExist)
}

func (d *dirMerge) record(in incoming, r mergeResult, count bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.history.Files[in.name] = r.merged
	if r.other != "" {
		d.tally.Diverged = append(d.tally.Diverged, r.other)
	}
	switch {
	case !count:
		return
	case r.outcome == unchanged:
		d.tally.Unchanged++
		return
	case r.outcome == added:
		d.tally.Added++
	default:
		d.tally.Updated++
	}
	if in.Type() == unix.S_IFREG {
		d.tally.Copied += in.Size - r.from
		d.copied = append(d.copied, fileRange{d.src, in.name, r.from, in.Size})
	}
}

// commit puts the merge on the disk, and only then remembers it.
func (d *dirMerge) commit(ctx context.Context, e entry) (err error) {
	if err := d.sync(); err != nil {
		return err
	}
	if d.history.Origin, err = d.mark(context.WithoutCancel(ctx), d.tally.Added+d.tally.Updated > 0); err != nil {
		return err
	}
	return saveState(e.key()+historySuffix, d.history)
}
