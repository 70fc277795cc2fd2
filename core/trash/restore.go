package trash

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"syscall"

	"agentfs/core/blobstore"
	"agentfs/core/store"
)

// ErrTaken is Restore's refusal to overwrite.
var ErrTaken = errors.New("nothing was changed")

// Restore moves back the files that Choose has returned for a path. If any name is
// taken it changes nothing, unless overwrite is set: then what is there goes to the
// trash. After an error, the remaining files are still in the trash.
func (t *Trash) Restore(ctx context.Context, b Batch, name string, overwrite bool) error {
	if err := t.checkNames(b.Files, overwrite); err != nil {
		return err
	}
	id := batchID(b.Time.UnixMilli())
	if err := errors.Join(t.restoreDirs(id, name), t.restoreBlobs(id)); err != nil {
		return err
	}
	defer id.removeIfEmpty(t.store)
	// Unmarked, it is not counted or dropped when what it overwrites becomes a version.
	if t.store.State().Remove(id.source(replacedMark)) == nil {
		defer func() { _ = id.markAsVersion(t.store) }()
	}
	for _, f := range b.Files {
		engine, err := t.engineOf(f.Path)
		if err == nil && InFiles(f.Path) {
			err = MkdirLike(t.store, path.Dir(f.Path), path.Dir(f.Source))
		}
		if err == nil {
			err = engine.Restore(ctx, f.Source, f.Path, overwrite)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", f.Path, err)
		}
		t.pruneKept(f.Source)
	}
	return nil
}

func isDir(stamp store.Stamp) bool { return stamp.Mode&syscall.S_IFMT == syscall.S_IFDIR }

func (t *Trash) checkNames(files []File, overwrite bool) error {
	var taken []string
	for _, f := range files {
		engine, err := t.engineOf(f.Path)
		if err != nil {
			return err
		}
		now, err := engine.StatPath(f.Path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return fmt.Errorf("%s: %w", f.Path, err)
		case isDir(now):
			return store.Errorf(syscall.EISDIR, "%s is a directory now: move it away first", f.Path)
		case !overwrite:
			taken = append(taken, f.Path)
		}
	}
	if len(taken) == 1 {
		return fmt.Errorf("%s exists; %w", taken[0], ErrTaken)
	} else if len(taken) > 1 {
		return fmt.Errorf("%s and %d more exist; %w", taken[0], len(taken)-1, ErrTaken)
	}
	return nil
}

// restoreDirs makes the batch's directories of files/ that are below a path, also empty ones.
func (t *Trash) restoreDirs(b batchID, name string) error {
	return t.store.State().Walk(b.source("files"), func(source string, kind fs.FileMode, err error) error {
		dir := strings.TrimPrefix(source, b.dir()+"/")
		if err == nil && kind.IsDir() && store.Within(dir, name) {
			return MkdirLike(t.store, dir, source)
		}
		return err
	})
}

// MkdirLike creates a directory in the state directory, and its missing parents, with
// the permissions of model and of model's parents.
func MkdirLike(st *store.Store, name, model string) error {
	// Not a stat, which a network filesystem may answer with a directory that another machine has removed.
	err := st.State().Mkdir(name)
	if errors.Is(err, fs.ErrNotExist) && name != "." {
		if err = MkdirLike(st, path.Dir(name), path.Dir(model)); err == nil {
			err = st.State().Mkdir(name)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	like, _ := st.State().Stamp(model) // without it, the directory is private
	return st.State().Chmod(name, fs.FileMode(like.Mode).Perm()|0o700)
}

// restoreBlobs puts back those that oh-my-pi's gc has deleted. Our own gc spares them
// for as long as the batch has a file that refers to them.
func (t *Trash) restoreBlobs(b batchID) error {
	blobs := blobstore.New(t.store)
	return t.store.State().Walk(b.source(BlobsDir), func(spare string, _ fs.FileMode, _ error) error {
		hash, isBlob := blobstore.ParseHash(path.Base(spare))
		if _, err := blobs.Stat(hash); err == nil || !isBlob {
			return nil
		}
		data, err := t.store.State().ReadFile(spare)
		if err != nil {
			return err
		}
		if _, err := blobs.Put(data); err != nil {
			return err
		}
		return blobs.Sync([]blobstore.Hash{hash})
	})
}

// Split returns the batch's directory and the path of a File.Source in the trash.
func Split(source string) (batchDir, name string) {
	batchDir = prefix(source, 2)
	return batchDir, strings.TrimPrefix(source, batchDir+"/")
}

// OriginOf returns the Item.Origin of a File.Source in the trash, or "".
func OriginOf(st *store.Store, source string) (origin string) {
	_ = st.State().At(path.Join(prefix(source, 4), originLink), func(l *store.Location) (err error) {
		origin, err = l.Readlink()
		return err
	})
	return origin
}
