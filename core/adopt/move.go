package adopt

import (
	"context"
	"os"
	"slices"
	"strconv"

	"agentfs/core/adopt/internal/merge"
)

// noteDirs keeps the attributes of the directories that are about to be emptied.
func (s *AdoptionState) noteDirs(all *merge.Listing) {
	s.Dirs = map[string]dirAttributes{}
	for _, dir := range all.Dirs {
		s.Dirs[strconv.Quote(dir.Name())] = dirAttributes{dir.Mode, dir.Atime, dir.Mtime}
	}
}

// emptyAside merges the original that has been renamed aside, deletes each file once
// its copy is on the disk, and then removes the directories.
func (s *AdoptionState) emptyAside(ctx context.Context, newJob func(*merge.Listing) *merge.Job) (diverged []string, _ error) {
	if !exists(s.asidePath()) {
		return nil, nil
	}
	if err := checkIdle(s.asidePath()); err != nil {
		return nil, err
	}
	err := withListing(s.asidePath(), func(all *merge.Listing) error {
		for _, dir := range all.Dirs {
			if dir.Mode&0o700 != 0o700 {
				if err := os.Chmod(all.Tree.Path(dir.Name()), 0o700); err != nil {
					return err
				}
			}
			if noted, ok := s.Dirs[strconv.Quote(dir.Name())]; ok {
				dir.Mode, dir.Atime, dir.Mtime = noted.Mode, noted.Atime, noted.Mtime
			}
		}
		job := newJob(all)
		job.Done = func(it *merge.Item) error { return removeUnchanged(all.Tree, it) }
		if err := job.Run(ctx, all.Files); err != nil {
			return err
		}
		diverged = job.Tally.Diverged
		for _, dir := range slices.Backward(all.Dirs) {
			if err := os.Remove(all.Tree.Path(dir.Name())); err != nil {
				return err
			}
		}
		return s.syncParent()
	})
	return diverged, err
}

// removeUnchanged removes a plain file's names, unless it has changed since it was listed.
func removeUnchanged(src merge.Tree, it *merge.Item) error {
	for _, name := range it.Names {
		if now, err := src.Stat(name); err != nil || !it.Same(now) {
			return merge.ChangedError(src.Path(name))
		}
		if err := os.Remove(src.Path(name)); err != nil {
			return err
		}
	}
	return nil
}
