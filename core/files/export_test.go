package files

import (
	"context"
	"strings"

	"agentfs/core/blobstore"
	"agentfs/core/files/internal/journal"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// Report is what the tests check of a stored file.
type Report struct {
	Size                       int64
	Blobs                      map[blobstore.Hash]int64
	Transcript, Torn, Leftover bool
	Unlinked                   bool
	Stamp                      store.Stamp
	Err                        error
}

// Reports describes each regular file, with nothing cached, by its name in the state directory.
func Reports(ctx context.Context, st *store.Store) (map[string]Report, error) {
	t, found := newTree(st), map[string]Report{}
	err := t.Walk(ctx, func(e transcript.Entry) error {
		r := Report{Stamp: e.Stamp, Size: e.Stamp.Size, Err: e.Err, Unlinked: e.Path == "", Leftover: t.Abandoned(e)}
		if file, ok := e.Transcript.(fileTranscript); ok {
			r.Err = file.examine(ctx, func(_ *File, j *journal.Journal) error {
				r.Size, r.Transcript, r.Blobs, r.Torn = j.Summary().Size, !j.Verbatim(), j.Blobs(), j.Torn()
				return j.Damage()
			})
		}
		found[strings.TrimPrefix(e.StoredPath, stateDir)] = r
		return nil
	})
	return found, err
}
