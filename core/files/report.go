package files

import (
	"context"
	"errors"
	"io/fs"
	"strings"

	"agentfs/core/blobstore"
	"agentfs/core/files/internal/journal"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// Report describes one regular file of the tree. A file with several names has
// a Report for each, with the same Stamp.Inode.
type Report struct {
	// Name is the stored file's path in the store's State directory. For a file
	// in the tree that is also its path in a mount: "files/a/b.jsonl".
	Name string
	// Stamp is the state that was read, and has the stored size. If the file had
	// only just changed, the stamp equals no later one.
	Stamp store.Stamp
	// Size is the presented size.
	Size       int64
	Transcript bool
	// Blobs are those in blobstore.NewForFiles that the file shows, with the
	// sizes that they must have.
	Blobs map[blobstore.Hash]int64

	// Err says that the file, or a directory called Name, is damaged or could
	// not be read. It may name more blobs than Blobs has.
	Err error
	// Torn says that the stored file is shorter than its records say, as after a
	// power cut. What is there reads well, and the next write mends it.
	Torn bool
	// Unlinked says that the file has been removed from the tree while it was
	// open. If nobody has it open any more, it is also a Leftover of a crash.
	Unlinked, Leftover bool
}

// Walk reports every regular file of the store's tree, and those that are
// unlinked and still open. A file for which skip, if not nil, returns true is not
// reported. An error from visit ends the walk.
//
// Deprecated: use Tree.Walk.
func Walk(st *store.Store, skip func(name string, stamp store.Stamp) bool, visit func(Report) error) error {
	t := newTree(st)
	if err := t.report(treeDir, skip, visit); err != nil {
		return err
	}
	return t.report(unlinkedDir, skip, visit)
}

func (t *Tree) report(dir string, skip func(string, store.Stamp) bool, visit func(Report) error) error {
	ctx := context.Background()
	w := walker{tree: t, now: kinds{}, visit: func(e transcript.Entry) error {
		r := Report{Name: strings.TrimPrefix(e.StoredPath, stateDir), Stamp: e.Stamp, Size: e.Stamp.Size, Err: e.Err}
		if skip != nil && e.Stamp.Regular() && skip(r.Name, e.Stamp) {
			return nil
		}
		if !e.Stamp.Settled() {
			r.Stamp.Changed = 0
		}
		r.Unlinked = e.Path == ""
		r.Leftover = r.Unlinked && t.Abandoned(e)
		if file, ok := e.Transcript.(fileTranscript); ok {
			r.Err = file.examine(ctx, func(_ *File, j *journal.Journal) error {
				r.Size, r.Transcript, r.Blobs, r.Torn = j.Summary().Size, !j.Verbatim(), j.Blobs(), j.Torn()
				return j.Damage()
			})
		}
		if errors.Is(r.Err, fs.ErrNotExist) {
			return nil
		}
		return visit(r)
	}}
	return w.walk(ctx, dir)
}
