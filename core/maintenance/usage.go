package maintenance

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"agentfs/core/blobstore"
	"agentfs/core/files"
	"agentfs/core/repo"
	"agentfs/core/sessions"
	"agentfs/core/transcript"
	"agentfs/core/trash"
)

// largestShown is how many sessions Usage lists.
const largestShown = 10

// Size is what some files take, in bytes.
type Size struct {
	// Presented is their size in the mount.
	Presented int64 `json:"presented"`
	// Stored is their size in the store, with each blob that they refer to once.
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
	// OtherBlobs is the size of the blobs that neither refers to. It is not in Total.
	OtherBlobs int64 `json:"otherBlobs"`
	// Trash is not in Total either. The blobs that only it refers to are among OtherBlobs.
	Trash trash.Size `json:"trash"`
	// Largest are the sessions with the greatest presented size, in that order.
	Largest []SessionSize `json:"largest"`
}

// tally adds files up, with each blob once.
type tally struct {
	presented, stored int64
	compression       int64 // what it saves
	blobs             map[blobstore.Hash]int64
}

func (t *tally) add(file tally) {
	t.presented += file.presented
	t.stored += file.stored
	t.compression += file.compression
	for hash, size := range file.blobs {
		t.stored += size - t.blobs[hash]
		t.blobs[hash] = size
	}
}

func (t *tally) size() Size { return sizeOf(t.presented, t.stored) }

func (t *tally) savings() Savings { return Savings{t.size().Saving - t.compression, t.compression} }

func sizeOf(presented, stored int64) Size { return Size{presented, stored, presented - stored} }

// tallies makes a tally for a name on its first use.
type tallies map[string]*tally

func (ts tallies) of(name string) *tally {
	if ts[name] == nil {
		ts[name] = &tally{blobs: map[blobstore.Hash]int64{}}
	}
	return ts[name]
}

// Measure adds up the sessions and files/. It reads no blob, and logs a warning
// for whatever it cannot read.
func Measure(ctx context.Context, r *repo.Repo) (Usage, error) {
	u := Usage{Largest: []SessionSize{}, Directories: []DirectorySize{}}
	if err := r.CheckLinks(); err != nil {
		return u, err
	}
	blobs, err := r.ListBlobs()
	if err != nil {
		return u, err
	}
	tree, err := r.Files()
	if err != nil {
		return u, err
	}
	engines, bySession, directories := tallies{}, tallies{}, tallies{} // engines is by the directory of blobs
	add := func(e transcript.Entry, part *tally) {
		file, err := measureFile(ctx, tree, e)
		if isGone(err) {
			return
		} else if err != nil {
			r.Store.Log().Warn("a file may not be counted in full", "path", e.StoredPath, "error", err)
		}
		engines.of(blobsDirOf(e)).add(file)
		part.add(file)
	}
	err = r.Sessions.Walk(func(e sessions.File) error {
		add(e.Entry, bySession.of(strings.Split(e.Path, "/")[1]))
		return nil
	})
	if err != nil {
		return u, err
	}
	seen := map[uint64]bool{} // a file with several names counts once
	err = tree.Walk(ctx, func(e transcript.Entry) error {
		top, _, isBelow := strings.Cut(strings.TrimPrefix(e.Path, "files/"), "/")
		if !isBelow {
			top = "."
		}
		if e.Path != "" && !seen[e.Stamp.Inode] {
			seen[e.Stamp.Inode] = true
			add(e, directories.of(top))
		}
		return nil
	})
	if err != nil {
		return u, err
	}

	for _, id := range slices.Sorted(maps.Keys(bySession)) {
		u.Largest = append(u.Largest, SessionSize{id, bySession[id].size()})
	}
	slices.SortStableFunc(u.Largest, func(a, b SessionSize) int { return cmp.Compare(b.Presented, a.Presented) })
	u.Largest = u.Largest[:min(len(u.Largest), largestShown)]
	for _, name := range slices.Sorted(maps.Keys(directories)) {
		u.Directories = append(u.Directories, DirectorySize{name, directories[name].size(), directories[name].savings()})
	}
	u.Sessions = engines.of(repo.BlobsDir).size()
	u.Files, u.FilesSavings = engines.of(repo.FileBlobsDir).size(), engines.of(repo.FileBlobsDir).savings()
	u.Total = sizeOf(u.Sessions.Presented+u.Files.Presented, u.Sessions.Stored+u.Files.Stored)
	for _, blob := range blobs {
		hash, _ := blobstore.ParseHash(path.Base(blob.Path))
		if _, counted := engines.of(path.Dir(blob.Path)).blobs[hash]; !counted {
			u.OtherBlobs += blob.Stamp.Size
		}
	}
	batches, err := r.Trash.List()
	u.Trash = trash.SizeOf(batches...)
	return u, err
}

func measureFile(ctx context.Context, tree *files.Tree, e transcript.Entry) (tally, error) {
	file := tally{presented: e.Stamp.Size, stored: e.Stamp.Size}
	if e.Transcript == nil || e.Err != nil {
		return file, e.Err
	}
	if trash.InFiles(e.Path) {
		file.compression, _ = tree.CompressionSaving(ctx, e.Path) // Blobs meets the same error
	}
	presented, err := e.Transcript.Describe(ctx)
	file.presented = presented.Size
	if err == nil {
		file.blobs, err = e.Transcript.Blobs(ctx)
	}
	return file, err
}
