package maintenance

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"agentfs/core/files"
	"agentfs/core/internal/staging"
	"agentfs/core/sessions"
	"agentfs/core/store"
	"agentfs/core/trash"
)

// freezeFor is how long Apply goes on removing before it lets writers through.
const freezeFor = 100 * time.Millisecond

// Garbage is a blob that nothing names.
type Garbage struct {
	Path string // relative to the store
	Size int64  // with its twins, where they are copies

	files []blobFile
}

// Sweep is a plan to empty the trash and to remove blobs.
type Sweep struct {
	// Trash is what would go for good, and KeptTrash what is spared for its age.
	Trash, KeptTrash []trash.Batch
	// Aside are paths in the store that no sweep removes, and that may hold text
	// which is gone from the mount: quarantines, and what a crash has left.
	Aside []string
	// Unfinished are the names in files/ of the copies that a killed import or adopt has left.
	Unfinished []string
	Garbage    []Garbage
	// Young counts the blobs that nothing names, but that are spared for their age.
	Young int

	marker *marker
}

// CheckSweepable fails for a store in which only its user can tell whether a sweep is safe.
func CheckSweepable(st *store.Store) error {
	if !st.CreatedByAgentfs() {
		return errors.New("agentfs did not create this store, so sessions that are kept elsewhere may name its blobs")
	}
	return nil
}

// PlanSweep finds what has been in the trash for minAge, and the blobs that
// nothing else names and that were last stored at least that long ago. It fails if
// it cannot read a file that could name one.
func PlanSweep(st *store.Store, minAge time.Duration) (*Sweep, error) {
	return PlanSweepKeeping(st, minAge, 0)
}

// PlanSweepKeeping is PlanSweep, and spares what has been in the trash for less than keepTrash.
func PlanSweepKeeping(st *store.Store, minAge, keepTrash time.Duration) (*Sweep, error) {
	if err := checkLinks(st); err != nil {
		return nil, err
	}
	// Listed before marking, so that a blob which is stored later is in no plan.
	files, err := listBlobs(st)
	if err != nil {
		return nil, err
	}
	cutoff := time.Now().Add(-minAge)
	s := &Sweep{marker: newMarker(files), Unfinished: staging.Abandoned(st)}
	s.marker.unfinished = s.Unfinished
	if err := s.planTrash(st, max(minAge, keepTrash)); err != nil {
		return nil, err
	}
	if err := s.marker.mark(st); err != nil {
		return nil, err
	}
	s.Aside = slices.Sorted(maps.Keys(s.marker.aside))
	s.marker.markCopies(st)
	for len(files) > 0 {
		n := 1
		for n < len(files) && files[n].id() == files[0].id() {
			n++
		}
		s.consider(files[:n], cutoff)
		files = files[n:]
	}
	return s, nil
}

// consider judges a blob together with its twins.
func (s *Sweep) consider(files []blobFile, cutoff time.Time) {
	if !s.marker.unnamed[files[0].id()] {
		return
	}
	g := Garbage{Path: files[0].path(), files: files}
	for i, f := range files {
		if time.Unix(0, f.stamp.Modified).After(cutoff) {
			s.Young++
			return
		}
		if !slices.ContainsFunc(files[:i], func(o blobFile) bool { return o.stamp.Inode == f.stamp.Inode }) {
			g.Size += f.stamp.Size
		}
	}
	s.Garbage = append(s.Garbage, g)
}

// Apply empties the planned trash and unfinished copies. Then it removes the planned blobs, but for those
// that were named or stored again in the meantime. It returns the blobs that it
// removed, also with an error. Last, it drops the text that overwrites have hidden in files/.
func (s *Sweep) Apply(st *store.Store) (removed []Garbage, err error) {
	sessions.RemoveExpired(st)
	if err := s.emptyTrash(st); err != nil {
		return nil, err
	}
	for _, name := range s.Unfinished {
		if err := staging.Remove(st, name); err != nil {
			return nil, err
		}
	}
	for rest := s.Garbage; len(rest) > 0; {
		// Catching up first leaves little to read while writers wait.
		if err := s.marker.mark(st); err != nil {
			return removed, err
		}
		if removed, rest, err = s.removeSome(st, removed, rest); err != nil {
			return removed, err
		}
	}
	tree, err := files.Open(st)
	if err != nil {
		return removed, err
	}
	return removed, tree.DropHidden(context.Background())
}

// removeSome holds the freeze. Under it no writer is between storing a blob and
// naming it, and none is renaming or copying a file that names blobs.
func (s *Sweep) removeSome(st *store.Store, removed, todo []Garbage) (_, rest []Garbage, err error) {
	unlockStore, err := st.LockExclusive(context.Background())
	if err != nil {
		return removed, todo, err
	}
	defer unlockStore()
	began := time.Now()
	if err := s.marker.mark(st); err != nil {
		return removed, todo, err
	}
	// In a store that is slow to walk, short rounds would be nearly all walking.
	deadline := time.Now().Add(max(freezeFor, time.Since(began)))
	for i, g := range todo {
		if i > 0 && time.Now().After(deadline) {
			return removed, todo[i:], nil
		}
		touched := slices.ContainsFunc(g.files, func(f blobFile) bool { return !f.unchanged(st) })
		if touched || !s.marker.unnamed[g.files[0].id()] {
			continue
		}
		dir, _ := g.files[0].area.dir(st)
		for _, f := range slices.Backward(g.files) {
			if err := dir.Remove(f.name); err != nil && !gone(err) {
				return removed, todo[i:], fmt.Errorf("cannot remove %s: %w", dir.Path(f.name), cause(err))
			}
		}
		removed = append(removed, g)
	}
	return removed, nil, nil
}
