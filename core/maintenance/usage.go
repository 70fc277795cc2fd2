package maintenance

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"

	"agentfs/core/blobstore"
	"agentfs/core/sessions"
	"agentfs/core/store"
)

// largestShown is how many sessions Usage lists.
const largestShown = 10

// Size is what some files take, in bytes.
type Size struct {
	// Presented is their size in the mount.
	Presented int64 `json:"presented"`
	// Stored is their size in the store, with each blob that they name once.
	Stored int64 `json:"stored"`
	// Saving is the difference. It is negative where references cost more than
	// they save.
	Saving int64 `json:"saving"`
}

// SessionSize is the Size of a session and its artifacts, as if it were the only one.
type SessionSize struct {
	ID string `json:"id"`
	Size
}

// Usage is the result of Measure.
type Usage struct {
	Total    Size `json:"total"`
	Sessions Size `json:"sessions"`
	Files    Size `json:"files"`
	// OtherBlobs is the size of the blobs that neither shows. It is not in Total.
	OtherBlobs int64 `json:"otherBlobs"`
	// Largest are the sessions with the greatest presented size, in that order.
	Largest []SessionSize `json:"largest"`
}

// tally adds files up, with each blob once.
type tally struct {
	presented, stored int64 // stored leaves out the blobs
	blobs             map[blobstore.Hash]int64
}

func newTally() *tally { return &tally{blobs: map[blobstore.Hash]int64{}} }

func (t *tally) add(presented, stored int64, blobs map[blobstore.Hash]int64) {
	t.presented += presented
	t.stored += stored
	maps.Copy(t.blobs, blobs)
}

func (t *tally) size() Size {
	stored := t.stored
	for _, size := range t.blobs {
		stored += size
	}
	return sizeOf(t.presented, stored)
}

func sizeOf(presented, stored int64) Size { return Size{presented, stored, presented - stored} }

// Measure adds up the sessions and files/. It reads no blob, and logs a warning
// for whatever it cannot read.
func Measure(st *store.Store) (Usage, error) {
	u := Usage{Largest: []SessionSize{}}
	if err := checkLinks(st); err != nil {
		return u, err
	}
	blobs, err := listBlobs(st)
	if err != nil {
		return u, err
	}
	entries, err := sessions.NewCatalog(st, blobstore.New(st)).List()
	if err != nil {
		return u, fmt.Errorf("cannot list %s: %w", st.Sessions().Path("."), cause(err))
	}
	all, tree := newTally(), measureFiles(st)
	for _, e := range entries {
		one, err := measureSession(st.Sessions(), e.Session)
		if err != nil {
			if !gone(err) {
				st.Log().Warn("a session is not counted", "session", e.Name, "error", err)
			}
			continue
		}
		all.add(one.presented, one.stored, one.blobs)
		u.Largest = append(u.Largest, SessionSize{e.Name, one.size()})
	}
	slices.SortStableFunc(u.Largest, func(a, b SessionSize) int { return cmp.Compare(b.Presented, a.Presented) })
	u.Largest = u.Largest[:min(len(u.Largest), largestShown)]

	u.Sessions, u.Files = all.size(), tree.size()
	u.Total = sizeOf(u.Sessions.Presented+u.Files.Presented, u.Sessions.Stored+u.Files.Stored)
	shown := map[area]*tally{sessionBlobs: all, fileBlobs: tree}
	for _, f := range blobs {
		if _, ok := shown[f.area].blobs[f.hash]; !ok && !f.twin {
			u.OtherBlobs += f.stamp.Size
		}
	}
	return u, nil
}

func measureSession(dir *store.Dir, s *sessions.Session) (*tally, error) {
	sum := newTally()
	addTranscript := func(t *sessions.Transcript) error {
		presented, stored, blobs, err := t.Sizes()
		sum.add(presented, stored, blobs)
		return err
	}
	if err := addTranscript(s.Transcript()); err != nil {
		return nil, err
	}
	artifacts, err := s.ArtifactDir(false)
	if err != nil {
		return nil, err
	}
	return sum, walk(dir, artifacts, func(name string, kind fs.FileMode, err error) error {
		switch base := path.Base(name); {
		case store.IsTemp(base):
			return fs.SkipDir
		case !kind.IsRegular():
		case path.Dir(name) == artifacts && isSubagent(base):
			err = addTranscript(s.Subagent(base))
		default:
			var stamp store.Stamp
			stamp, err = dir.Stamp(name)
			sum.add(stamp.Size, stamp.Size, nil)
		}
		if gone(err) {
			return nil
		}
		return err
	})
}
