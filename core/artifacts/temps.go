package artifacts

import (
	"context"
	"errors"
	"os"
	"path"
	"sync/atomic"
	"syscall"
	"time"

	"agentfs/core/sessions"
	"agentfs/core/store"
	"agentfs/core/trash"
)

// ErrNotEmpty is the removal of a directory in which something still shows.
var ErrNotEmpty = store.Errorf(syscall.ENOTEMPTY, "it is not empty; rm -r deletes it with its content")

// Temps is the files that editors, sed and rsync put beside a session's
// transcript, and the two renames by which they save.
type Temps struct{ Folder }

// TempsOf returns a session's temporary files.
func TempsOf(st *store.Store, s *sessions.Session) Temps {
	return Temps{Folder{store: st, dir: st.State(), session: s, fixed: s.TempDir()}}
}

// successor is the transcript that a temporary file has become.
type successor struct {
	*sessions.Handle
	end atomic.Int64 // of the file, in its writer's own bytes
}

// RenameOver makes a file the session's transcript. What the open ones among its
// Files write from now on goes there.
func (t Temps) RenameOver(ctx context.Context, name string, open []*File) error {
	temp, err := t.openStored(name, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer temp.Close()
	info, err := temp.Stat()
	if err != nil {
		return err
	}
	target := t.session.Transcript()
	if err := target.Supersede(ctx, temp); err != nil {
		return err
	}
	// The content is in place, so the rename has succeeded whatever follows.
	ctx = context.WithoutCancel(ctx)
	err = errors.Join(target.Chmod(info.Mode().Perm()), target.Chtimes(time.Time{}, info.ModTime()), t.Remove(ctx, name, nil))
	for _, f := range open {
		err = errors.Join(err, f.become(ctx, target, info.Size()))
	}
	if err != nil {
		t.store.Log().Warn("the transcript was replaced, but not all of the rename was done", "session", t.session.ID(), "cause", err)
	}
	return nil
}

func (f *File) become(ctx context.Context, t *sessions.Transcript, size int64) error {
	if !f.Writes() {
		return nil
	}
	h, err := t.Open(ctx, os.O_WRONLY|f.flag&os.O_APPEND)
	if err != nil {
		return err
	}
	next := &successor{Handle: h}
	next.end.Store(size)
	if !f.successor.CompareAndSwap(nil, next) { // closed just now
		return h.Close()
	}
	return nil
}

// RenameAway gives name a copy of the transcript, and hides that. The stored
// session keeps its content until another takes its place, so an editor that dies
// now has lost nothing.
func (t Temps) RenameAway(ctx context.Context, name string) error {
	// Without the lock, fsck would report the copy as a leftover while it is being synced.
	unlockStore, err := t.store.LockShared(ctx)
	if err != nil {
		return err
	}
	defer unlockStore()
	return t.creating(ctx, name, func(stored string) error {
		temp, err := t.dir.CreateTemp(path.Dir(stored))
		if err != nil {
			return err
		}
		defer temp.Discard()
		before, err := t.session.Transcript().CopyTo(ctx, temp)
		if err == nil {
			err = t.dir.Rename(temp.Name(), stored)
		}
		if err == nil { // if a line has come since, the name stays
			t.session.Transcript().Hide(before.Size)
		}
		return err
	})
}

// RemoveSession removes the session, unless that would delete anything that shows.
func (t Temps) RemoveSession(ctx context.Context, removal *trash.Removal) error {
	own := t.session.Transcript()
	stamp, err := own.StatStored()
	kept, keptErr := Of(t.store, t.session).Names(Whole)
	temps, tempsErr := t.Names(Whole)
	if err := errors.Join(err, keptErr, tempsErr); err != nil {
		return err
	}
	if stamp.Size > 0 && !own.Hidden() || len(kept)+len(temps) > 0 {
		return ErrNotEmpty
	}
	return t.session.Remove(ctx, removal)
}
