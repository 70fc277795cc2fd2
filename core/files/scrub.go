package files

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"agentfs/core/blobstore"
	"agentfs/core/files/internal/journal"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// This file removes text from stored files so that no form of it stays on the disk, for gc
// and redact. No old version goes to the trash, and a file keeps its size and its inode.

// EditTick is how far an edit moves a file's mtime: too little to reorder an agent's
// sessions, and enough for import to see that the file is no longer its source's copy.
const EditTick = time.Microsecond

// Edit replaces bytes with as many others.
type Edit = journal.Edit

// ApplyEdits changes p, which holds a file's bytes from the offset off on.
func ApplyEdits(p []byte, off int64, edits []Edit) { journal.ApplyEdits(p, off, edits) }

// ErrStale says that a file no longer has the bytes that an Edit was to replace.
var ErrStale = errors.New("it changed while it was being edited")

// CheckEdits fails with ErrStale unless content has each edit's old bytes.
func CheckEdits(content io.ReaderAt, edits []Edit) error {
	for _, e := range edits {
		now := make([]byte, len(e.Old))
		if _, err := content.ReadAt(now, e.Off); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if !bytes.Equal(now, e.Old) {
			return ErrStale
		}
	}
	return nil
}

// DropHidden removes from every stored transcript the text that overwrites and
// truncations have hidden. It goes on after an error, and needs no other lock held.
func (t *Tree) DropHidden(ctx context.Context) (errs error) {
	err := t.Walk(ctx, func(e transcript.Entry) error {
		if file, ok := e.Transcript.(fileTranscript); ok {
			e.Err = file.dropHidden(ctx)
		}
		if e.Err != nil && !errors.Is(e.Err, fs.ErrNotExist) {
			errs = errors.Join(errs, fmt.Errorf("%s may keep overwritten text: %w", e.StoredPath, e.Err))
		}
		return nil
	})
	return errors.Join(errs, err)
}

func (t fileTranscript) dropHidden(ctx context.Context) error {
	f, err := t.node.openNamed(ctx, os.O_RDWR)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Scrub(ctx, nil, nil)
}

// Scrub applies edits, replaces the blobs that are keys of blobs with others of the same
// size, and drops all hidden text. It can be interrupted and repeated.
func (f *File) Scrub(ctx context.Context, edits []Edit, blobs map[blobstore.Hash]blobstore.Hash) error {
	return f.with(ctx, store.Exclusive, func(j *journal.Journal) error {
		if len(edits)+len(blobs) == 0 && (j == nil || !j.Hides()) {
			return nil
		}
		defer f.tree.changes.Add(1)
		if j == nil {
			return EditInPlace(f.stored, edits)
		}
		if err := j.Damage(); err != nil {
			return err
		}
		read := func(_ context.Context, p []byte, off int64) (int, error) {
			return j.ReadAt(f.stored, &f.reader, p, off)
		}
		if err := CheckEdits(transcript.ReaderAt(ctx, read), edits); err != nil {
			return err
		}
		info, err := fstat(f.stored)
		if err != nil {
			return err
		}
		mtime := cmp.Or(j.Summary().Mtime, info.Mtime)
		if len(edits)+len(blobs) > 0 {
			mtime = mtime.Add(EditTick)
		}
		err = errors.Join(j.Rewrite(f.stored, f.tree.store, edits, blobs, mtime), f.stored.SetTimes(info.Atime, mtime))
		if err == nil && j.Hides() {
			return errors.New("there was no room to finish")
		}
		return err
	})
}

// EditInPlace applies edits to a plain file that the caller has locked, and syncs it.
func EditInPlace(f *store.File, edits []Edit) error {
	if err := CheckEdits(f, edits); err != nil {
		return err
	}
	info, err := fstat(f)
	if err != nil {
		return err
	}
	for _, e := range edits {
		if err := f.WriteAllAt(e.New, e.Off); err != nil {
			return err
		}
	}
	return errors.Join(f.SetTimes(info.Atime, info.Mtime.Add(EditTick)), f.Sync())
}

// Condition is what a stored file has besides the bytes that a reader is shown.
type Condition struct {
	Blobs map[blobstore.Hash]int64
	// Hidden says that it may have overwritten or truncated text.
	Hidden bool
	// Damaged says that its header, a record or its table is unreadable.
	Damaged bool
}

// Condition reads the file's records, and none of its text.
func (f *File) Condition(ctx context.Context) (c Condition, err error) {
	err = f.with(ctx, store.Shared, func(j *journal.Journal) error {
		if j == nil {
			c.Damaged = hasLostItsStart(f.stored, f.node.Path())
		} else {
			c = Condition{Blobs: j.Blobs(), Hidden: j.Hides(), Damaged: j.Damage() != nil}
		}
		return nil
	})
	if errors.Is(err, journal.ErrStartLost) {
		return Condition{Damaged: true}, nil
	}
	return c, err
}

// ScanStored gives visit all text that could be got out of the stored file, in pieces and
// with repeats, also what is hidden or what only a repair would recover.
func (f *File) ScanStored(ctx context.Context, visit func(io.Reader) error) error {
	return f.locked(ctx, store.Shared, func() error {
		stamp, err := f.stored.Stamp()
		if err != nil {
			return err
		}
		return journal.ScanStored(f.stored, stamp.Size, visit)
	})
}
