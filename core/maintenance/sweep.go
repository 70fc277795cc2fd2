package maintenance

import (
	"fmt"
	"slices"
	"time"

	"agentfs/core/store"
)

// freezeFor is how long Apply goes on removing before it lets writers through.
const freezeFor = 100 * time.Millisecond

// Garbage is a blob that nothing names.
type Garbage struct {
	Path string // relative to the store
	Size int64  // with its twins, where they are copies

	files []blobFile
}

// Sweep is a plan to remove blobs.
type Sweep struct {
	Garbage []Garbage
	// Young counts the blobs that nothing names, but that are spared for their age.
	Young int

	marker *marker
}

// PlanSweep finds the blobs that nothing names and that were last stored at
// least minAge ago. It fails if it cannot read a file that could name one.
func PlanSweep(st *store.Store, minAge time.Duration) (*Sweep, error) {
	if err := checkLinks(st); err != nil {
		return nil, err
	}
	// Listed before marking, so that a blob which is stored later is in no plan.
	files, err := listBlobs(st)
	if err != nil {
		return nil, err
	}
	cutoff := time.Now().Add(-minAge)
	s := &Sweep{marker: newMarker(files)}
	if err := s.marker.mark(st); err != nil {
		return nil, err
	}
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

// Apply removes the planned blobs, but for those that were named or stored again
// in the meantime. It returns what it removed, also with an error.
func (s *Sweep) Apply(st *store.Store) (removed []Garbage, err error) {
	for rest := s.Garbage; len(rest) > 0; {
		// Catching up first leaves little to read while writers wait.
		if err := s.marker.mark(st); err != nil {
			return removed, err
		}
		if removed, rest, err = s.removeSome(st, removed, rest); err != nil {
			return removed, err
		}
	}
	return removed, nil
}

// removeSome holds the freeze. Under it no writer is between storing a blob and
// naming it, and none is renaming or copying a file that names blobs.
func (s *Sweep) removeSome(st *store.Store, removed, todo []Garbage) (_, rest []Garbage, err error) {
	thaw, err := st.Freeze()
	if err != nil {
		return removed, todo, err
	}
	defer thaw()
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
