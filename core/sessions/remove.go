package sessions

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"syscall"

	"agentfs/core/trash"
)

// remove runs drop, which takes the name from the file. The caller holds the store's shared lock.
func (t *Transcript) remove(ctx context.Context, drop func() error) error {
	stamp, err := t.lock(ctx, forReading)
	if err != nil {
		return err
	}
	defer t.unlock()
	return t.dropName(stamp, removed, drop)
}

// truncate empties the transcript, also for those who are reading it.
func (t *Transcript) truncate(ctx context.Context) error { return t.empty(ctx, edited, &t.truncated) }

// empty replaces the transcript with an empty file, and gives the old one to k.
func (t *Transcript) empty(ctx context.Context, what fate, k keeper) error {
	if stamp, err := t.StatStored(); err != nil || stamp.Size == 0 && what == edited {
		return err
	}
	unlock, err := t.catalog.store.LockShared(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	stamp, err := t.lock(ctx, forWriting)
	if err != nil {
		return err
	}
	defer t.unlock()
	// ext4 would start to write out, at close, all that follows a needless truncation.
	if stamp.Size == 0 && (what == edited || !t.openElsewhere()) {
		return nil
	}
	temp, err := t.catalog.dir.CreateTemp(t.session().project())
	if err == nil {
		defer temp.Discard()
		err = t.swapIn(temp, stamp, what, k, t.catalog.dir.Rename)
	}
	// A file that has lost its name, or on a full disk any, is truncated in place.
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOSPC) {
		t.index.reset()
		return t.file.Truncate(0)
	}
	return err
}

// Clear empties a session's transcript, as creating its name anew would: those
// who are reading it keep their content.
func (t *Transcript) Clear(ctx context.Context) error {
	err := t.empty(ctx, superseded, &t.truncated)
	if err == nil {
		t.hiddenAt.Store(0)
	}
	return err
}

// Unlink is Clear and then Hide, and the content counts as removed.
func (t *Transcript) Unlink(ctx context.Context, removal *trash.Removal) error {
	err := t.empty(ctx, superseded, removal)
	if err == nil {
		t.Hide(0)
	}
	return err
}

// Hide has Hidden report true in this process while the stored file has the given
// size. It stands for removing the name, since the file is what makes the session.
func (t *Transcript) Hide(size int64) {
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
func (s *Session) RemoveArtifact(ctx context.Context, name string, removal *trash.Removal) error {
	unlockStore, err := s.catalog.store.LockShared(ctx)
	if err != nil {
		return err
	}
	defer unlockStore()
	return s.removeArtifact(ctx, name, removal)
}

func (s *Session) removeArtifact(ctx context.Context, name string, removal *trash.Removal) error {
	drop := func() error {
		it := s.item(name)
		return s.at(name, func(stored string) error { return s.catalog.discard(removal, it, stored) })
	}
	if !IsSubagent(name) {
		return drop()
	}
	return s.Subagent(name).remove(ctx, drop)
}

// Remove moves the session, its artifacts and oh-my-pi's backups of it to
// the trash, as one batch. It deletes the temporary files, and no blob.
func (s *Session) Remove(ctx context.Context, removal *trash.Removal) error {
	c, t := s.catalog, s.Transcript()
	unlockStore, err := c.store.LockShared(ctx)
	if err != nil {
		return err
	}
	defer unlockStore()
	removal = cmp.Or(removal, new(trash.Removal))
	err = s.eachArtifact(".", func(name string, err error) error {
		if err != nil {
			return err
		}
		return ignoreMissing(s.removeArtifact(ctx, name, removal))
	})
	if err == nil {
		err = s.discardBackups(removal)
	}
	if err != nil {
		return err
	}
	return t.remove(ctx, func() error {
		it := s.item("")
		unlock, err := c.lock(ctx, false)
		if err != nil {
			return err
		}
		defer unlock()
		c.announce()
		if err := c.discard(removal, it, s.File()); err != nil {
			return err
		}
		c.forget(s)
		return errors.Join(c.dir.RemoveAll(artifactDir(s.File())), c.store.State().RemoveAll(s.TempDir()))
	})
}
