package sessions

import (
	"bufio"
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

// removedDir, in .agentfs/, has a note for each transcript's file that lost its
// name while some process had it open, unless that was by an edit or a move. Its
// first line is the fate. The file's references follow, so a sweep spares its blobs.
const removedDir = "removed"

// fate says what has become of a file that has lost its name.
type fate string

const (
	removed fate = "removed"
	// superseded leaves readers with the file, and sends writers to the new one.
	superseded fate = "superseded"
	// copiedTo is followed by the name in the artifact directory where all go on.
	copiedTo fate = "copied to "
)

// noteName has the time too, since a later file may get the inode's number.
func noteName(stamp store.Stamp) string {
	return fmt.Sprintf("%s/%d-%d", removedDir, stamp.Inode, stamp.Modified)
}

// fateOf returns "" for a file that has no note.
func fateOf(st *store.Store, stamp store.Stamp) fate {
	note, err := st.State().Open(noteName(stamp))
	if err != nil {
		return ""
	}
	defer note.Close()
	var noted fate
	if _, err := fmt.Fscanf(bufio.NewReader(note), "%q", &noted); err != nil {
		return removed
	}
	return noted
}

// RemoveExpired removes the notes for which Expired is true.
func RemoveExpired(st *store.Store) {
	notes, _ := st.State().ReadDir(removedDir)
	for _, e := range notes {
		if name := path.Join(removedDir, e.Name); Expired(st, name) {
			_ = st.State().Remove(name) // or the next call does
		}
	}
}

// Expired reports whether a name in .agentfs/ is the note of a removed transcript
// that nobody has open any more.
func Expired(st *store.Store, name string) bool {
	var inode uint64
	_, err := fmt.Sscanf(name, removedDir+"/%d-", &inode)
	return err == nil && !st.IsOpen(inode)
}

// noteRemoval prepares for the locked file to lose its name. The caller holds the pin.
func (t *Transcript) noteRemoval(stamp store.Stamp, what fate) error {
	st := t.catalog.store
	if RemoveExpired(st); !t.openElsewhere() {
		return nil
	}
	hashes, err := BlobsIn(t.file, 0, stamp.Size)
	if err != nil {
		return err
	}
	var refs bytes.Buffer
	fmt.Fprintf(&refs, "%q\n", what)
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
	if errors.Is(err, syscall.ENOSPC) { // removing files has to work
		err = nil
		t.linkAsNote(stamp)
	}
	if err == nil {
		t.noted = what
	}
	return err
}

// linkAsNote lets the file itself be its note, which takes no block of a full disk.
func (t *Transcript) linkAsNote(stamp store.Stamp) {
	note, err := t.catalog.store.State().Locate(noteName(stamp))
	if err != nil {
		return
	}
	defer note.Close()
	_ = note.Unlink()
	_ = t.atName(func(name string) error {
		return t.catalog.located(name, func(l *store.Location) error { return l.Link(note) })
	})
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
	if err = t.noteRemoval(stamp, removed); err == nil {
		err = drop()
	}
	if err != nil {
		t.noted = ""
	} else if t.noted != "" {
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
func (t *Transcript) Hide(size int64) {
	t.retain()
	t.hiddenAt.Store(size + 1)
}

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
	unlockStore, err := s.catalog.store.LockShared(ctx)
	if err != nil {
		return err
	}
	defer unlockStore()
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

// Remove moves the session, its artifacts and oh-my-pi's backups of it to
// the trash, as one batch. It deletes the temporary files, and no blob.
func (s *Session) Remove(ctx context.Context) error {
	c, t := s.catalog, s.Transcript()
	unlockStore, err := c.store.LockShared(ctx)
	if err != nil {
		return err
	}
	defer unlockStore()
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
