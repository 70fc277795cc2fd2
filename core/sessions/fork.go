package sessions

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"agentfs/core/store"
)

// Fork makes a new session with the same entries and a copy of the artifacts
// and of the files beside the transcript. An empty id stands for a new UUIDv7. No blob is read or copied.
func (s *Session) Fork(ctx context.Context, id string) (*Session, error) {
	c := s.catalog
	id, err := orNewID(id)
	if err != nil {
		return nil, err
	}
	if _, err := c.Get(id); err == nil {
		return nil, errTaken(id)
	}
	unlockStore, err := c.store.LockShared(ctx)
	if err != nil {
		return nil, err
	}
	defer unlockStore()

	now := time.Now()
	file, artifacts, err := s.snapshot(ctx, field{"id", id}, field{"timestamp", formatTime(now)}, field{"parentSession", s.id})
	if err != nil {
		return nil, err
	}
	defer file.Discard()
	defer func() { _ = c.dir.RemoveAll(artifacts) }()
	beside := s.copyBeside()
	defer func() { _ = c.store.State().RemoveAll(beside) }()

	// The file's name is what makes a session, so it comes last.
	return c.publish(ctx, id, path.Dir(file.Name()), now, func(name string) error {
		if err := c.dir.RenameNew(artifacts, artifactDir(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			c.store.Log().Warn("the fork has no artifacts", "session", id, "error", err)
		}
		if err := c.dir.RenameNew(file.Name(), name); err != nil {
			_ = c.dir.RenameNew(artifactDir(name), artifacts)
			return err
		}
		c.syncDirs(path.Dir(name))
		if err := ignoreMissing(c.store.State().RenameNew(beside, path.Join(tempsDir, path.Base(artifactDir(name))))); err != nil {
			c.store.Log().Warn("the fork has none of the files beside session.jsonl", "session", id, "error", err)
		}
		return nil
	})
}

// snapshot copies the session and its artifacts to temporary names. Appends and
// moves wait for it, so that the copy has every artifact that its lines name.
func (s *Session) snapshot(ctx context.Context, fields ...field) (file *store.File, artifacts string, err error) {
	t := s.Transcript()
	if err := t.syncBlobs(ctx); err != nil {
		return nil, "", err
	}
	stamp, err := t.lock(ctx, forReading)
	if err != nil {
		return nil, "", err
	}
	defer t.unlock()
	// The rest of a live writer's line will go to the original alone.
	if stamp.Size, err = t.settledSize(stamp.Size); err != nil {
		return nil, "", err
	}
	if file, err = t.copyWith(s.project(), stamp, fields...); err != nil {
		return nil, "", err
	}
	artifacts = path.Join(s.project(), store.TempName())
	s.catalog.copyTree(s.catalog.dir, artifactDir(s.File()), artifacts, store.IsTemp)
	return file, artifacts, nil
}

// copyBeside copies the files beside the transcript to a temporary name in the
// state directory. An editor's swap file would make the fork seem to be in use.
func (s *Session) copyBeside() (temp string) {
	temp = path.Join(tempsDir, store.TempName())
	s.catalog.copyTree(s.catalog.store.State(), s.TempDir(), temp, func(name string) bool {
		return store.IsTemp(name) || strings.HasPrefix(name, "."+ownName+".sw")
	})
	return temp
}

// copyWith writes the locked transcript's stored bytes, with some fields of its
// header set, to a temporary file in dir, and syncs that.
func (t *Transcript) copyWith(dir string, stamp store.Stamp, fields ...field) (*store.File, error) {
	h, err := readHead(t.file, stamp.Size)
	if err != nil {
		return nil, err
	}
	temp, err := t.catalog.dir.CreateTemp(dir)
	if err != nil {
		return nil, err
	}
	if _, err = temp.Write(h.rewritten(t.session(), fields...)); err == nil {
		err = temp.CopyFrom(t.file, h.size(), stamp.Size-h.size())
	}
	if err == nil {
		err = temp.Sync()
	}
	if err != nil {
		temp.Discard()
		return nil, err
	}
	return temp, nil
}

// copyTree copies what it can, and warns of the rest.
func (c *Catalog) copyTree(dir *store.Dir, from, to string, skip func(name string) bool) {
	warn := func(name string, err error) {
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			c.store.Log().Warn("an artifact or another file was not copied to the fork", "path", name, "error", err)
		}
	}
	if _, err := dir.Stamp(from); err != nil {
		warn(from, err)
		return
	}
	if err := dir.Mkdir(to); err != nil {
		warn(from, err)
		return
	}
	made := []string{to}
	_ = dir.Walk(from, func(src string, kind fs.FileMode, err error) error {
		dst := to + src[len(from):]
		switch {
		case err != nil:
		case skip(path.Base(src)):
			return fs.SkipDir
		case kind.IsDir():
			err, made = dir.Mkdir(dst), append(made, dst)
		case kind.IsRegular():
			err = copyFile(dir, src, dst)
		default:
			err = errors.New("it is not a regular file")
		}
		warn(src, err)
		return nil
	})
	for _, name := range slices.Backward(made) {
		warn(name, dir.Sync(name))
	}
}

func copyFile(dir *store.Dir, from, to string) error {
	src, err := dir.Open(from)
	if err != nil {
		return err
	}
	defer src.Close()
	dst, err := dir.CreateCopy(to, src)
	if err != nil {
		return err
	}
	if err := dst.Sync(); err != nil {
		dst.Discard()
		return err
	}
	return dst.Close()
}

// syncDirs makes renames last. They have happened, so a failure is only a warning.
func (c *Catalog) syncDirs(dirs ...string) {
	for _, dir := range dirs {
		if err := c.dir.Sync(dir); err != nil {
			c.store.Log().Warn("cannot sync a directory", "error", err)
		}
	}
}
