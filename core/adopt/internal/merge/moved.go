package merge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sys/unix"

	"agentfs/core/store"
)

// Former is a file that was merged before, and that its agent may have moved since.
type Former struct {
	Merged
	// Path is where the source had it, and Name is its name relative to the job's target.
	Path, Name string
}

// FollowMoves finds the pending files that are former ones in another directory. Each
// takes over the stored copy and what is remembered of it, so an edit or a removal lasts.
// It goes on after an error.
func (j *Job) FollowMoves(ctx context.Context, pending []*Item, former []Former) (errs error) {
	slices.SortFunc(former, func(a, b Former) int { return cmp.Compare(a.Source.Size, b.Source.Size) })
	key := path.Base
	if j.Identity != nil {
		key = j.Identity
	}
	gone := map[string][]Former{}
	for _, it := range pending {
		gone[key(it.Name())] = nil
	}
	for _, f := range former {
		if _, wanted := gone[key(f.Name)]; !wanted {
			continue
		}
		if _, err := os.Lstat(f.Path); errors.Is(err, fs.ErrNotExist) && f.Source.Size > 0 {
			gone[key(f.Name)] = append(gone[key(f.Name)], f)
		}
	}
	for _, it := range pending {
		candidates := gone[key(it.Name())]
		last, known := j.History.Files[it.Name()]
		if len(candidates) == 0 || it.Type() != unix.S_IFREG || known && j.hasCopy(it.Name(), last) {
			continue
		}
		from, found := j.movedFrom(it, candidates)
		sameName := from.Name == it.Name() // in another source with the same target
		switch {
		case !found:
			continue
		case sameName, !j.hasCopy(from.Name, from.Merged): // or it was removed, or an interrupted merge has moved it
			if from.Source.Size < last.Source.Size {
				continue
			}
		case !isAbsent(j.target, it.Name()):
			continue
		case !j.DryRun:
			if err := j.moveCopy(ctx, conflictName(from.Name, from.Copy), it.Name()); err != nil {
				errs = errors.Join(errs, fmt.Errorf("cannot move %s after its source: %w", j.target.Path(from.Name), err))
				continue
			}
		}
		if !sameName {
			from.Copy = 0
		}
		j.History.Files[it.Name()] = from.Merged
	}
	return errs
}

func (j *Job) hasCopy(name string, m Merged) bool {
	return !isAbsent(j.target, conflictName(name, m.Copy))
}

// movedFrom returns the longest candidate that a file may be, preferring one that has a
// stored copy. The candidates are sorted by size.
func (j *Job) movedFrom(it *Item, candidates []Former) (best Former, found bool) {
	content, err := j.From.Tree.Open(it.Name(), os.O_RDONLY)
	if err != nil { // the merge itself reports it
		return best, false
	}
	defer content.Close()
	if j.Identity == nil {
		candidates = startsOf(it, content, candidates)
	}
	for _, c := range candidates {
		if !found || j.hasCopy(c.Name, c.Merged) || !j.hasCopy(best.Name, best.Merged) {
			best, found = c, true
		}
	}
	return best, found
}

// startsOf returns the candidates whose content a file starts with. They are sorted by size.
func startsOf(it *Item, content io.ReaderAt, candidates []Former) (starts []Former) {
	hash := xxhash.New()
	var hashed int64
	for _, c := range candidates {
		if c.Source.Size > it.Size || c.Source.Size < it.Size && !IsLines(c.Name) {
			continue
		}
		n, _ := io.Copy(hash, io.NewSectionReader(content, hashed, c.Source.Size-hashed)) // after an error no sum matches
		hashed += n
		matches := hash.Sum64() == c.Sum
		if c.Sum == 0 { // an earlier release kept no sum
			matches = c.Source.Size == it.Size && c.Source.Modified == it.Mtime.UnixNano()
		}
		if matches {
			starts = append(starts, c)
		}
	}
	return starts
}

// moveCopy renames a stored file to the target's name for a source's name.
func (m *Merger) moveCopy(ctx context.Context, stored, name string) error {
	to, err := m.targetName(name)
	if err != nil {
		return err
	}
	m.syncLater(stored)
	m.syncLater(to)
	return m.target.Rename(ctx, stored, to, store.NoReplace)
}
