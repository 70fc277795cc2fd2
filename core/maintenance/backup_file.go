package maintenance

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"agentfs/core/blobstore"
	"agentfs/core/internal/discard"
	"agentfs/core/sessions"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// copyTries is how often a transcript is copied again, because a sweep of the
// original has removed a blob that the copy names.
const copyTries = 3

func isFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// update brings one file up to date. shown is the backup's path for it, if it has it.
func (b *backup) update(e transcript.Entry, shown string) (err error) {
	f := storedAt(e.StoredPath)
	first := b.linked[e.Stamp.Inode]
	if e.Stamp.Links > 1 && first == "" && within(e.StoredPath, filesDir) {
		b.linked[e.Stamp.Inode] = e.StoredPath
	}
	if e.Err != nil {
		return e.Err
	}
	if has, _ := f.dir(b.to).Stamp(f.name); b.manifest.matches(e, has) {
		b.report.Unchanged++
		return nil
	}
	settled := e.Stamp.IfSettled()
	if first != "" && within(e.StoredPath, filesDir) {
		err = b.link(storedAt(first), f)
	} else {
		for try := 1; try <= copyTries; try++ {
			if err = b.copyFile(e, f, shown, try == copyTries); !errors.Is(err, errBlobGone) {
				break
			}
		}
	}
	if has, _ := f.dir(b.to).Stamp(f.name); err == nil {
		b.manifest.record(e.StoredPath, settled, has)
	}
	return err
}

func (b *backup) link(first, f storedFile) error {
	temp := storedFile{elsewhere, path.Join(stateDir, store.TempName())}
	defer func() { _ = b.to.Root().Remove(temp.name) }()
	return temp.at(b.to, false, func(spare *store.Location) error {
		if err := first.at(b.to, false, func(l *store.Location) error { return l.Link(spare) }); err != nil {
			return err
		}
		return f.at(b.to, true, func(to *store.Location) error { return spare.Rename(to, store.Replace) })
	})
}

var errBlobGone = errors.New("it names a blob that the original lacks")

// copyFile stages a state of the file, copies the blobs that this names, and gives
// it its name. With anyway it does so without a blob that is missing.
func (b *backup) copyFile(e transcript.Entry, f storedFile, shown string, anyway bool) error {
	unlockStore, err := b.to.LockShared(b.ctx)
	if err != nil {
		return err
	}
	defer unlockStore()
	temp, err := b.to.State().CreateTemp(".")
	if err != nil {
		return err
	}
	defer temp.Discard()
	if err := b.stage(e, f, temp); err != nil {
		return err
	}
	if b.from.Format() > b.to.Format() {
		if err := b.to.RaiseFormat(); err != nil {
			return err
		}
	}
	var lacking error
	blobs, named := b.blobsOf(e, temp)
	for _, hash := range named {
		if err := b.copyBlob(blobID{blobs, hash}); gone(err) && !anyway {
			return errBlobGone
		} else if isFull(err) {
			return err
		} else if err != nil {
			lacking = errors.New("it was copied, but the original lacks a sound blob " + hash.String())
		}
	}
	if err := errors.Join(b.syncDirs(blobAreas...), temp.Sync()); err != nil {
		return err
	}
	if err := b.clearWay(f); err != nil {
		return err
	}
	stamp, _ := temp.Stamp()
	err = f.at(b.to, true, func(to *store.Location) error {
		kept, err := b.keepOld(e, to, shown, temp)
		if err == nil {
			err = storedFile{elsewhere, path.Join(stateDir, temp.Name())}.at(b.to, false, func(l *store.Location) error { return l.Rename(to, store.Replace) })
		}
		kept.Settle(err != nil)
		return err
	})
	if err == nil {
		b.copied(f, stamp.Size)
	}
	return cmp.Or(err, lacking)
}

// stage fills temp with a state that the original has had.
func (b *backup) stage(e transcript.Entry, f storedFile, temp *store.File) error {
	fill := func(from *store.File) error {
		stamp, err := from.Stamp()
		if err == nil {
			_, err = temp.Seek(0, io.SeekStart)
		}
		if err != nil {
			return err
		}
		return errors.Join(temp.Truncate(0), temp.CopyFrom(from, 0, stamp.Size),
			syscall.Fchmod(int(temp.Fd()), stamp.Mode&0o7777), temp.SetTimes(time.Now(), time.Unix(0, stamp.Modified)))
	}
	if name, ok := strings.CutPrefix(e.StoredPath, filesDir+"/"); ok {
		return b.fromFiles.ReadStored(b.ctx, name, fill)
	} else if t, ok := e.Transcript.(*sessions.Transcript); ok {
		return t.CopyStored(b.ctx, temp)
	}
	copyOf := func(name string) error {
		from, err := f.dir(b.from).Open(name)
		if err != nil {
			return err
		}
		defer from.Close()
		return fill(from)
	}
	if s, artifact := b.sessionOf(e); s != nil {
		return s.InArtifactDir(func(dir string) error { return copyOf(path.Join(dir, artifact)) })
	}
	return copyOf(f.name)
}

func (b *backup) blobsOf(e transcript.Entry, temp *store.File) (blobs area, named []blobstore.Hash) {
	if within(e.StoredPath, filesDir) {
		if t, err := b.toFiles.Trashed(b.ctx, temp.Name()); err == nil {
			shown, _ := t.Blobs(b.ctx) // a damaged one is copied as it is
			named = slices.Collect(maps.Keys(shown))
		}
		return fileBlobs, named
	}
	if stamp, _ := temp.Stamp(); e.Transcript != nil {
		named, _ = sessions.BlobsIn(temp, 0, stamp.Size)
	}
	return sessionBlobs, named
}

// keepOld puts the backup's version into its trash, unless the new one starts with it.
func (b *backup) keepOld(e transcript.Entry, old *store.Location, shown string, temp *store.File) (kept discard.Version, err error) {
	if stamp, missing := old.Stamp(); missing != nil || shown == "" || discard.Worthless(shown, stamp.Size) || within(shown, originsDir) {
		return kept, nil
	}
	it := discard.Item{Path: shown}
	if name, ok := strings.CutPrefix(e.StoredPath, sessionsDir+"/"); ok && path.Base(shown) == "session.jsonl" {
		it.Origin = name
	}
	if kept, err = it.Link(b.ctx, b.to, old, false); err != nil {
		return kept, err
	} else if !kept.Kept() {
		return kept, syscall.ENOSPC // a backup gives nothing up for room
	}
	if b.repeats(e, temp, kept) {
		kept.Drop()
		return discard.Version{}, nil
	} else if within(e.StoredPath, filesDir) {
		return kept, b.to.RaiseFormat()
	}
	return kept, nil
}

func (b *backup) repeats(e transcript.Entry, temp *store.File, old discard.Version) bool {
	if !within(e.StoredPath, filesDir) {
		return old.StartOf(temp)
	}
	var texts []io.ReaderAt
	for _, name := range []string{temp.Name(), old.Name()} {
		t, err := b.toFiles.Trashed(b.ctx, name)
		if err != nil {
			return false
		}
		h, err := t.OpenHandle(b.ctx, syscall.O_RDONLY)
		if err != nil {
			return false
		}
		defer h.Close()
		texts = append(texts, transcript.ReaderAt(b.ctx, h.Pread))
	}
	return discard.StartsWith(texts[0], texts[1])
}

// clearWay trashes what the backup has of another type at the file's name or above it.
func (b *backup) clearWay(f storedFile) error {
	for name := f.name; within(path.Dir(name), filesDir); name = path.Dir(name) {
		if info, err := b.to.Root().Lstat(name); err == nil && info.IsDir() == (name == f.name) {
			return b.trashName(name)
		}
	}
	return nil
}

// trashName moves a file, a link or a whole directory to the backup's trash.
func (b *backup) trashName(inStore string) error {
	if within(inStore, filesDir) {
		if err := b.to.RaiseFormat(); err != nil {
			return err
		}
	}
	b.report.Trashed++
	return storedFile{elsewhere, inStore}.at(b.to, false, func(l *store.Location) error {
		return discard.Item{Path: strings.TrimPrefix(inStore, stateDir+"/")}.Remove(b.ctx, b.to, l)
	})
}

// trashMissing moves what the original no longer has to the backup's trash, as one batch.
func (b *backup) trashMissing(old []transcript.Entry, has map[string]bool) error {
	catalog := sessions.NewCatalog(b.to, blobstore.New(b.to))
	known, err := catalog.List()
	if err != nil {
		return err
	}
	byName := map[string]*sessions.Session{}
	for _, e := range known {
		byName[e.Name] = e.Session
	}
	for _, e := range old {
		// A directory that could not be listed is no removal.
		f := storedAt(e.StoredPath)
		if _, err := f.dir(b.from).Stamp(f.name); has[e.StoredPath] || !gone(err) && !errors.Is(err, syscall.ENOTDIR) || within(f.name, originsDir) {
			continue
		}
		b.manifest.forget(e.StoredPath)
		var err error
		if parts := strings.SplitN(e.Path, "/", 4); f.area != sessionTree {
			err = b.trashFile(e.StoredPath)
		} else if s := byName[parts[1]]; s != nil && len(parts) == 3 {
			b.report.Trashed++
			err = s.Remove(b.ctx)
		} else if s != nil && len(parts) == 4 {
			b.report.Trashed++
			err = s.RemoveArtifact(b.ctx, parts[3]) // it has gone already if its session has
		}
		if err := b.note(e.StoredPath, err); err != nil {
			return err
		}
	}
	return nil
}

func (b *backup) trashFile(inStore string) error {
	unlockStore, err := b.to.LockShared(b.ctx)
	if err != nil {
		return err
	}
	defer unlockStore()
	if stamp, err := b.to.Root().Stamp(inStore); err != nil || !stamp.Regular() { // it has made way already
		return nil
	}
	return b.trashName(inStore)
}

// copyDirs gives the backup the directories and links of files/, with their modes
// and times, and takes away those that the original no longer has.
func (b *backup) copyDirs(dir string) error {
	from, to := b.from.Root(), b.to.Root()
	entries, err := from.ReadDir(dir)
	if err != nil {
		return nil // the walk has reported it
	}
	kinds := map[string]fs.FileMode{}
	for _, e := range entries {
		kinds[e.Name] = e.Type
	}
	old, _ := to.ReadDir(dir)
	for _, e := range old {
		name := path.Join(dir, e.Name)
		if kind, has := kinds[e.Name]; has && kind == e.Type || e.Type.IsRegular() && !has {
			continue
		}
		switch {
		case e.Type.IsDir() && holds(to, name, fs.FileMode.IsRegular): // it was renamed after the last listing
			continue
		case e.Type.IsDir() && !holds(to, name, func(kind fs.FileMode) bool { return !kind.IsDir() }):
			err = to.RemoveAll(name)
		default:
			err = b.trashName(name)
		}
		if err := b.note(name, err); err != nil {
			return err
		}
	}
	for _, e := range entries {
		name := path.Join(dir, e.Name)
		switch {
		case e.Type == fs.ModeSymlink:
			err = b.copyLink(storedFile{elsewhere, name})
		case e.Type.IsDir() && !isStaging(name):
			err = b.copyDir(name)
		default:
			continue
		}
		if err := b.note(name, err); err != nil {
			return err
		}
	}
	return nil
}

func holds(dir *store.Dir, name string, match func(fs.FileMode) bool) bool {
	return walk(dir, name, func(_ string, kind fs.FileMode, err error) error {
		if err != nil || match(kind) {
			return fs.ErrExist
		}
		return nil
	}) != nil
}

// copyDir leaves the owner's permissions on, or the next run could not write there.
func (b *backup) copyDir(name string) error {
	to := b.to.Root()
	info, err := b.from.Root().Lstat(name)
	if err == nil {
		err = to.MkdirAll(name)
	}
	if err == nil {
		err = b.copyDirs(name)
	}
	if err != nil {
		return err
	}
	if has, err := to.Lstat(name); err == nil && has.Mode() == info.Mode()|0o700 && has.ModTime().Equal(info.ModTime()) {
		return nil
	}
	return errors.Join(to.Chmod(name, info.Mode()|0o700), to.Chtimes(name, time.Time{}, info.ModTime()))
}

func (b *backup) copyLink(f storedFile) error {
	return f.at(b.from, false, func(from *store.Location) error {
		target, err := from.Readlink()
		if err != nil {
			return err
		}
		return f.at(b.to, true, func(to *store.Location) error {
			if has, err := to.Readlink(); has == target || err == nil && to.Unlink() != nil {
				return nil
			}
			b.copied(f, 0)
			return to.Symlink(target)
		})
	})
}
