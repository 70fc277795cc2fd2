package maintenance

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"agentfs/core/blobstore"
	"agentfs/core/files"
	"agentfs/core/store"
	"agentfs/core/transcript"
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

// Savings splits a Saving in files/ by its cause. Images also has what the
// stored form costs, and what holes save.
type Savings struct {
	Images      int64 `json:"images"`
	Compression int64 `json:"compression"`
}

// DirectorySize is the Size of a directory at the top of files/, as if it were
// the only one. The files beside those directories have the name ".".
type DirectorySize struct {
	Name string `json:"name"`
	Size
	Savings
}

// Usage is the result of Measure.
type Usage struct {
	Total    Size `json:"total"`
	Sessions Size `json:"sessions"`
	Files    Size `json:"files"`
	// FilesSavings splits Files.Saving.
	FilesSavings Savings `json:"filesSavings"`
	// Directories are in the order of their names.
	Directories []DirectorySize `json:"directories"`
	// OtherBlobs is the size of the blobs that neither shows. It is not in Total.
	OtherBlobs int64 `json:"otherBlobs"`
	// Trash is not in Total either. The blobs that only it shows are among OtherBlobs.
	Trash TrashUsage `json:"trash"`
	// Largest are the sessions with the greatest presented size, in that order.
	Largest []SessionSize `json:"largest"`
}

// tally adds files up, with each blob once.
type tally struct {
	presented, stored int64 // stored has each blob once
	compression       int64 // what it saves
	blobs             map[blobstore.Hash]int64
}

func newTally() *tally { return &tally{blobs: map[blobstore.Hash]int64{}} }

func (t *tally) add(presented, stored int64, blobs map[blobstore.Hash]int64) {
	t.presented += presented
	t.stored += stored
	for hash, size := range blobs {
		t.stored += size - t.blobs[hash]
		t.blobs[hash] = size
	}
}

func (t *tally) size() Size { return sizeOf(t.presented, t.stored) }

func (t *tally) savings() Savings { return Savings{t.size().Saving - t.compression, t.compression} }

func sizeOf(presented, stored int64) Size { return Size{presented, stored, presented - stored} }

// Measure adds up the sessions and files/. It reads no blob, and logs a warning
// for whatever it cannot read.
func Measure(st *store.Store) (Usage, error) {
	u := Usage{Largest: []SessionSize{}, Directories: []DirectorySize{}}
	if err := checkLinks(st); err != nil {
		return u, err
	}
	blobs, err := listBlobs(st)
	if err != nil {
		return u, err
	}
	shown, seen := map[area]*tally{sessionBlobs: newTally(), fileBlobs: newTally()}, map[uint64]bool{}
	var session *tally
	directories := map[string]*tally{}
	err = eachFile(st, blobAreas, func(blobs area, e transcript.Entry) error {
		var err error
		if blobs == sessionBlobs {
			if id := strings.Split(e.Path, "/")[1]; session == nil || id != u.Largest[len(u.Largest)-1].ID {
				session, u.Largest = newTally(), append(u.Largest, SessionSize{ID: id})
			}
			err = measureFile(e, shown[blobs], session)
			u.Largest[len(u.Largest)-1].Size = session.size()
		} else if e.Path != "" && !seen[e.Stamp.Inode] { // a file with several names counts once
			seen[e.Stamp.Inode] = true
			top, _, below := strings.Cut(strings.TrimPrefix(e.Path, "files/"), "/")
			if !below {
				top = "."
			}
			if directories[top] == nil {
				directories[top] = newTally()
			}
			err = measureFile(e, shown[blobs], directories[top])
		}
		if err != nil {
			st.Log().Warn("a file may not be counted in full", "path", e.StoredPath, "error", err)
		}
		return nil
	})
	if err != nil {
		return u, err
	}
	slices.SortStableFunc(u.Largest, func(a, b SessionSize) int { return cmp.Compare(b.Presented, a.Presented) })
	u.Largest = u.Largest[:min(len(u.Largest), largestShown)]

	u.Sessions, u.Files = shown[sessionBlobs].size(), shown[fileBlobs].size()
	u.FilesSavings = shown[fileBlobs].savings()
	for _, name := range slices.Sorted(maps.Keys(directories)) {
		u.Directories = append(u.Directories, DirectorySize{name, directories[name].size(), directories[name].savings()})
	}
	u.Total = sizeOf(u.Sessions.Presented+u.Files.Presented, u.Sessions.Stored+u.Files.Stored)
	for _, f := range blobs {
		if _, ok := shown[f.area].blobs[f.hash]; !ok && !f.twin {
			u.OtherBlobs += f.stamp.Size
		}
	}
	u.Trash, err = MeasureTrash(st)
	return u, err
}

// measureFile adds a file to some tallies.
func measureFile(e transcript.Entry, tallies ...*tally) error {
	shown, blobs, err := e.Stamp, map[blobstore.Hash]int64(nil), e.Err
	var compression int64
	if e.Transcript != nil && err == nil {
		compression, _ = files.CompressionSaving(context.Background(), e.Transcript) // Blobs meets the same error
		if shown, err = e.Transcript.Describe(context.Background()); err == nil {
			blobs, err = e.Transcript.Blobs(context.Background())
		}
	}
	if gone(err) {
		return nil
	}
	for _, t := range tallies {
		t.add(shown.Size, e.Stamp.Size, blobs)
		t.compression += compression
	}
	return err
}
