package sessions

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"sync"

	"agentfs/core/blobstore"
	"agentfs/core/internal/persist"
	"agentfs/core/store"
)

// truncatedDir, in the artifact directory, holds the whole text of cut strings.
const truncatedDir = "truncated"

var persisters = sync.Pool{New: func() any { return new(persist.Persister) }}

// batch persists lines, and keeps gc from removing their blobs until it ends.
type batch struct {
	ctx         context.Context // of the one call that the batch serves
	catalog     *Catalog
	verbatim    bool
	persister   *persist.Persister
	unlockStore func()
}

func (t *Transcript) newBatch(ctx context.Context) *batch {
	return &batch{ctx: ctx, catalog: t.catalog, verbatim: t.name.Load().verbatim(), persister: persisters.Get().(*persist.Persister)}
}

// lockStore takes the store's shared lock, once. It must come before the transcript's lock.
func (b *batch) lockStore() (err error) {
	if b.unlockStore == nil {
		b.unlockStore, err = b.catalog.store.LockShared(b.ctx)
	}
	return err
}

func (b *batch) persist(lines []byte) (persist.Result, error) {
	if b.verbatim {
		return persist.Result{Stored: lines}, nil
	}
	res, err := b.persister.Lines(lines, func(data []byte) (blobstore.Hash, error) {
		if err := b.lockStore(); err != nil {
			return blobstore.Hash{}, err
		}
		return b.catalog.blobs.Put(data)
	})
	if err == nil && len(res.Cuts) > 0 { // without it, fsck would report the temporary file as a leftover
		err = b.lockStore()
	}
	return res, err
}

func (b *batch) end() {
	if b.unlockStore != nil {
		b.unlockStore()
	}
	b.persister.Trim()
	persisters.Put(b.persister)
}

// appendClean appends persisted lines if the file ends with a whole line, and
// reports whether it does.
func (t *Transcript) appendClean(b *batch, res persist.Result) (clean bool, err error) {
	stamp, err := t.lock(b.ctx, forWriting)
	if err != nil {
		return false, err
	}
	defer t.unlock()
	if b.verbatim != t.name.Load().verbatim() { // renamed just now
		return false, nil
	}
	if stamp.Size > 0 {
		var last [1]byte
		if _, err := t.file.ReadAt(last[:], stamp.Size-1); err != nil || last[0] != '\n' {
			return false, ignoreEOF(err)
		}
	}
	if err := t.saveCutsAt(b.ctx, res.Cuts, stamp, stamp.Size, 0); err != nil {
		return true, err
	}
	if err := t.appendAt(stamp.Size, res.Stored); err != nil {
		return true, err
	}
	t.noteAppend(stamp, stamp.Size)
	return true, nil
}

// appendAt appends all of p to the locked file, which has the given size, or none.
func (t *Transcript) appendAt(size int64, p []byte) error {
	n, err := t.file.Write(p)
	if err != nil && n > 0 {
		return errors.Join(err, t.file.Truncate(size))
	}
	return err
}

// saveCutsAt saves the cuts of lines that will stand skip lines after a stored
// offset of the locked file.
func (t *Transcript) saveCutsAt(ctx context.Context, cuts []persist.Cut, stamp store.Stamp, off int64, skip int) error {
	if len(cuts) == 0 {
		return nil
	}
	if err := t.updateIndex(stamp); err != nil {
		return err
	}
	line, err := t.index.lineAt(t.file, off)
	if err != nil {
		return err
	}
	names, err := t.saveCuts(ctx, cuts, line+int64(skip))
	t.unsynced = append(t.unsynced, names...)
	return err
}

// saveCuts writes each cut string's whole text, and returns the files' names.
func (t *Transcript) saveCuts(ctx context.Context, cuts []persist.Cut, firstLine int64) (names []string, err error) {
	for _, cut := range cuts {
		name := fmt.Sprintf("%d.%s.txt", firstLine+int64(cut.Line), blobstore.Sum(cut.Text).String()[:12])
		err := t.session().MakeArtifactDir(ctx)
		if err == nil {
			err = t.session().at(truncatedDir, func(dir string) error { return t.saveText(dir, name, cut.Text) })
		}
		if err != nil {
			return names, fmt.Errorf("saving the whole text of a long string: %w", err)
		}
		names = append(names, name)
	}
	return names, nil
}

func (t *Transcript) saveText(dir, name string, text []byte) error {
	if err := t.catalog.dir.Mkdir(dir); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	temp, err := t.catalog.dir.CreateTemp(dir)
	if err != nil {
		return err
	}
	defer temp.Discard()
	if _, err := temp.Write(text); err != nil {
		return err
	}
	// One that is there has the same text, and may be on the disk already.
	if old, err := t.catalog.dir.Stamp(path.Join(dir, name)); err == nil && old.Size == int64(len(text)) {
		return nil
	}
	return t.catalog.dir.Rename(temp.Name(), path.Join(dir, name))
}

// syncTexts flushes files from saveCuts, and the directories that lead to them.
func (t *Transcript) syncTexts(names []string) error {
	if len(names) == 0 {
		return nil
	}
	for _, name := range slices.Concat(names, []string{".", "..", "../.."}) {
		err := t.session().at(path.Join(truncatedDir, name), t.catalog.dir.Sync)
		if ignoreMissing(err) != nil {
			return err
		}
	}
	return nil
}

// syncBlobs flushes the blobs that the file names, and the texts of its cuts.
func (t *Transcript) syncBlobs(ctx context.Context) error {
	var hashes []blobstore.Hash
	var texts []string
	var before index
	err := t.view(ctx, func() error {
		before, hashes, texts = t.index, t.index.Hashes(t.index.synced), slices.Clone(t.unsynced)
		return nil
	})
	if err != nil {
		return err
	}
	if err := errors.Join(t.catalog.blobs.Sync(hashes), t.syncTexts(texts)); err != nil {
		return err
	}
	if err := t.mu.Acquire(ctx); err != nil {
		return err
	}
	defer t.mu.Unlock()
	if t.index.generation == before.generation && len(before.missing) == 0 {
		t.index.synced = before.whole
	}
	t.unsynced = slices.DeleteFunc(t.unsynced, func(name string) bool { return slices.Contains(texts, name) })
	return nil
}
