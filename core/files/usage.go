package files

import (
	"io"
	"maps"
	"path"

	"agentfs/core/blobstore"
	"agentfs/core/files/internal/journal"
	"agentfs/core/store"
)

// Usage returns the disk that the files below a directory of the tree take,
// with the blobs that they name, in whole blocks.
func Usage(st *store.Store, dir string) (int64, error) {
	var disk int64
	blobs, seen := map[blobstore.Hash]int64{}, map[uint64]bool{}
	err := newTree(st).report(path.Join(treeDir, dir), nil, func(r Report) error {
		if !seen[r.Stamp.Inode] {
			seen[r.Stamp.Inode] = true
			disk += journal.OnDisk(r.Stamp.Size)
			maps.Copy(blobs, r.Blobs)
		}
		return r.Err
	})
	for _, size := range blobs {
		disk += journal.OnDisk(size)
	}
	return disk, err
}

// Estimate predicts Usage for files that are not in a tree yet. The zero value
// is ready for use.
type Estimate struct {
	// Disk is the sum so far.
	Disk        int64
	transcripts journal.Estimator
}

// Add counts a file. It reads the content only if the name is a transcript's.
func (e *Estimate) Add(name string, size int64, content io.Reader) (err error) {
	disk := journal.OnDisk(size)
	if IsTranscriptName(name) {
		disk, err = e.transcripts.Add(content)
	}
	e.Disk += disk
	return err
}
