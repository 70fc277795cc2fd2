package sessions

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"agentfs/core/blobstore"
	"agentfs/core/store"
	"agentfs/core/transcript"
	"agentfs/core/trash"
)

// A Catalog is the trash's engine for all paths outside files/. Those in agent/ and
// archive/ belong to no session, and are the same in the store as in a mount.
var _ trash.Engine = (*Catalog)(nil)

// mountPath is sessions/<session>/<file>, or sessions/<session>/<agent or artifacts>/<artifact>.
type mountPath struct{ session, file, artifact string }

func parseMountPath(name string) (p mountPath, inSession bool) {
	rest, inSession := strings.CutPrefix(name, "sessions/")
	p.session, p.file, _ = strings.Cut(rest, "/")
	if _, artifact, ok := strings.Cut(p.file, "/"); ok {
		p.file, p.artifact = "", artifact
	}
	return p, inSession
}

// storedName returns the name in the store's sessions/.
func (p mountPath) storedName(s *Session) string {
	switch {
	case p.artifact != "":
		return path.Join(artifactDir(s.File()), p.artifact)
	case p.file == ownName:
		return s.File()
	}
	return path.Join(s.project(), p.file) // oh-my-pi's backup of it
}

// Discard implements trash.Engine. A session's transcript stands for the whole session.
func (c *Catalog) Discard(ctx context.Context, removal *trash.Removal, name string) error {
	p, inSession := parseMountPath(name)
	if !inSession {
		unlock, err := c.store.LockShared(ctx)
		if err != nil {
			return err
		}
		defer unlock()
		return c.store.Root().At(name, func(l *store.Location) error { return removal.Remove(c.store, trash.Item{Path: name}, l) })
	}
	s, err := c.Get(p.session)
	if err != nil {
		return err
	}
	if p.artifact != "" {
		return s.RemoveArtifact(ctx, p.artifact, removal)
	}
	if p.file != "" && p.file != ownName {
		return store.Errorf(syscall.EINVAL, "it is neither a session nor one of its artifacts")
	}
	return s.Remove(ctx, removal)
}

// StatPath implements trash.Engine. A session's empty transcript counts as missing,
// since that is what removing it leaves.
func (c *Catalog) StatPath(name string) (store.Stamp, error) {
	p, inSession := parseMountPath(name)
	if !inSession {
		return c.store.Root().Stamp(name)
	}
	s, err := c.Get(p.session)
	if err != nil {
		return store.Stamp{}, err
	}
	stamp, err := c.dir.Stamp(p.storedName(s))
	if p.file == ownName && stamp.Size == 0 {
		err = fs.ErrNotExist
	}
	return stamp, err
}

// OpenStored implements trash.Engine.
func (c *Catalog) OpenStored(_ context.Context, source string) (transcript.Stored, error) {
	_, name := trash.Split(source)
	if p, inSession := parseMountPath(name); !inSession || p.file == "" && !IsSubagent(p.artifact) {
		return nil, nil
	}
	t, ok := c.trashed.Get(source)
	if !ok {
		t = c.inTrash(source)
		c.trashed.Add(source, t)
	}
	return t, nil
}

// inTrash returns a transcript in the trash, for reading.
func (c *Catalog) inTrash(source string) *Transcript {
	batch, _ := trash.Split(source)
	blobs := blobstore.NewWithSpares(c.store, path.Join(batch, trash.BlobsDir))
	batchCatalog := &Catalog{store: c.store, dir: c.store.State(), blobs: blobs, unlisted: true}
	s := batchCatalog.newSession(source)
	s.id = path.Base(path.Dir(source))
	return s.Transcript()
}

// Restore implements trash.Engine.
func (c *Catalog) Restore(ctx context.Context, source, name string, overwrite bool) error {
	p, inSession := parseMountPath(name)
	if !inSession {
		return c.moveBack(ctx, source, c.store.Root(), name, trash.Item{Path: name}, overwrite)
	}
	s, err := c.revive(ctx, p.session, trash.OriginOf(c.store, source))
	if err != nil {
		return err
	}
	if p.file == ownName {
		return s.Transcript().restore(ctx, source, overwrite)
	}
	if _, err := s.stamp(p.artifact); err == nil && IsSubagent(p.artifact) && overwrite {
		return s.Subagent(p.artifact).restore(ctx, source, overwrite)
	}
	return c.moveBack(ctx, source, c.dir, p.storedName(s), trash.Item{Path: name, Origin: s.File()}, overwrite)
}

// revive returns the session with a name in a mount. If there is none, it makes an
// empty one under origin: the name below sessions/ that its file once had.
func (c *Catalog) revive(ctx context.Context, name, origin string) (*Session, error) {
	entries, err := c.List()
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(entries, func(e Entry) bool { return e.Name == name }); i >= 0 {
		return entries[i].Session, nil
	}
	if !strings.HasSuffix(origin, fileSuffix) || strings.Count(origin, "/") > 1 {
		return c.Create(ctx, name)
	}
	unlock, err := c.lock(ctx, false)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if s := c.byFile[path.Clean(origin)]; s != nil { // it was <id>~2, and is now <id>
		return s, nil
	}
	return c.insert(path.Clean(origin), c.createEmpty)
}

// restore rewrites the transcript instead of renaming over it, so that open handles follow.
func (t *Transcript) restore(ctx context.Context, source string, overwrite bool) error {
	state := t.catalog.store.State()
	old, err := state.Open(source)
	if err != nil {
		return err
	}
	defer old.Close()
	stamp, err := old.Stamp()
	if err != nil {
		return err
	}
	if overwrite {
		err = t.Replace(ctx, old)
	} else { // a line that has come since the name was seen to be free follows the content
		_, err = t.Rewrite(ctx, transcript.Version{}, old)
	}
	if err != nil {
		return err
	}
	return errors.Join(ignoreMissing(state.Remove(source)),
		t.Chmod(fs.FileMode(stamp.Mode).Perm()), t.Chtimes(time.Time{}, time.Unix(0, stamp.Modified)))
}

// moveBack gives a file of the trash a name in dir. replaced describes what may be there.
func (c *Catalog) moveBack(ctx context.Context, source string, dir *store.Dir, name string, replaced trash.Item, overwrite bool) error {
	unlock, err := c.store.LockShared(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	var guard trash.Guard
	defer guard.Commit()
	return dir.AtNew(name, func(to *store.Location) error {
		if _, err := to.Stamp(); err == nil && !overwrite {
			return fs.ErrExist
		}
		return guard.Replace(c.store, replaced, to, func() error {
			return c.store.State().At(source, func(from *store.Location) error { return from.Move(to) })
		})
	})
}
