package merge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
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
	// Diverged are the paths, such as files/a/b.conflict-1.md, of versions that were kept beside another.
	Diverged []string
	// Emptied are the source's files that are empty or all NULs, so that their stored versions were kept.
	Emptied []string
	// Incomplete are the source's files that were copied without some of their images.
	Incomplete []string
}

// Job merges a listed directory.
type Job struct {
	*Merger
	From    *Listing
	History *History
	// Progress, if set, is told how many bytes are done.
	Progress func(done, total int64)
	// Live says that the source is in use: its files may change or go.
	Live bool
	// Done, if set, is called for each file once it is in the target and on the disk.
	Done func(*Item) error
	// Identity, if set, returns the part of a name that tells a file from all others, also
	// after a move and a rewrite. Otherwise a moved file is known by its base name and content.
	Identity func(name string) string
	// LossyRepairs identifies, by the Path of a stored file, the last repair that lost lines of it.
	LossyRepairs map[string]string

	mu sync.Mutex // guards the rest, and History.Files
	// Tally and Copied are the results of Run.
	Tally        Tally
	Copied       []Range
	bytes, total int64 // of the progress
}

// NewJob returns a job with an empty History.
func NewJob(from *Listing, target Tree) *Job {
	return &Job{Merger: Into(target), From: from, History: &History{Files: map[string]Merged{}}}
}

// Pending returns the files that have changed, or whose copies have lost lines, since they were last merged.
func (j *Job) Pending() (pending []*Item) {
	for _, it := range j.From.Files {
		changed := func(name string) bool {
			last := j.History.Files[name]
			return !last.IsCurrent(it.Info) || j.lastRepair(name, last) != last.Repair
		}
		if slices.ContainsFunc(it.Names, changed) {
			pending = append(pending, it)
		}
	}
	return pending
}

func (j *Job) lastRepair(name string, last Merged) string {
	return cmp.Or(j.LossyRepairs[j.target.Path(conflictName(name, last.Copy))], last.Repair)
}

// NewDirs returns the directories that the last merge did not see.
func (j *Job) NewDirs() []*Item {
	return slices.DeleteFunc(slices.Clone(j.From.Dirs), func(it *Item) bool { return j.History.Dirs[it.Name()] })
}

// Colliding returns the files whose names the target has already.
func (j *Job) Colliding() []*Item {
	return slices.DeleteFunc(slices.Clone(j.From.Files), func(it *Item) bool { return isAbsent(j.target, it.Name()) })
}

// IsDiskFull reports whether err means that there is no room.
func IsDiskFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

// Run merges the new directories and the given files, and syncs them. A file that
// fails does not stop the others, unless the disk is full.
func (j *Job) Run(ctx context.Context, pending []*Item) error {
	j.Tally.Unchanged = len(j.From.Files) - len(pending)
	for _, dir := range j.NewDirs() {
		if _, err := j.makeDir(dir.Name()); err != nil {
			return err
		}
	}
	for _, it := range pending {
		j.total += it.ContentSize()
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4) // so that some copy while others wait for the disk
	if j.Done != nil {
		group.SetLimit(1) // there may be room for only one
	}
	failures := make([]error, len(pending))
	for i, it := range pending {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			err := j.mergeItem(ctx, it)
			if IsDiskFull(err) || ctx.Err() != nil {
				return err
			}
			failures[i] = err
			return nil
		})
	}
	err := group.Wait()
	err = errors.Join(err, errors.Join(failures...))
	slices.Sort(j.Tally.Diverged)
	slices.Sort(j.Tally.Emptied)
	slices.Sort(j.Tally.Incomplete)
	if j.DryRun {
		return err
	}
	j.target.RemoveTemps()
	return errors.Join(err, j.Sync(), j.finishDirs())
}

// finishDirs sets the directories' attributes, which adding their files would have changed.
// No file is being merged any more, so it takes no lock.
func (j *Job) finishDirs() error {
	j.History.Dirs = map[string]bool{}
	for _, dir := range slices.Backward(j.From.Dirs) {
		j.History.Dirs[dir.Name()] = true
		if j.Live && !j.altered[dir.Name()] {
			continue
		}
		if err := j.setAttributes(j.dirs[dir.Name()], dir.Info); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (j *Job) mergeItem(ctx context.Context, it *Item) error {
	var reported int64
	report := func(done int64) {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.bytes += done - reported
		reported = done
		if j.Progress != nil {
			j.Progress(j.bytes, j.total)
		}
	}
	defer report(it.ContentSize())
	src := j.From.Tree
	err := j.mergeNames(ctx, it, report)
	for try := 0; j.Live && errors.Is(err, ErrChanged) && try < 3; try++ {
		time.Sleep(20 * time.Millisecond)
		if it, err = Describe(src, it.Names...); err == nil {
			err = j.mergeNames(ctx, it, nil)
		}
	}
	switch {
	case j.Live && errors.Is(err, fs.ErrNotExist) && isAbsent(src, it.Name()):
		return nil
	case errors.Is(err, ErrChanged):
		return ChangedError(src.Path(it.Name()))
	case err != nil:
		return fmt.Errorf("cannot copy %s: %w", src.Path(it.Name()), err)
	case j.Done == nil:
		return nil
	}
	if err := j.Sync(); err != nil {
		return err
	}
	return j.Done(it)
}

func isAbsent(tree Tree, name string) bool {
	_, err := tree.Stat(name)
	return errors.Is(err, fs.ErrNotExist)
}

// mergeNames merges one file under each of its names.
func (j *Job) mergeNames(ctx context.Context, it *Item, progress func(int64)) (err error) {
	in := Incoming{Item: *it, progress: progress, live: j.Live}
	var f File
	if it.Type() == unix.S_IFREG {
		if f, err = j.From.Tree.Open(it.Name(), os.O_RDONLY); err != nil {
			return err
		}
		defer f.Close()
		in.Content = f
	}
	for i, name := range it.Names {
		in.Names = it.Names[i:]
		j.mu.Lock()
		last := j.History.Files[name]
		j.mu.Unlock()
		r, err := j.mergeName(ctx, in, last)
		if err != nil {
			return err
		}
		if r.Own.Size == it.Size && r.Own.Modified != 0 {
			in.twin = r.name
		}
		j.record(in, r, i == 0, f != nil && f.LacksBlobs())
	}
	return nil
}

func (j *Job) mergeName(ctx context.Context, in Incoming, last Merged) (r Result, err error) {
	stamp := sourceStampOf(in.Info)
	var sum uint64
	if j.Live && in.Content != nil {
		if sum, in.onlyGrew, err = checksum(in, last); err != nil {
			return r, err
		}
	}
	repair := j.lastRepair(in.Name(), last)
	in.copyLostLines = repair != last.Repair
	r.Merged = last
	if !j.userRemovedCopy(in, last) {
		r, err = j.File(ctx, in, last)
	}
	r.Source, r.Sum, r.Repair = stamp, sum, repair
	return r, err
}

// userRemovedCopy reports whether the stored file is gone while the source's content
// is as it was, though its times say to look again.
func (j *Job) userRemovedCopy(in Incoming, last Merged) bool {
	sameContent := last.Source.Size == in.Size && (in.onlyGrew || last.Source.Modified == in.Mtime.UnixNano())
	return last.Source != SourceStamp{} && sameContent && !j.hasCopy(in.Name(), last)
}

// record notes a result. A file is counted only under its first name.
func (j *Job) record(in Incoming, r Result, isFirstName, lacksBlobs bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.History.Files[in.Name()] = r.Merged
	if r.Conflict != "" {
		j.Tally.Diverged = append(j.Tally.Diverged, r.Conflict)
	}
	if !isFirstName {
		return
	}
	if lacksBlobs {
		j.Tally.Incomplete = append(j.Tally.Incomplete, in.Name())
	}
	switch r.action {
	case refuseBlank:
		j.Tally.Emptied = append(j.Tally.Emptied, j.From.Tree.Path(in.Name()))
		fallthrough
	case keepStored, keepEqual:
		j.Tally.Unchanged++
		return
	case addFile:
		j.Tally.Added++
	default:
		j.Tally.Updated++
	}
	if in.Type() == unix.S_IFREG {
		j.Tally.Copied += in.Size - r.from
		j.Copied = append(j.Copied, Range{j.From.Tree, in.Name(), r.from, in.Size})
	}
}
