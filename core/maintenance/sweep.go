package maintenance

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"agentfs/core/internal/staging"
	"agentfs/core/repo"
	"agentfs/core/sessions"
	"agentfs/core/store"
	"agentfs/core/trash"
)

// roundTime is how long Apply goes on removing blobs before it lets writers through.
const roundTime = 100 * time.Millisecond

// Garbage is an unreferenced blob.
type Garbage struct {
	Path string
	Size int64 // with its twins, where they are copies

	files []repo.Blob // its twins, and then itself
}

// Sweep is a plan to empty the trash and to remove blobs.
type Sweep struct {
	// Trash is what would go for good, and RecentTrash what is spared for its age.
	Trash, RecentTrash []trash.Batch
	// Aside are paths that gc never removes, and that may hold text which is gone from
	// the mount: quarantines, and what a crash has left.
	Aside []string
	// Unfinished are the names in files/ of the copies that a killed import or adopt has left.
	Unfinished []string
	Garbage    []Garbage
	// Young counts the unreferenced blobs that are spared for their age.
	Young int

	marker marker
}

// PlanSweep finds what has been in the trash for trashAge, and the blobs that nothing
// else refers to and that were last stored at least blobAge ago. It fails if it cannot
// read a file that could refer to one.
func PlanSweep(ctx context.Context, r *repo.Repo, blobAge, trashAge time.Duration) (*Sweep, error) {
	if err := r.CheckLinks(); err != nil {
		return nil, err
	}
	// Listed before marking, so that a blob which is stored later is in no plan.
	blobs, err := r.ListBlobs()
	if err != nil {
		return nil, err
	}
	cutoff := time.Now().Add(-blobAge)
	batches, err := r.Trash.List()
	if err != nil {
		return nil, err
	}
	s := &Sweep{Unfinished: staging.Abandoned(r.Store), marker: marker{
		referenced: map[string]bool{}, read: map[string]store.Stamp{}, doomed: map[string]bool{}, aside: map[string]bool{}, buf: make([]byte, searchChunk),
	}}
	for _, name := range s.Unfinished {
		s.marker.doomed[path.Join(filesDir, name)] = true
	}
	for _, b := range batches {
		if trashAge > 0 && time.Since(b.Time) < trashAge { // with 0, also what another clock has dated later goes
			s.RecentTrash = append(s.RecentTrash, b)
		} else {
			s.Trash = append(s.Trash, b)
			s.marker.doomed[path.Join(trashDir, b.Name)] = true
		}
	}
	if err := cmp.Or(s.marker.mark(ctx, r), s.marker.markCopies(ctx, r)); err != nil {
		return nil, err
	}
	s.Aside = slices.Sorted(maps.Keys(s.marker.aside))
	for _, blob := range blobs {
		if !s.marker.referenced[blob.Path] {
			s.consider(blob, cutoff)
		}
	}
	return s, nil
}

// consider judges an unreferenced blob together with its twins.
func (s *Sweep) consider(blob repo.Blob, cutoff time.Time) {
	g := Garbage{Path: blob.Path, files: blob.Twins}
	if blob.Stamp.Regular() {
		g.files = append(g.files, blob)
	}
	counted := map[uint64]bool{}
	for _, f := range g.files {
		if time.Unix(0, f.Stamp.Modified).After(cutoff) {
			s.Young++
			return
		}
		if !counted[f.Stamp.Inode] {
			counted[f.Stamp.Inode] = true
			g.Size += f.Stamp.Size
		}
	}
	s.Garbage = append(s.Garbage, g)
}

// Apply removes the planned trash and unfinished copies, and then the planned blobs, but
// for those that were referenced or stored again in the meantime. Last, it drops the text
// that overwrites have hidden in files/. It returns the removed blobs, also with an error.
func (s *Sweep) Apply(ctx context.Context, r *repo.Repo) (removed []Garbage, _ error) {
	sessions.RemoveExpired(r.Store)
	for _, b := range s.Trash {
		if err := r.Trash.Delete(b); err != nil {
			return nil, err
		}
	}
	for _, name := range s.Unfinished {
		if err := staging.Remove(r.Store, name); err != nil {
			return nil, err
		}
	}
	clear(s.marker.doomed) // a running removal may make its batch again
	for todo := s.Garbage; len(todo) > 0; {
		gone, rest, err := s.removeSome(ctx, r, todo)
		removed, todo = append(removed, gone...), rest
		if err != nil {
			return removed, err
		}
	}
	tree, err := r.Files()
	if err != nil {
		return removed, err
	}
	return removed, tree.DropHidden(ctx)
}

// removeSome is one round under the store's exclusive lock. Under that no writer is between
// storing a blob and referring to it, and none is renaming or copying a file that has references.
func (s *Sweep) removeSome(ctx context.Context, r *repo.Repo, todo []Garbage) (removed, rest []Garbage, _ error) {
	// Catching up first leaves little to read while writers wait.
	if err := s.marker.mark(ctx, r); err != nil {
		return nil, nil, err
	}
	unlock, err := r.Store.LockExclusive(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer unlock()
	began := time.Now()
	if err := s.marker.mark(ctx, r); err != nil {
		return nil, nil, err
	}
	// In a store that is slow to walk, short rounds would be nearly all walking.
	deadline := time.Now().Add(max(roundTime, time.Since(began)))
	for i, g := range todo {
		if i > 0 && time.Now().After(deadline) {
			return removed, todo[i:], nil
		}
		storedAgain := slices.ContainsFunc(g.files, func(f repo.Blob) bool { return !isUnchanged(r.Store, f.Path, f.Stamp) })
		if storedAgain || s.marker.referenced[g.Path] {
			continue
		}
		for _, f := range g.files {
			dir, name := r.Store.Resolve(f.Path)
			if err := dir.Remove(name); err != nil && !isGone(err) {
				return removed, nil, fmt.Errorf("cannot remove %s: %w", dir.Path(name), cause(err))
			}
		}
		removed = append(removed, g)
	}
	return removed, nil, nil
}
