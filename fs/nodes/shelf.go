package nodes

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/artifacts"
	"agentfs/core/store"
)

// renameNoReplace is the flag as FUSE passes it.
const renameNoReplace = 1

// shelf is a stored directory of ordinary files, as one directory node shows it.
// No name in it is kept by the kernel: many stand for something else a moment later.
type shelf struct {
	dir *node
	// locate finds the directory anew each time, since a session can move.
	locate func(create bool) (*store.Dir, string, error)
	// numbering is the node that inode numbers derive from. It is the same for a
	// whole subtree, so that a file keeps its number when it is renamed.
	numbering *node
}

func (s shelf) path(name string, create bool) (*store.Dir, string, error) {
	dir, folder, err := s.locate(create)
	return dir, path.Join(folder, name), err
}

func (s shelf) ino(info fs.FileInfo) uint64 { return s.numbering.ino("", inodeOf(info)) }

// stat finds a file or a directory. Anything else is not shown: a link could
// lead out of the store.
func (s shelf) stat(name string) (fs.FileInfo, error) {
	dir, stored, err := s.path(name, false)
	if err != nil {
		return nil, err
	}
	info, err := dir.Lstat(stored)
	if err == nil && (!info.Mode().IsRegular() && !info.IsDir() || store.IsTemp(name)) {
		return nil, syscall.ENOENT
	}
	return info, err
}

func (s shelf) entries() ([]store.Entry, error) {
	dir, folder, err := s.locate(false)
	if err != nil {
		return nil, err
	}
	entries, err := artifacts.Visible(dir, folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}

func (s shelf) listAll(l *listing) error {
	entries, err := s.entries()
	for _, e := range entries {
		s.list(l, e.Name)
	}
	return err
}

func (s shelf) list(l *listing, name string) {
	if info, err := s.stat(name); err == nil && info.IsDir() {
		l.addIno(name, fuse.S_IFDIR, s.ino(info))
	} else if err == nil {
		l.addIno(name, fuse.S_IFREG, s.ino(info))
	}
}

func (s shelf) lookupFile(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	info, err := s.stat(name)
	if err == nil && info.IsDir() {
		err = syscall.ENOENT
	}
	if err != nil {
		return nil, s.dir.errno("lookup", name, err)
	}
	return s.attachFile(ctx, name, &plainFile{shelf: s, name: name}, info, out)
}

// attachFile answers a lookup of as with f, or with the node that is f already.
func (s shelf) attachFile(ctx context.Context, as string, f *plainFile, info fs.FileInfo, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	f.stored = inodeOf(info)
	if old, ok := existing[*plainFile](s.dir, as); ok && old.reusable() && old.is(f) {
		f = old
	}
	return s.dir.attach(ctx, f, entry{mode: fuse.S_IFREG, ino: s.ino(info)}, out)
}

func checkNewName(name string) error {
	switch {
	case isFinders(name):
		return errFinder
	case store.IsTemp(name):
		return store.Errorf(syscall.EINVAL, "agentfs keeps names like this for itself")
	}
	return nil
}

// storedFlags keeps the open flags that mean the same for the stored file.
func storedFlags(flags uint32) int {
	return int(flags) & (syscall.O_ACCMODE | os.O_APPEND | os.O_TRUNC | os.O_EXCL)
}

func (s shelf) createStored(name string, flags uint32) (*store.File, error) {
	if err := checkNewName(name); err != nil {
		return nil, err
	}
	dir, stored, err := s.path(name, true)
	if err != nil {
		return nil, err
	}
	if info, err := dir.Lstat(stored); err == nil && !info.Mode().IsRegular() {
		return nil, store.Errorf(syscall.EEXIST, "the store has something else under that name")
	}
	return dir.OpenFile(stored, storedFlags(flags)|os.O_CREATE)
}

func (s shelf) create(ctx context.Context, name string, flags uint32, out *fuse.EntryOut) (*gofs.Inode, gofs.FileHandle, uint32, syscall.Errno) {
	file, err := s.createStored(name, flags)
	if err != nil {
		return nil, nil, 0, s.dir.errno("create", name, err)
	}
	return s.opened(ctx, name, file, flags, out)
}

// opened answers a CREATE with a file that has been stored under name.
func (s shelf) opened(ctx context.Context, name string, file *store.File, flags uint32, out *fuse.EntryOut) (*gofs.Inode, gofs.FileHandle, uint32, syscall.Errno) {
	info, err := file.Stat()
	if err != nil {
		_ = file.Close()
		return nil, nil, 0, s.dir.errno("create", name, err)
	}
	f := &plainFile{shelf: s, name: name, stored: inodeOf(info)}
	h := f.newHandle(file, flags)
	inode, errno := s.dir.attach(ctx, f, entry{mode: fuse.S_IFREG, ino: s.ino(info)}, out)
	if errno != 0 {
		_ = file.Close()
		return nil, nil, 0, errno
	}
	return inode, h, f.opened(flags), 0
}

func (s shelf) remove(name string) error {
	dir, stored, err := s.path(name, false)
	if err != nil {
		return err
	}
	return dir.Remove(stored)
}

func checkRenameFlags(flags uint32) error {
	if flags&^renameNoReplace != 0 {
		return store.Errorf(syscall.EINVAL, "names cannot be exchanged here")
	}
	return nil
}

func (s shelf) rename(name string, to shelf, newName string, flags uint32) error {
	if err := errors.Join(checkRenameFlags(flags), checkNewName(newName)); err != nil {
		return err
	}
	dir, from, err := s.path(name, false)
	if err != nil {
		return err
	}
	toDir, target, err := to.path(newName, true)
	if err != nil {
		return err
	}
	if toDir != dir {
		return errOtherDir
	}
	// The file may name blobs, and a sweep must find it under one name or the other.
	unpin, err := s.dir.tree.store.Pin()
	if err != nil {
		return err
	}
	defer unpin()
	if flags&renameNoReplace != 0 {
		return dir.RenameNew(from, target)
	}
	return dir.Rename(from, target)
}

// storedPath is a file or directory of a shelf, as the target of a SETATTR.
type storedPath struct {
	dir  *store.Dir
	name string
}

func (p storedPath) Chmod(mode fs.FileMode) error { return p.dir.Chmod(p.name, mode) }

func (p storedPath) Chtimes(atime, mtime time.Time) error { return p.dir.Chtimes(p.name, atime, mtime) }

// sync makes the shelf's names last, and its own in the directories above.
func (s shelf) sync() error {
	dir, folder, err := s.locate(false)
	if err == nil {
		err = dir.SyncUp(folder)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
