// Package maintenance checks (fsck), collects the garbage of (gc) and measures (du)
// a store. All of it is safe beside mounts and other agentfs processes.
//
// Check, PlanSweep and Measure change nothing, and are meant for a store that is open
// read-only. Report.Repair and Sweep.Apply carry out what the first two found, on the
// same store opened for writing. Paths are relative to the store.
//
// It may import repo and all below it.
package maintenance

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"

	"agentfs/core/repo"
	"agentfs/core/store"
	"agentfs/core/transcript"
	"agentfs/core/trash"
)

const (
	sessionsDir = "sessions"
	outputsDir  = "agent"
	archiveDir  = "archive" // oh-my-pi's
	stateDir    = ".agentfs"
	filesDir    = stateDir + "/files"
	unlinkedDir = stateDir + "/files-unlinked"
	trashDir    = stateDir + "/" + trash.Dir
)

// isGone reports whether a name has vanished, which beside a live mount is normal.
func isGone(err error) bool { return errors.Is(err, fs.ErrNotExist) }

// cause strips the operation and the name from an error of the system.
func cause(err error) error {
	if pathErr, ok := err.(*fs.PathError); ok { //nolint:errorlint // a wrapper's own words must stay
		return pathErr.Err
	}
	return err
}

// isUnchanged ignores the ctime, which moves when the trash links to a blob or drops that link.
func isUnchanged(st *store.Store, stored string, before store.Stamp) bool {
	now, err := st.Stamp(stored)
	return err == nil && now.Inode == before.Inode && now.Size == before.Size && now.Modified == before.Modified
}

// blobsDirOf returns the directory of the blobs that a file refers to.
func blobsDirOf(e transcript.Entry) string {
	if store.Within(e.StoredPath, sessionsDir) || e.Path != "" && !trash.InFiles(e.Path) {
		return repo.BlobsDir
	}
	return repo.FileBlobsDir
}

// walkTrash visits the regular files of some batches. An Entry's Path is the one that it had.
func walkTrash(ctx context.Context, r *repo.Repo, batches []trash.Batch, visit func(transcript.Entry) error) error {
	for _, b := range batches {
		for _, f := range b.Files {
			e := transcript.Entry{Path: f.Path, StoredPath: path.Join(stateDir, f.Source)}
			e.Stamp, e.Err = r.Store.Stamp(e.StoredPath)
			if e.Stamp.Regular() {
				e.Transcript, e.Err = r.Trash.Transcript(ctx, strings.TrimPrefix(e.StoredPath, trashDir+"/"))
			}
			if f.Link || isGone(e.Err) {
				continue
			}
			if err := visit(e); err != nil {
				return err
			}
		}
	}
	return nil
}
