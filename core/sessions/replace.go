package sessions

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"syscall"

	"agentfs/core/store"
	"agentfs/core/transcript"
	"agentfs/core/trash"
)

// Replace persists content in place of the transcript, whatever that has
// become, whole or not at all, and waits for the disk. Open handles go on in the
// new file.
func (t *Transcript) Replace(ctx context.Context, content io.Reader) error {
	_, err := t.replace(ctx, content, func(*store.File, checksums, store.Stamp) error { return nil })
	if err == nil {
		t.hiddenAt.Store(0)
	}
	return err
}

// Supersede is Replace as a rename over the transcript does it: those who
// are reading it keep their content.
func (t *Transcript) Supersede(ctx context.Context, content io.Reader) error {
	_, err := t.replace(ctx, content, func(_ *store.File, _ checksums, old store.Stamp) error { return t.linkIfOpen(old, superseded) })
	if err == nil {
		t.hiddenAt.Store(0)
	}
	return err
}

// Rewrite replaces the content, whole or not at all, with one that was made from
// base. What has been appended since follows it. After any other change it fails
// with ESTALE. It returns the base for a further Rewrite of content.
func (t *Transcript) Rewrite(ctx context.Context, base transcript.Version, content io.Reader) (transcript.Version, error) {
	written, err := t.replace(ctx, content, func(temp *store.File, written checksums, old store.Stamp) error {
		if grew, err := startsWith(t.file, old.Size, base.Checked, uint32(base.Checksum)); !grew {
			return cmp.Or(err, store.Errorf(syscall.ESTALE, "the transcript was rewritten after this edit began, so the edit was not applied"))
		}
		if err := t.updateIndex(old); err != nil {
			return err
		}
		if now := t.index.version(); now.TextSize == base.TextSize && now.Checksum == base.Checksum {
			return nil
		}
		return t.carry(temp, written, base.Checked, old.Size)
	})
	return written.version(0, 0), err
}

// replace persists content to a new file, and renames that over the transcript.
// Just before, under the lock, prepare may add to the new file or refuse.
func (t *Transcript) replace(ctx context.Context, content io.Reader, prepare func(temp *store.File, written checksums, old store.Stamp) error) (checksums, error) {
	defer t.joinProject(ctx)
	b := t.newBatch(ctx)
	defer b.end()
	if err := b.lockStore(); err != nil {
		return checksums{}, err
	}
	// Beside the session's own file: a move may rename the artifact directory.
	temp, err := t.catalog.dir.CreateTemp(t.session().project())
	if err != nil {
		return checksums{}, err
	}
	defer temp.Discard()
	written, err := t.persistTo(temp, content, b)
	if err != nil {
		return written, err
	}

	stamp, err := t.lock(ctx, forWriting)
	if err != nil {
		return written, err
	}
	defer t.unlock()
	if err := cmp.Or(prepare(temp, written, stamp), temp.Chmod(fs.FileMode(stamp.Mode).Perm())); err != nil {
		return written, err
	}
	rename := func(name string) error {
		if now, err := t.catalog.dir.Stamp(name); err != nil || now.Inode != stamp.Inode || now.Size != stamp.Size {
			return cmp.Or(err, store.Errorf(syscall.ESTALE, "another program has just changed the transcript"))
		}
		err := t.catalog.dir.Rename(temp.Name(), name)
		if err == nil {
			t.catalog.syncDirs(path.Dir(name))
		}
		return err
	}
	if trash.StartsWith(temp, t.file) {
		err = t.atName(rename)
	} else {
		var guard trash.Guard
		err = t.replaceKeeping(&guard, rename)
		guard.Commit()
	}
	if err != nil {
		t.fate = ""
	} else if t.fate != "" {
		t.follow(true)
	}
	return written, err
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
		sums.add(res.Stored)
		_, err = temp.Write(res.Stored)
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

// carry copies a range of the locked file to the end of temp, and syncs it.
func (t *Transcript) carry(temp *store.File, written checksums, from, to int64) error {
	if written.whole < written.size {
		if _, err := temp.Write([]byte("\n")); err != nil {
			return err
		}
	}
	if err := temp.CopyFrom(t.file, from, to-from); err != nil {
		return err
	}
	if err := t.syncTexts(t.unsynced); err != nil {
		return err
	}
	return t.syncTemp(temp, written.whole)
}

// syncTemp flushes the blobs that temp names from an offset on, and then temp.
func (t *Transcript) syncTemp(temp *store.File, from int64) error {
	stamp, err := temp.Stamp()
	if err != nil {
		return err
	}
	hashes, err := BlobsIn(temp, from, stamp.Size)
	if err == nil {
		err = t.catalog.blobs.Sync(hashes)
	}
	if err == nil {
		err = temp.Sync()
	}
	return err
}
