package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"agentfs/core/files/internal/journal"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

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
	return f.with(ctx, store.Exclusive, func(j *journal.Journal) error {
		if j == nil || !j.Hides() {
			return nil
		} else if err := j.Damage(); err != nil {
			return err
		}
		if err := f.keepingTimes(func() error { return j.Compact(f.stored, f.tree.store) }); err != nil || !j.Hides() {
			return err
		}
		return errors.New("there was no room to finish")
	})
}
