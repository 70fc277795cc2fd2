package maintenance

import (
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"

	"agentfs/core/blobstore"
	"agentfs/core/files"
	"agentfs/core/store"
)

// findUnlinked looks for transcripts of files/ that were removed while a mount,
// since killed, had them open.
func (c *checker) findUnlinked() {
	others := func(name string, _ store.Stamp) bool { return path.Join(stateDir, path.Dir(name)) != unlinkedDir }
	_ = files.Walk(c.store, others, func(r files.Report) error {
		if r.Leftover {
			c.suspectLeftover(unlinkedFiles, path.Join(stateDir, r.Name), "it was removed from files/, and no process has it open")
		}
		return nil
	})
}

// checkFiles judges the stored form in files/. What the files say is their own affair.
func (c *checker) checkFiles() {
	seen := map[uint64]bool{}
	_ = files.Walk(c.store, nil, func(r files.Report) error {
		if r.Unlinked && r.Err == nil || r.Transcript && seen[r.Stamp.Inode] {
			return nil
		}
		name := path.Join(stateDir, r.Name)
		if errors.Is(r.Err, fs.ErrPermission) {
			c.unreadable(name, r.Err)
		} else if r.Err != nil {
			c.report.Findings = append(c.report.Findings, Finding{Kind: DamagedFile, Path: name, Detail: cause(r.Err).Error()})
		}
		if r.Torn {
			c.note(CutShort, name, "its last write did not reach the disk whole; the rest reads well")
		}
		if r.Transcript {
			seen[r.Stamp.Inode] = true
			var found faults
			for _, hash := range slices.SortedFunc(maps.Keys(r.Blobs), compareHashes) {
				found.add(MissingBlob, 0, c.lacks(blobID{fileBlobs, hash}))
			}
			c.record(name, found)
		}
		return nil
	})
}

func compareHashes(a, b blobstore.Hash) int { return slices.Compare(a[:], b[:]) }

// measureFiles counts a file with several names once.
func measureFiles(st *store.Store) *tally {
	sum, seen := newTally(), map[uint64]bool{}
	_ = files.Walk(st, nil, func(r files.Report) error {
		if r.Err != nil {
			st.Log().Warn("a file may not be counted in full", "path", r.Name, "error", r.Err)
		}
		if !r.Unlinked && !seen[r.Stamp.Inode] {
			seen[r.Stamp.Inode] = true
			sum.add(r.Size, r.Stamp.Size, r.Blobs)
		}
		return nil
	})
	return sum
}
