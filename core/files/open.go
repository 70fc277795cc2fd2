package files

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"agentfs/core/files/internal/journal"
	"agentfs/core/store"
)

// journalMode is a journal's mode on disk. Its header has the presented one, so
// that it can be read and swept whatever that is.
const journalMode = 0o600

// descriptor is an open stored file. Its Node lends it to further Files, since it
// works whatever has become of the name.
type descriptor struct {
	tree   *Tree
	node   *Node
	stored *store.File
	inode  *inode
	users  int // guarded by node.mu
}

func writes(flag int) bool { return flag&(os.O_WRONLY|os.O_RDWR|os.O_TRUNC) != 0 }

// Open opens the regular file with the access mode, O_APPEND and O_TRUNC of
// os.OpenFile. A removed file can be opened for as long as it is open.
func (n *Node) Open(ctx context.Context, flag int) (*File, error) {
	f, err := n.openStill(ctx, flag)
	if err != nil {
		return nil, err
	}
	return f.admit(ctx)
}

// openStill is openNamed, and also opens a removed file that is open.
func (n *Node) openStill(ctx context.Context, flag int) (*File, error) {
	f, err := n.openNamed(ctx, flag)
	if errors.Is(err, ErrRemoved) {
		if f = n.borrow(flag); f != nil {
			return f, nil
		}
	}
	return f, err
}

// openNamed opens the file whatever its presented mode.
func (n *Node) openNamed(ctx context.Context, flag int) (*File, error) {
	if f := n.openUnchanged(flag); f != nil {
		return f, nil
	}
	stored, err := n.openWith(ctx, func(l *store.Location) (*store.File, error) { return openStored(l, flag) })
	if err != nil {
		return nil, err
	}
	return n.hold(ctx, stored, flag)
}

// openUnchanged opens a file that is as a lookup described it, or returns nil. An equal
// stamp shows both that it is the same file and that it still has a name, so this takes
// half the system calls of openWith and hold.
func (n *Node) openUnchanged(flag int) *File {
	known := n.described.Load()
	if known == nil {
		return nil
	}
	stored := n.tree.dir.TryOpen(n.Path())
	if stored == nil {
		return nil
	}
	if locked, _ := stored.TryLockByte(openLock, store.Shared); locked {
		if stamp, err := stored.Stamp(); err == nil && known.matches(stamp) {
			return n.newFile(stored, flag)
		}
		stored.UnlockByte(openLock)
		n.described.CompareAndSwap(known, nil)
	}
	_ = stored.Close()
	return nil
}

// borrow returns a File on a descriptor that the node has open, or nil.
func (n *Node) borrow(flag int) *File {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.open) == 0 {
		return nil
	}
	return n.open[len(n.open)-1].newFile(flag)
}

func (d *descriptor) newFile(flag int) *File {
	d.users++
	f := &File{descriptor: d, flag: flag}
	f.reader.Blobs, f.reader.HoldRepeats = d.tree.blobs, true
	f.reader.OnMissing = f.noteMissing
	return f
}

func (d *descriptor) release() error {
	n := d.node
	n.mu.Lock()
	d.users--
	last := d.users == 0
	if last {
		n.open = slices.DeleteFunc(n.open, func(other *descriptor) bool { return other == d })
	}
	n.mu.Unlock()
	if !last {
		return nil
	}
	d.stored.UnlockByte(openLock) // a child between fork and exec shares the descriptor
	err := d.stored.Close()
	d.tree.release(d.inode)
	d.tree.reap(parkedName(n.inode))
	return err
}

// OpenChild opens a regular file in the directory with the flags of os.OpenFile, and
// describes it. A file that it creates has exactly the given permissions.
func (n *Node) OpenChild(ctx context.Context, name string, flag int, mode uint32) (f *File, info Info, err error) {
	t, at := n.tree, position{n, name}
	err = n.child(ctx, name, func(l *store.Location) error {
		for {
			if flag&(os.O_CREATE|os.O_EXCL) != os.O_CREATE|os.O_EXCL {
				f, info, err = t.openExisting(ctx, l, at, flag)
				if flag&os.O_CREATE == 0 || !errors.Is(err, fs.ErrNotExist) {
					return err
				}
			}
			f, info, err = t.create(ctx, l, at, flag, mode&permissionBits)
			// Another process may have removed it before it could be held.
			if !errors.Is(err, ErrRemoved) && (flag&os.O_EXCL != 0 || !errors.Is(err, fs.ErrExist)) {
				return err
			}
		}
	})
	return f, info, err
}

func (t *Tree) openExisting(ctx context.Context, l *store.Location, at position, flag int) (f *File, info Info, err error) {
	if f, err = t.openAt(ctx, l, at, flag); err != nil {
		return nil, info, err
	}
	if f, err = f.admit(ctx); err != nil {
		return nil, info, err
	}
	if info, err = f.Stat(ctx); err != nil {
		_ = f.Close()
		return nil, info, err
	}
	return f, info, nil
}

// admit checks the presented mode, which the system cannot do for a journal, and
// heeds O_TRUNC. It closes the file if it fails.
func (f *File) admit(ctx context.Context) (_ *File, err error) {
	if os.Geteuid() != 0 {
		var info Info
		info, err = f.Stat(ctx)
		if err == nil && (writes(f.flag) && info.Mode&unix.S_IWUSR == 0 || f.flag&os.O_WRONLY == 0 && info.Mode&unix.S_IRUSR == 0) {
			err = store.Errorf(syscall.EACCES, "%s has mode %04o", f.stored.Name(), info.Mode&permissionBits)
		}
	}
	if err == nil && f.flag&os.O_TRUNC != 0 {
		err = f.Ftruncate(ctx, 0)
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

// create returns the new file, and what it was when it was made.
func (t *Tree) create(ctx context.Context, l *store.Location, at position, flag int, mode uint32) (f *File, info Info, err error) {
	defer t.changes.Add(1)
	stored, err := l.Open(os.O_RDWR | os.O_CREATE | os.O_EXCL)
	if err != nil {
		return nil, info, err
	}
	if f, err = t.fileOf(ctx, stored, at, flag); err != nil {
		return nil, info, err
	}
	if IsTranscriptName(at.name) {
		err = f.startJournal(ctx, l, mode)
	} else {
		err = os.NewSyscallError("chmod", unix.Fchmod(int(stored.Fd()), mode))
	}
	if err == nil {
		info, err = fstat(stored)
	}
	if err != nil {
		_ = f.Close()
		return nil, info, err
	}
	if IsTranscriptName(at.name) {
		info.Size, info.Mode = 0, unix.S_IFREG|mode
	}
	return f, info, nil
}

// startJournal makes a transcript of the empty file that has just been created at l. If
// there is no room for that, it removes the file.
func (f *File) startJournal(ctx context.Context, l *store.Location, mode uint32) error {
	var written bool // by another process, which has then started the journal
	err := f.locked(ctx, store.Exclusive, func() error {
		stamp, err := f.stored.Stamp()
		if written = stamp.Size > 0; written || err != nil {
			return err
		}
		if err = f.stored.WriteAllAt(journal.Empty(mode), 0); err != nil && kindAt(l).inode == stamp.Inode {
			_ = l.Unlink()
		}
		return err
	})
	if written {
		return f.SetAttr(ctx, Change{Mode: &mode})
	}
	return err
}

// openAt opens the file that has a name now, whatever its presented mode.
func (t *Tree) openAt(ctx context.Context, l *store.Location, at position, flag int) (*File, error) {
	for {
		stored, err := openStored(l, flag)
		if err != nil {
			return nil, err
		}
		if f, err := t.fileOf(ctx, stored, at, flag); !errors.Is(err, ErrRemoved) {
			return f, err
		}
	}
}

// openStored opens for reading and writing where it can: a writer must read the
// file's kind, and a reader may set the mode in a journal's header.
func openStored(l *store.Location, flag int) (*store.File, error) {
	stored, err := l.Open(os.O_RDWR)
	switch {
	case err == nil:
		return stored, nil
	case !writes(flag) && (errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS)):
		return l.Open(os.O_RDONLY)
	case !errors.Is(err, syscall.EACCES):
		return nil, err
	}
	st, statErr := l.Stat()
	mode := InfoOf(&st).Mode & permissionBits
	if statErr != nil || mode&(unix.S_IRUSR|unix.S_IWUSR) != unix.S_IWUSR || l.Chmod(mode|unix.S_IRUSR) != nil {
		return nil, err
	}
	defer func() { _ = l.Chmod(mode) }() // an ordinary write-only file, readable for this moment
	return l.Open(os.O_RDWR)
}

// fileOf is hold for a stored file whose Node is not known yet.
func (t *Tree) fileOf(ctx context.Context, stored *store.File, at position, flag int) (*File, error) {
	n, err := t.nodeOf(stored, at)
	if err != nil {
		_ = stored.Close()
		return nil, err
	}
	return n.hold(ctx, stored, flag)
}

func (t *Tree) nodeOf(stored *store.File, at position) (*Node, error) {
	stamp, id, err := stored.Identify()
	if err != nil {
		return nil, err
	}
	return t.node(identity{id: id, inode: stamp.Inode, kind: stamp.Mode & unix.S_IFMT}, at), nil
}

// hold makes a File of the node's stored file, and closes that if it fails.
func (n *Node) hold(ctx context.Context, stored *store.File, flag int) (*File, error) {
	err := stored.LockByte(ctx, openLock, store.Shared)
	if n.kind != unix.S_IFREG {
		err = store.Errorf(syscall.EINVAL, "%s is not a regular file", stored.Name())
	}
	// It may have lost its name just before we held it, with nobody to keep its blobs.
	if stamp, statErr := stored.Stamp(); err == nil && statErr == nil && stamp.Links == 0 {
		err = ErrRemoved
	}
	if err != nil {
		_ = stored.Close()
		return nil, err
	}
	return n.newFile(stored, flag), nil
}

// newFile returns the first File on a stored file that holds its openLock.
func (n *Node) newFile(stored *store.File, flag int) *File {
	d := &descriptor{tree: n.tree, node: n, stored: stored, inode: n.tree.acquire(n.inode)}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.open = append(n.open, d)
	return d.newFile(flag)
}
