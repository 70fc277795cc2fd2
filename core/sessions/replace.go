package sessions

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"path"
	"syscall"

	"agentfs/core/store"
	"agentfs/core/transcript"
	"agentfs/core/trash"
)

// Replace persists content in place of the transcript, whatever that has become,
// whole or not at all, and waits for the disk. Open handles go on in the new file.
func (t *Transcript) Replace(ctx context.Context, content io.Reader) error {
	_, err := t.replace(ctx, content, edited, nil)
	return err
}

// Supersede is Replace as a rename over the transcript does it: those who
// are reading it keep their content.
func (t *Transcript) Supersede(ctx context.Context, content io.Reader) error {
	_, err := t.replace(ctx, content, superseded, nil)
	return err
}

// Rewrite is Replace for content that was made from base. What has been appended since
// follows it. After any other change it fails with ESTALE. It returns the base for a
// further Rewrite of content.
func (t *Transcript) Rewrite(ctx context.Context, base transcript.Version, content io.Reader) (transcript.Version, error) {
	return t.replace(ctx, content, edited, &base)
}

func (t *Transcript) replace(ctx context.Context, content io.Reader, what fate, base *transcript.Version) (next transcript.Version, _ error) {
	defer t.joinProject(ctx)
	b := t.newBatch(ctx)
	defer b.end()
	if err := b.lockStore(); err != nil {
		return next, err
	}
	// Beside the session's own file: a move may rename the artifact directory.
	temp, err := t.catalog.dir.CreateTemp(t.session().project())
	if err != nil {
		return next, err
	}
	defer temp.Discard()
	written, err := t.persistTo(temp, content, b)
	if err != nil {
		return next, err
	}

	stamp, err := t.lock(ctx, forWriting)
	if err != nil {
		return next, err
	}
	defer t.unlock()
	if base != nil {
		if err := t.carry(temp, written, *base, stamp); err != nil {
			return next, err
		}
	}
	var k keeper
	if !trash.StartsWith(temp, t.file) {
		guard := new(trash.Guard)
		defer guard.Commit()
		k = guard
	}
	err = t.swapIn(temp, stamp, what, k, func(from, to string) error {
		if now, err := t.catalog.dir.Stamp(to); err != nil || now.Inode != stamp.Inode || now.Size != stamp.Size {
			return cmp.Or(err, store.Errorf(syscall.ESTALE, "another program has just changed the transcript"))
		}
		err := t.catalog.dir.Rename(from, to)
		if err == nil {
			t.catalog.syncDirs(path.Dir(to))
		}
		return err
	})
	if err == nil && base == nil {
		t.hiddenAt.Store(0)
	}
	return written.version(0, 0), err
}

// swapIn has rename put temp in the place of the locked file, with that one's permissions.
// k, unless it is nil, keeps the old file. The caller holds the store's shared lock.
func (t *Transcript) swapIn(temp *store.File, old store.Stamp, what fate, k keeper, rename func(from, to string) error) error {
	if err := temp.Chmod(fs.FileMode(old.Mode).Perm()); err != nil {
		return err
	}
	return t.dropName(old, what, func() error {
		if k == nil {
			return t.atName(func(name string) error { return rename(temp.Name(), name) })
		}
		n := t.name.Load()
		it := n.session.item(n.subagent)
		return t.atName(func(name string) error {
			return t.catalog.replaceKeeping(k, it, name, func() error { return rename(temp.Name(), name) })
		})
	})
}

// persistTo writes content's stored form to temp, and syncs it.
func (t *Transcript) persistTo(temp *store.File, content io.Reader, b *batch) (sums checksums, err error) {
	var texts []string
	nextLine := int64(1)
	commit := func(lines []byte) error {
		res, err := b.persist(lines)
		if err != nil {
			return err
		}
		saved, err := t.saveCuts(b.ctx, res.Cuts, nextLine)
		if err != nil {
			return err
		}
		texts = append(texts, saved...)
		nextLine += int64(bytes.Count(res.Stored, []byte("\n")))
		_, err = io.MultiWriter(&sums, temp).Write(res.Stored)
		return err
	}
	line := lineBuffer{total: &t.catalog.held}
	defer line.reset()
	for piece := make([]byte, chunkSize); err == nil; {
		n, readErr := content.Read(piece)
		if err = line.feed(piece[:n], commit); err == nil {
			err = readErr
		}
	}
	if errors.Is(err, io.EOF) {
		err = commit(line.held)
	}
	if err == nil {
		err = t.syncTexts(texts)
	}
	if err == nil {
		err = t.syncTemp(temp, 0)
	}
	return sums, err
}

// carry copies what the locked file has gained since base to the end of temp, and syncs that.
func (t *Transcript) carry(temp *store.File, written checksums, base transcript.Version, stamp store.Stamp) error {
	if grew, err := startsWith(t.file, stamp.Size, base.Checked, uint32(base.Checksum)); !grew {
		return cmp.Or(err, store.Errorf(syscall.ESTALE, "the transcript was rewritten after this edit began, so the edit was not applied"))
	}
	if err := t.updateIndex(stamp); err != nil {
		return err
	}
	if now := t.index.version(); now.TextSize == base.TextSize && now.Checksum == base.Checksum {
		return nil
	}
	if written.whole < written.size {
		if _, err := temp.Write([]byte("\n")); err != nil {
			return err
		}
	}
	if err := temp.CopyFrom(t.file, base.Checked, stamp.Size-base.Checked); err != nil {
		return err
	}
	if err := t.syncTexts(t.unsynced); err != nil {
		return err
	}
	return t.syncTemp(temp, written.whole)
}

// syncTemp flushes the blobs that temp names from an offset on, and then temp.
func (t *Transcript) syncTemp(temp *store.File, from int64) error {
	hashes, err := BlobsIn(temp, from, math.MaxInt64)
	if err == nil {
		err = t.catalog.blobs.Sync(hashes)
	}
	if err == nil {
		err = temp.Sync()
	}
	return err
}
