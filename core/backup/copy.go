package backup

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"syscall"

	"agentfs/core/store"
	"agentfs/core/trash"
)

// copyTries is how often a transcript is copied while gc, in the original, removes
// blobs that the copy refers to.
const copyTries = 3

var errBlobGone = errors.New("it refers to a blob that the original lacks")

// copy brings one name up to date.
func (r *run) copy(f file) error {
	if f.Err != nil {
		return f.Err
	}
	dir, name := r.to.Store.Resolve(f.StoredPath)
	if err := dir.CheckCase(name); err != nil {
		return err
	}
	has, err := r.to.Store.Stamp(f.StoredPath)
	if err == nil && f.inFiles() && has.Mode&syscall.S_IFMT != f.kind() {
		r.report.Trashed++
		if err := r.to.Trash.Remove(r.ctx, f.Path); err != nil {
			return err
		}
	}
	switch f.kind() {
	case syscall.S_IFDIR:
		return r.to.Store.Root().MkdirAll(f.StoredPath)
	case syscall.S_IFLNK:
		return r.copySymlink(f.StoredPath)
	}

	if f.Stamp.Links > 1 && f.inFiles() && r.firstNames[f.Stamp.Inode] == "" {
		r.firstNames[f.Stamp.Inode] = f.StoredPath
	}
	if r.manifest.Files[f.StoredPath] == recordOf(f.Stamp, has) {
		r.report.Unchanged++
		return nil
	}
	original, trashed := f.Stamp.IfSettled(), r.trashedAt[f.Path]
	err = errBlobGone
	for try := 1; errors.Is(err, errBlobGone); try++ {
		err = r.copyFile(f, try == copyTries)
	}
	if err == nil {
		has, _ = r.to.Store.Stamp(f.StoredPath)
		r.manifest.Files[f.StoredPath] = recordOf(original, has)
		if !trashed.IsZero() {
			r.manifest.Trashed[f.StoredPath] = trashed.UnixNano()
		}
	}
	return err
}

func (r *run) copySymlink(stored string) error {
	target, err := os.Readlink(r.from.Store.Root().Path(stored))
	if err != nil {
		return err
	}
	return r.to.Store.Root().AtNew(stored, func(to *store.Location) error {
		if has, _ := to.Readlink(); has == target {
			return nil
		}
		_ = to.Unlink() // Symlink reports one that stays
		r.report.Copied++
		r.dirtyDirs[path.Dir(stored)] = true
		return to.Symlink(target)
	})
}

// copyFile stages a state of the file, copies the blobs that this refers to, and gives
// it its name. On the last try it does so without a blob that is missing.
func (r *run) copyFile(f file, lastTry bool) error {
	unlock, err := r.to.Store.LockShared(r.ctx)
	if err != nil {
		return err
	}
	defer unlock()
	state, name := r.to.Store.State(), store.TempName()
	if f.inFiles() && f.isTranscript() { // the engine goes by the name if the first block is lost
		name += ".jsonl"
	}
	defer func() { _ = state.Remove(name) }() // it is gone if it was published
	if err := r.stage(f, name); err != nil {
		return err
	}
	temp, err := state.Open(name)
	if err != nil {
		return err
	}
	defer temp.Close()
	if r.from.Store.Format() > r.to.Store.Format() {
		if err := r.to.Store.RaiseFormat(); err != nil {
			return err
		}
	}
	staged, err := r.examine(f, temp)
	if err != nil {
		return err
	}
	problem := staged.damage
	for _, blob := range staged.blobs {
		switch err := r.copyBlob(blob); {
		case isGone(err) && !lastTry:
			return errBlobGone
		case isFull(err):
			return err
		case err != nil:
			problem = fmt.Errorf("it was copied, but the original lacks a sound blob %s", path.Base(blob))
		}
	}
	return cmp.Or(r.publish(f, temp, staged.onlyGrew), problem)
}

// stage creates temp, in the backup's state directory, with a state that the original has had.
func (r *run) stage(f file, temp string) error {
	state := r.to.Store.State()
	copyOf := func(src *store.File) error {
		_ = state.Remove(temp) // it exists if the file changed during the first try
		copied, err := state.CreateCopy(temp, src)
		if err != nil {
			return err
		}
		return copied.Close()
	}
	copyOfName := func(dir *store.Dir, name string) error {
		src, err := dir.Open(name)
		if err != nil {
			return err
		}
		defer src.Close()
		return copyOf(src)
	}
	switch first := r.firstNames[f.Stamp.Inode]; {
	case f.inFiles() && first != "" && first != f.StoredPath: // a hard link
		return os.Link(r.to.Store.Root().Path(first), state.Path(temp))
	case f.inFiles():
		return r.fromFiles.ReadStored(r.ctx, f.Path, copyOf)
	case f.Transcript != nil:
		copied, err := state.OpenFile(temp, os.O_RDWR|os.O_CREATE|os.O_EXCL)
		if err != nil {
			return err
		}
		return errors.Join(f.Source.CopyStored(r.ctx, copied), copied.Close())
	case f.Session != nil:
		return f.Session.InArtifactDir(func(dir string) error { return copyOfName(r.from.Store.Sessions(), path.Join(dir, f.Artifact)) })
	}
	return copyOfName(r.from.Store.Root(), f.StoredPath)
}

// publish gives temp its name, once it and its blobs are on the disk.
func (r *run) publish(f file, temp *store.File, onlyGrew bool) error {
	stamp, err := temp.Stamp()
	if err := errors.Join(err, temp.Sync()); err != nil {
		return err
	}
	dir, name := r.to.Store.Resolve(f.StoredPath)
	err = dir.AtNew(name, func(to *store.Location) error {
		rename := func() error {
			return r.to.Store.State().At(temp.Name(), func(from *store.Location) error { return from.Move(to) })
		}
		old, had := r.old[f.StoredPath]
		if onlyGrew || !had || store.Within(f.StoredPath, originsDir) {
			return rename()
		}
		item := trash.Item{Path: old.Path}
		if old.Session != nil {
			item.Origin = old.Session.File()
		}
		guard := trash.Guard{Lossless: true}
		defer guard.Commit()
		err := guard.Replace(r.to.Store, item, to, rename)
		if guard.Pending() {
			r.report.Trashed++
		}
		return err
	})
	if err == nil {
		r.report.Copied++
		r.report.Bytes += stamp.Size
		r.dirtyDirs[path.Dir(f.StoredPath)] = true
	}
	return err
}

// copyBlob durably copies a blob that the backup lacks. It never takes a damaged one.
func (r *run) copyBlob(stored string) error {
	stamp, err := r.from.Store.Stamp(stored)
	if has, missing := r.to.Store.Stamp(stored); missing == nil && has.Size >= stamp.Size {
		return nil
	} else if err != nil {
		return err
	}
	if intact, err := r.from.VerifyBlob(stored); !intact {
		return cmp.Or(err, errors.New("its content does not match its name"))
	}
	from, name := r.from.Store.Resolve(stored)
	to, _ := r.to.Store.Resolve(stored)
	if err := from.At(name, func(src *store.Location) error { return to.AtNew(name, src.Copy) }); err != nil {
		return err
	}
	r.report.Blobs++
	r.report.Bytes += stamp.Size
	return nil
}
