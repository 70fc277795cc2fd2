package files

import (
	"context"
	"io"
	"maps"
	"path"

	"agentfs/core/blobstore"
	"agentfs/core/files/internal/journal"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// Usage returns the disk that the files below a directory of the tree take,
// with the blobs that they refer to, in whole blocks.
func Usage(ctx context.Context, st *store.Store, dir string) (disk int64, _ error) {
	blobs, seen := map[blobstore.Hash]int64{}, map[uint64]bool{}
	count := func(e transcript.Entry) error {
		if e.Err != nil || seen[e.Stamp.Inode] {
			return e.Err
		}
		seen[e.Stamp.Inode] = true
		disk += journal.OnDisk(e.Stamp.Size)
		if e.Transcript == nil {
			return nil
		}
		more, err := e.Transcript.Blobs(ctx)
		maps.Copy(blobs, more)
		return err
	}
	err := walker{tree: newTree(st), visit: count, now: kinds{}}.walk(ctx, path.Join(treeDir, dir))
	for _, size := range blobs {
		disk += journal.OnDisk(size)
	}
	return disk, err
}

// CompressionSaving returns by how many bytes compression has made a file smaller.
// name is in the state directory.
func (t *Tree) CompressionSaving(ctx context.Context, name string) (saving int64, _ error) {
	f, err := t.OpenStoredFile(ctx, name)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	err = f.with(ctx, store.Shared, func(j *journal.Journal) error {
		if j != nil {
			saving = j.CompressionSaving()
		}
		return nil
	})
	return saving, err
}

// StoredText reads the text of a file as it is now, whatever its mode, without its blobs
// and its holes. It passes over what is damaged. name is in the state directory.
func (t *Tree) StoredText(ctx context.Context, name string) (io.ReadCloser, error) {
	f, err := t.OpenStoredFile(ctx, name)
	if err != nil {
		return nil, err
	}
	return &textReader{File: f, ctx: ctx, end: -1}, nil
}

type textReader struct {
	*File
	ctx      context.Context
	off, end int64
}

func (r *textReader) Read(p []byte) (n int, _ error) {
	err := r.with(r.ctx, store.Shared, func(j *journal.Journal) (err error) {
		if j, err = r.orOrdinary(j); err != nil {
			return err
		}
		if r.end < 0 { // a fast writer must not keep the reader going
			r.end = j.Summary().Size
		}
		n, r.off, err = j.NextText(r.stored, p, r.off, r.end)
		return err
	})
	return n, err
}

// Estimate predicts Usage for files that are not in a tree yet, once compressed. The zero value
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
