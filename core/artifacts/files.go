package artifacts

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"agentfs/core/sessions"
	"agentfs/core/store"
	"agentfs/core/trash"
)

// ErrOtherFolder is a rename between folders that are not stored together.
var ErrOtherFolder = store.Errorf(syscall.EXDEV, "it must be copied there")

// checkDirName refuses a name that no new directory may have.
func checkDirName(name string) error {
	if IsFinders(name) {
		return store.Errorf(syscall.EPERM, "names like this are for Finder's own files")
	}
	return checkFileName(name)
}

func checkFileName(name string) error {
	if store.IsTemp(name) {
		return store.Errorf(syscall.EINVAL, "agentfs keeps names like this for itself")
	}
	return nil
}

// checkCase refuses a name that the disk cannot tell from another in the folder.
func (f Folder) checkCase(name string) error { return ignoreMissing(f.at(name, f.dir.CheckCase)) }

// Stat finds a file or a directory. Anything else is not shown: a link could lead
// out of the store.
func (f Folder) Stat(name string) (info fs.FileInfo, err error) {
	err = f.at(name, func(stored string) (err error) {
		info, err = f.dir.Lstat(stored)
		return err
	})
	if err == nil && (!info.Mode().IsRegular() && !info.IsDir() || store.IsTemp(name)) {
		return nil, syscall.ENOENT
	}
	return info, err
}

// Birth returns when a name's file was made, or zero if that is not known.
func (f Folder) Birth(name string) (born time.Time) {
	_ = f.at(name, func(stored string) error {
		born = f.dir.Birth(stored)
		return nil
	})
	return born
}

// Transcript returns the subagent's transcript with this name, or nil if that is
// the name of an ordinary file.
func (f Folder) Transcript(name string) *sessions.Transcript {
	if !f.isArtifactDir() || !strings.HasSuffix(name, transcriptSuffix) {
		return nil
	}
	below, err := f.below(name)
	if err != nil || !sessions.IsSubagent(below) {
		return nil
	}
	return f.session.Subagent(below)
}

// Open opens a file. Of the flags of os.OpenFile it heeds the access mode,
// O_APPEND, O_TRUNC, O_CREATE and O_EXCL.
func (f Folder) Open(ctx context.Context, name string, flag int) (_ *File, err error) {
	file := &File{folder: f, flag: flag}
	if file.Writes() && f.keepsVersions(name) {
		file.output, flag = name, flag&^os.O_TRUNC
	}
	if flag&os.O_CREATE == 0 {
		file.stored, err = f.openStored(name, flag&storedFlags)
	} else {
		err = f.creating(ctx, name, func(stored string) (err error) {
			if info, err := f.dir.Lstat(stored); err == nil && !info.Mode().IsRegular() {
				return store.Errorf(syscall.EEXIST, "the store has something else under that name")
			}
			file.stored, err = f.dir.OpenFile(stored, flag&storedFlags)
			return err
		})
	}
	if err == nil && file.flag != flag {
		if err = file.Ftruncate(ctx, 0); err != nil {
			_ = file.Close()
		}
	}
	if err != nil {
		return nil, err
	}
	return file, nil
}

// creating is at for a new name. It makes the folder if that is missing.
func (f Folder) creating(ctx context.Context, name string, do func(stored string) error) error {
	if err := checkFileName(name); err != nil {
		return err
	}
	if err := f.checkCase(name); err != nil {
		return err
	}
	err := f.at(name, do)
	if errors.Is(err, fs.ErrNotExist) {
		if err = f.make(ctx); err == nil {
			err = f.at(name, do)
		}
	}
	return err
}

// Mkdir creates a subdirectory.
func (f Folder) Mkdir(ctx context.Context, name string) error {
	if err := checkDirName(name); err != nil {
		return err
	}
	return f.creating(ctx, name, f.dir.Mkdir)
}

// Rmdir removes a subdirectory in which nothing shows. It takes along what does
// not, such as links, since nothing else can.
func (f Folder) Rmdir(name string) error {
	return f.at(name, func(stored string) error {
		err := f.dir.Remove(stored)
		if errors.Is(err, syscall.ENOTEMPTY) {
			if shown, listErr := listVisible(f.dir, stored); listErr == nil && len(shown) == 0 {
				return f.dir.RemoveAll(stored)
			}
		}
		return err
	})
}

// Remove moves a file to the trash. A temporary one is deleted.
func (f Folder) Remove(ctx context.Context, name string, removal *trash.Removal) error {
	if f.fixed == sharedDir {
		unlock, err := f.store.LockShared(ctx)
		if err != nil {
			return err
		}
		defer unlock()
		return f.dir.At(path.Join(sharedDir, name), func(l *store.Location) error { return removal.Remove(f.store, f.item(name), l) })
	}
	if !f.isArtifactDir() {
		return f.at(name, f.dir.Remove)
	}
	below, err := f.below(name)
	if err != nil {
		return err
	}
	return f.session.RemoveArtifact(ctx, below, removal)
}

// Rename gives a file or a directory a name in the folder to. With exclusive it
// fails if that name is taken.
func (f Folder) Rename(ctx context.Context, name string, to Folder, newName string, exclusive bool) error {
	if err := cmp.Or(checkFileName(newName), to.checkCase(newName)); err != nil {
		return err
	}
	if IsFinders(newName) { // a directory would be hidden with all that is in it
		if info, err := f.Stat(name); err == nil && info.IsDir() {
			return checkDirName(newName)
		}
	}
	if f.isArtifactDir() && to.isArtifactDir() {
		from, err := f.below(name)
		target, targetErr := to.below(newName)
		if err = cmp.Or(err, targetErr); err != nil {
			return err
		}
		return f.session.RenameArtifact(ctx, from, to.session, target, exclusive)
	}
	if f != to {
		return ErrOtherFolder
	}
	// The file may refer to blobs, and gc must find it under one name or the other.
	unlockStore, err := f.store.LockShared(ctx)
	if err != nil {
		return err
	}
	defer unlockStore()
	return f.at(name, func(from string) error {
		target := path.Join(path.Dir(from), newName)
		if exclusive {
			return f.dir.RenameNew(from, target)
		}
		rename := func() error { return f.dir.Rename(from, target) }
		if f.fixed != sharedDir {
			return rename()
		}
		var guard trash.Guard
		defer f.settle(&guard, newName, true)
		return f.dir.At(target, func(l *store.Location) error { return guard.Replace(f.store, f.item(newName), l, rename) })
	})
}

// Chmod sets a name's permissions.
func (f Folder) Chmod(name string, mode fs.FileMode) error {
	return f.at(name, func(stored string) error { return f.dir.Chmod(stored, mode) })
}

// Chtimes sets a name's times. A zero time is left as it is.
func (f Folder) Chtimes(name string, atime, mtime time.Time) error {
	return f.at(name, func(stored string) error { return f.dir.Chtimes(stored, atime, mtime) })
}

// Sync makes the folder's names last, and its own in the directories above.
func (f Folder) Sync() error { return ignoreMissing(f.at(".", f.dir.SyncUp)) }

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
