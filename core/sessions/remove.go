package sessions

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"syscall"

	"agentfs/core/internal/discard"
	"agentfs/core/internal/persist"
	"agentfs/core/store"
)

// removedDir, in .agentfs/, has a note for each transcript that was removed while
// some process had it open. The note tells that process that the file was not
// merely replaced. It lists the file's references, so a sweep spares its blobs.
const removedDir = "removed"

// noteName has the time too, since a later file may get the inode's number.
func noteName(stamp store.Stamp) string {
	return fmt.Sprintf("%s/%d-%d", removedDir, stamp.Inode, stamp.Modified)
}

func wasRemoved(st *store.Store, stamp store.Stamp) bool {
	_, err := st.State().Stamp(noteName(stamp))
	return err == nil
}

// Expired reports whether a name in .agentfs/ is the note of a removed transcript
// that nobody has open any more.
func Expired(st *store.Store, name string) bool {
	var inode uint64
	_, err := fmt.Sscanf(name, removedDir+"/%d-", &inode)
	return err == nil && !st.IsOpen(inode)
}

// noteRemoval prepares for the locked file to lose its name. The caller holds the pin.
func (t *Transcript) noteRemoval(stamp store.Stamp) error {
	st := t.catalog.store
	notes, _ := st.State().ReadDir(removedDir)
	for _, e := range notes {
		if name := path.Join(removedDir, e.Name); Expired(st, name) {
			_ = st.State().Remove(name)
		}
	}
	if !t.openElsewhere() {
		return nil
	}
	hashes, err := BlobsIn(t.file, 0, stamp.Size)
	if err != nil {
		return err
	}
	var refs bytes.Buffer
	for _, hash := range hashes {
		fmt.Fprintln(&refs, persist.RefPrefix+hash.String())
	}
	err = st.State().MkdirAll(removedDir)
	var note *store.File
	if err == nil {
		note, err = st.State().OpenFile(noteName(stamp), os.O_WRONLY|os.O_CREATE)
	}
	if err == nil {
		defer note.Close()
		_, err = note.Write(refs.Bytes())
	}
	if errors.Is(err, syscall.ENOSPC) { // on a full disk, removing files has to work
		err = nil
	}
	t.unlinked = err == nil
	return err
}

// openElsewhere reports whether the locked file is open for more than this lock.
func (t *Transcript) openElsewhere() bool {
	t.unmark()
	open := len(t.handles) > 0 || t.catalog.store.IsOpen(t.inode.Load())
	t.unmark = t.catalog.store.MarkOpen(t.inode.Load())
	return open
}

// remove runs drop, which takes the name from the file. The caller holds the pin.
func (t *Transcript) remove(ctx context.Context, drop func() error) error {
	stamp, err := t.lock(ctx, forReading)
	if err != nil {
		return err
	}
	defer t.unlock()
	if err = t.noteRemoval(stamp); err == nil {
		err = drop()
	}
	if t.unlinked = t.unlinked && err == nil; t.unlinked {
		t.follow(false)
	}
	return err
}

// Clear empties a session's transcript, as creating its name anew would: those
// who are reading it keep their content.
func (t *Transcript) Clear(ctx context.Context) error {
	err := t.empty(ctx, true, false)
	if err == nil {
		t.hiddenAt.Store(0)
	}
	return err
}

// Unlink is Clear and then Hide, and the content counts as removed.
func (t *Transcript) Unlink(ctx context.Context) error {
	err := t.empty(ctx, true, true)
	if err == nil {
		t.Hide(0)
	}
	return err
}

// Hide has Hidden report true in this process while the stored file has the given
// size. It stands for removing the name, since the file is what makes the session.
func (t *Transcript) Hide(size int64) { t.hiddenAt.Store(size + 1) }

// Hidden reports whether the transcript has not been written since Hide.
func (t *Transcript) Hidden() bool {
	at := t.hiddenAt.Load()
	if at == 0 {
		return false
	}
	stamp, err := t.StatStored()
	return err != nil || stamp.Size == at-1 || !t.hiddenAt.CompareAndSwap(at, 0)
}

// RemoveArtifact moves a file of the artifact directory to the trash.
func (s *Session) RemoveArtifact(ctx context.Context, name string) error {
	unpin, err := s.catalog.store.PinContext(ctx)
	if err != nil {
		return err
	}
	defer unpin()
	return s.removeArtifact(ctx, name)
}

func (s *Session) removeArtifact(ctx context.Context, name string) error {
	drop := func(transcript *store.File) error {
		it := s.item(name, transcript)
		return s.InArtifactDir(func(dir string) error { return s.catalog.discard(ctx, it, path.Join(dir, name)) })
	}
	if !IsSubagent(name) {
		return drop(nil)
	}
	t := s.Subagent(name)
	return t.remove(ctx, func() error { return drop(t.file) })
}

// RemoveContext moves the session, its artifacts and oh-my-pi's backups of it to
// the trash, as one batch. It deletes the temporary files, and no blob.
func (s *Session) RemoveContext(ctx context.Context) error {
	c, t := s.catalog, s.Transcript()
	unpin, err := c.store.PinContext(ctx)
	if err != nil {
		return err
	}
	defer unpin()
	ctx = discard.Together(ctx)
	err = s.eachArtifact(".", func(name string, err error) error {
		if err != nil {
			return err
		}
		return ignoreMissing(s.removeArtifact(ctx, name))
	})
	if err == nil {
		err = s.discardBackups(ctx)
	}
	if err != nil {
		return err
	}
	return t.remove(ctx, func() error {
		it := s.item("", t.file)
		unlock, err := c.lock(ctx, false)
		if err != nil {
			return err
		}
		defer unlock()
		c.announce()
		if err := c.discard(ctx, it, s.File()); err != nil {
			return err
		}
		c.forget(s)
		return errors.Join(c.dir.RemoveAll(artifactDir(s.File())), c.store.State().RemoveAll(s.TempDir()))
	})
}
