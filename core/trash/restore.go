package trash

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"agentfs/core/blobstore"
	"agentfs/core/internal/discard"
	"agentfs/core/sessions"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// Taken is Restore's refusal to overwrite. It matches fs.ErrExist.
type Taken struct{ Paths []string }

func (e *Taken) Error() string {
	if len(e.Paths) == 1 {
		return e.Paths[0] + " exists"
	}
	return fmt.Sprintf("%s and %d more exist", e.Paths[0], len(e.Paths)-1)
}

func (e *Taken) Unwrap() error { return syscall.EEXIST }

type restorer struct {
	*Trash
	ctx     context.Context
	batch   discard.Batch
	catalog *sessions.Catalog
	force   bool
}

// Restore moves the files of a batch from Choose back, with the directories below
// shown. If any name is taken it changes nothing, unless force is set: then what is
// there goes to the trash. After an error, the rest is still in the trash.
func (t *Trash) Restore(ctx context.Context, b Batch, shown string, force bool) error {
	r := restorer{t, ctx, discard.Batch{Name: b.Name}, sessions.NewCatalog(t.store, blobstore.New(t.store)), force}
	taken := new(Taken)
	for _, f := range b.Files {
		switch now, err := r.current(f.Path); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return fmt.Errorf("%s: %w", f.Path, err)
		case isDir(now):
			return store.Errorf(syscall.EISDIR, "%s is a directory now: move it away first", f.Path)
		default:
			taken.Paths = append(taken.Paths, f.Path)
		}
	}
	if len(taken.Paths) > 0 && !force {
		return taken
	}
	if err := r.restoreDirs(b, shown); err != nil {
		return err
	}
	if err := r.restoreBlobs(); err != nil {
		return err
	}
	defer discard.Tidy(t.store, r.batch)
	defer r.batch.Exempt(t.store)()
	for _, f := range b.Files {
		if err := r.restore(f.Path); err != nil {
			return fmt.Errorf("%s: %w", f.Path, err)
		}
	}
	return nil
}

// current returns the stamp of what has a path now. A session's empty transcript
// counts as missing, since that is what removing it leaves.
func (r restorer) current(shown string) (stamp store.Stamp, err error) {
	name, below, inSession := splitSession(shown)
	switch {
	case !IsSessions(shown):
		return r.store.State().Stamp(shown)
	case !inSession:
		return r.store.Root().Stamp(shown)
	}
	s, err := r.catalog.Get(name)
	if err != nil {
		return stamp, err
	}
	if stamp, err = r.store.Sessions().Stamp(storedName(s, below)); below == ownName && stamp.Size == 0 {
		err = fs.ErrNotExist
	}
	return stamp, err
}

func splitSession(shown string) (name, below string, ok bool) {
	rest, ok := strings.CutPrefix(shown, "sessions/")
	name, below, _ = strings.Cut(rest, "/")
	return name, below, ok
}

// storedName returns the name in the store's sessions/ for a path in a session's directory.
func storedName(s *sessions.Session, below string) string {
	if _, artifact, ok := strings.Cut(below, "/"); ok {
		return path.Join(strings.TrimSuffix(s.File(), ".jsonl"), artifact)
	} else if below == ownName {
		return s.File()
	}
	return path.Join(path.Dir(s.File()), below)
}

// restoreDirs makes the missing directories of files/ that lead to the files, or
// that are below shown, with the modes that they had.
func (r restorer) restoreDirs(b Batch, shown string) error {
	if IsSessions(b.Files[0].Path) && !within("files", shown) {
		return nil
	}
	tree, err := r.files()
	if err != nil {
		return err
	}
	walkErr := r.walk(b.Name, "files", func(dir string, stamp store.Stamp) {
		if isDir(stamp) && err == nil && (within(dir, shown) || within(shown, dir)) {
			if err = tree.Mkdir(strings.TrimPrefix(dir, "files/"), stamp.Mode); errors.Is(err, fs.ErrExist) {
				err = nil
			}
		}
	})
	return errors.Join(err, walkErr)
}

// restoreBlobs puts back those that oh-my-pi's gc has deleted. Our own spares them
// for as long as the batch has a file that names them.
func (r restorer) restoreBlobs() error {
	spares, _ := r.store.State().ReadDir(r.batch.Path(discard.BlobsDir))
	blobs := blobstore.New(r.store)
	for _, e := range spares {
		hash, isBlob := blobstore.ParseHash(e.Name)
		if _, err := blobs.Stat(hash); err == nil || !isBlob {
			continue
		}
		data, err := r.store.State().ReadFile(r.batch.Path(path.Join(discard.BlobsDir, e.Name)))
		if err == nil {
			_, err = blobs.Put(data)
		}
		if err == nil {
			err = blobs.Sync([]blobstore.Hash{hash})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r restorer) restore(shown string) error {
	from := r.batch.Path(shown)
	name, below, inSession := splitSession(shown)
	if !IsSessions(shown) {
		tree, err := r.files()
		if err != nil {
			return err
		}
		return tree.Restore(r.ctx, from, strings.TrimPrefix(shown, "files/"), r.force)
	} else if !inSession {
		return r.move(from, r.store.Root(), shown, discard.Item{Path: shown})
	}
	var origin string
	if l, err := r.store.State().Locate(r.batch.Path(path.Join("sessions", name, discard.OriginLink))); err == nil {
		origin, _ = l.Readlink() // without it, the session gets a new file
		l.Close()
	}
	s, err := r.catalog.Revive(r.ctx, name, origin)
	if err != nil {
		return err
	}
	if below == ownName {
		return r.replace(s.Transcript(), from)
	}
	if _, artifact, ok := strings.Cut(below, "/"); ok && sessions.IsSubagent(artifact) && r.force {
		if _, err := s.Subagent(artifact).StatStored(); err == nil {
			return r.replace(s.Subagent(artifact), from)
		}
	}
	return r.move(from, r.store.Sessions(), storedName(s, below), discard.Item{Path: shown, Origin: s.File()})
}

// replace goes through the engine, so that the transcript's open handles follow.
func (r restorer) replace(t *sessions.Transcript, from string) error {
	old, err := r.store.State().Open(from)
	if err != nil {
		return err
	}
	defer old.Close()
	stamp, err := old.Stamp()
	if err != nil {
		return err
	}
	if r.force {
		err = t.Replace(r.ctx, io.NewSectionReader(old, 0, stamp.Size))
	} else { // a line that has come since the check follows it
		_, err = t.Rewrite(r.ctx, transcript.Version{}, io.NewSectionReader(old, 0, stamp.Size))
	}
	if err != nil {
		return err
	}
	if err := r.store.State().Remove(from); !errors.Is(err, fs.ErrNotExist) && err != nil {
		return err
	}
	return errors.Join(t.Chmod(fs.FileMode(stamp.Mode).Perm()), t.Chtimes(time.Time{}, time.Unix(0, stamp.Modified)))
}

// move gives a stored file a name in dir. it describes what it may replace.
func (r restorer) move(from string, dir *store.Dir, name string, it discard.Item) error {
	unlockStore, err := r.store.LockShared(r.ctx)
	if err != nil {
		return err
	}
	defer unlockStore()
	if err := dir.MkdirAll(path.Dir(name)); err != nil {
		return err
	}
	src, err := r.store.State().Locate(from)
	if err != nil {
		return err
	}
	defer src.Close()
	dst, err := dir.Locate(name)
	if err != nil {
		return err
	}
	defer dst.Close()
	var kept discard.Version
	if now, missing := dst.Stamp(); missing == nil && !r.force {
		return fs.ErrExist
	} else if missing == nil && now.Size > 0 {
		if kept, err = it.Link(r.ctx, r.store, dst, false); err != nil {
			return err
		}
	}
	if err = src.Rename(dst, store.Replace); errors.Is(err, syscall.EXDEV) {
		var file *store.File
		if file, err = src.Open(os.O_RDONLY); err == nil {
			if err = errors.Join(discard.CopyFile(dir, file, dst, true), file.Close()); err == nil {
				defer func() { _ = src.Unlink() }()
			}
		}
	}
	kept.Settle(err != nil)
	return err
}
