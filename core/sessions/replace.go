package sessions

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"

	"agentfs/core/blobstore"
	"agentfs/core/internal/persist"
	"agentfs/core/store"
)

// version is a state of the stored file, enough to find what was appended since.
type version struct {
	inode uint64
	size  int64
	whole int64 // where its last whole line ends
}

// Replace persists content in place of the transcript, whole or not at all, and
// waits for the disk. Open handles go on in the new file.
func (t *Transcript) Replace(content io.Reader) error {
	_, err := t.replace(content, nil)
	return err
}

// replace is Replace. If content is an edit of base, the lines that others have
// appended since follow it, and the result is the base for a further edit.
func (t *Transcript) replace(content io.Reader, base *version) (version, error) {
	b := t.catalog.newBatch()
	defer b.end()
	if err := b.pin(); err != nil {
		return version{}, err
	}
	// Beside the session's own file: a move may rename the artifact directory.
	temp, err := t.catalog.dir.CreateTemp(t.session.project())
	if err != nil {
		return version{}, err
	}
	defer temp.Discard()
	written, err := t.persistTo(temp, content, b)
	if err != nil {
		return written, err
	}

	stamp, err := t.lock(forWriting)
	if err != nil {
		return written, err
	}
	defer t.unlock()
	if base != nil && stamp.Inode == base.inode && stamp.Size > base.size {
		if err := t.carry(temp, written, base.whole, stamp.Size); err != nil {
			return written, err
		}
	}
	name, _, err := t.locate()
	if err == nil {
		err = temp.Chmod(fs.FileMode(stamp.Mode).Perm())
	}
	if err == nil {
		err = t.catalog.dir.Rename(temp.Name(), name)
	}
	if err == nil {
		t.catalog.syncDirs(path.Dir(name))
	}
	return written, err
}

// persistTo writes content's stored form to temp, and syncs it.
func (t *Transcript) persistTo(temp *store.File, content io.Reader, b *batch) (v version, err error) {
	var texts []string
	nextLine := int64(1)
	commit := func(lines []byte) error {
		res, err := b.persist(lines)
		if err != nil {
			return err
		}
		saved, err := t.saveCuts(res.Cuts, nextLine)
		if err != nil {
			return err
		}
		texts = append(texts, saved...)
		nextLine += int64(bytes.Count(res.Stored, []byte("\n")))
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
	if err != nil {
		return v, err
	}
	return t.syncTemp(temp, 0)
}

// carry copies a range of the locked file to the end of temp, and syncs it.
func (t *Transcript) carry(temp *store.File, written version, from, to int64) error {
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
	_, err := t.syncTemp(temp, written.whole)
	return err
}

// syncTemp flushes the blobs that temp names from an offset on, and then temp.
func (t *Transcript) syncTemp(temp *store.File, from int64) (version, error) {
	stamp, err := temp.Stamp()
	if err != nil {
		return version{}, err
	}
	var hashes []blobstore.Hash
	whole, err := findRefs(temp, from, stamp.Size, func(_ int64, ref persist.Ref) error {
		if hash, ok := blobstore.ParseHash(ref.Name); ok {
			hashes = append(hashes, hash)
		}
		return nil
	})
	if err == nil {
		err = t.catalog.blobs.Sync(hashes)
	}
	if err == nil {
		err = temp.Sync()
	}
	return version{stamp.Inode, stamp.Size, whole}, err
}

// Detach returns a transcript that keeps today's content after a Replace, as a
// file does that is deleted while open. It lasts until its one handle is closed.
func (t *Transcript) Detach() (*Transcript, *Handle, error) {
	detached := &Transcript{session: t.session, catalog: t.catalog, subagent: t.subagent}
	h, err := detached.Open(os.O_RDONLY)
	detached.detached = true
	return detached, h, err
}
