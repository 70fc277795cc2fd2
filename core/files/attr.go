package files

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"agentfs/core/files/internal/journal"
	"agentfs/core/store"
)

const permissionBits = 0o7777

// Info describes a file as it is presented.
type Info struct {
	Inode           uint64
	Mode            uint32 // as in stat(2)
	Links, UID, GID uint32
	Size            int64
	// Blocks counts the 512-byte blocks of the stored file, without its blobs.
	Blocks              int64
	Atime, Mtime, Ctime time.Time
}

// Type returns the S_IFMT bits of the mode.
func (i Info) Type() uint32 { return i.Mode & unix.S_IFMT }

func (i Info) regular() bool { return i.Type() == unix.S_IFREG }

// InfoOf converts the result of stat(2).
func InfoOf(st *unix.Stat_t) Info {
	return Info{
		Inode: st.Ino, Mode: uint32(st.Mode), Links: uint32(st.Nlink), //nolint:unconvert // the types differ by system
		UID: st.Uid, GID: st.Gid, Size: st.Size, Blocks: st.Blocks,
		Atime: time.Unix(st.Atim.Unix()), Mtime: time.Unix(st.Mtim.Unix()), Ctime: time.Unix(st.Ctim.Unix()),
	}
}

// mayBeJournal reports whether a stored file must be read to tell its kind. One
// that its owner cannot read is an ordinary file.
func (i Info) mayBeJournal() bool {
	return i.regular() && i.Size >= int64(len(journal.Magic)) && i.Mode&unix.S_IRUSR != 0
}

// Birth returns when the node was made, or zero if that is not known.
func (n *Node) Birth(ctx context.Context) (born time.Time) {
	_ = n.withLocation(ctx, func(l *store.Location, _ Info) error {
		born = l.Birth()
		return nil
	})
	return born
}

// Stat describes the node. It reads no more of a long transcript than of a short one.
func (n *Node) Stat(ctx context.Context) (info Info, err error) {
	if f := n.borrow(os.O_RDONLY); f != nil {
		defer f.Close()
		return f.Stat(ctx)
	}
	for err = errMoved; errors.Is(err, errMoved); {
		err = n.withLocation(ctx, func(l *store.Location, stored Info) error {
			info, err = n.present(ctx, l, stored)
			return err
		})
	}
	if n.absent(err) {
		return Info{Mode: unix.S_IFDIR | 0o700, Links: 2, UID: uint32(os.Getuid()), GID: uint32(os.Getgid())}, nil
	}
	return info, err
}

// present turns the Info of the stored file at l into the one that a reader is shown.
func (n *Node) present(ctx context.Context, l *store.Location, info Info) (Info, error) {
	if !info.mayBeJournal() {
		return info, nil
	}
	if known := n.described.Load(); known != nil && known.stored == info {
		return known.presented, nil
	}
	settled := store.Stamp{Changed: info.Ctime.UnixNano()}.Settled()
	stored, err := l.Open(os.O_RDONLY)
	if errors.Is(err, fs.ErrPermission) { // another user's: it can still be listed and removed
		return info, nil
	} else if vanished(err) {
		return info, errMoved
	} else if err != nil {
		return info, err
	}
	defer stored.Close()
	if stamp, err := stored.Stamp(); err != nil || stamp.Inode != n.inode {
		return info, cmp.Or(err, errMoved)
	}
	f := &File{descriptor: &descriptor{tree: n.tree, node: n, stored: stored, inode: n.tree.acquire(n.inode)}}
	defer n.tree.release(f.inode)
	shown, err := f.Stat(ctx)
	if err == nil && settled {
		n.described.Store(&description{info, shown})
	}
	return shown, err
}

// Unchanged returns what a lookup last found under name in dir, if that was n and it
// has not changed since. It takes one system call, where Lookup takes several.
func (n *Node) Unchanged(dir *Node, name string) (Info, bool) {
	known, at := n.described.Load(), n.at.Load()
	if known == nil || at == nil || *at != (position{dir, name}) {
		return Info{}, false
	}
	stamp, err := n.tree.dir.Stamp(n.Path())
	return known.presented, err == nil && known.matches(stamp)
}

// matches reports whether the stored file is as it was. Any change moves its ctime.
func (d *description) matches(stamp store.Stamp) bool {
	return stamp.Inode == d.stored.Inode && stamp.Size == d.stored.Size && stamp.Changed == d.stored.Ctime.UnixNano()
}

// description is what a file shows for as long as its stored file is unchanged.
type description struct{ stored, presented Info }

func fstat(stored *store.File) (Info, error) {
	var st unix.Stat_t
	err := unix.Fstat(int(stored.Fd()), &st)
	return InfoOf(&st), os.NewSyscallError("fstat", err)
}

// Stat describes the file. A transcript whose header is damaged shows its
// stored size, so that it can be listed and removed; reading it fails.
func (f *File) Stat(ctx context.Context) (info Info, err error) {
	if known := f.node.described.Load(); known != nil && f.node.at.Load() != nil {
		if stamp, err := f.stored.Stamp(); err == nil && known.matches(stamp) {
			return known.presented, nil
		}
	}
	parked := false
	err = f.locked(ctx, store.Shared, func() error {
		if info, err = fstat(f.stored); err != nil {
			return err
		}
		summary, err := f.inode.journal.Peek(f.stored, f.named, info.Size)
		if errors.Is(err, journal.ErrOrdinary) || errors.Is(err, syscall.EIO) {
			return nil
		} else if err != nil {
			return err
		}
		info.Size, info.Mode = summary.Size, unix.S_IFREG|summary.Mode&permissionBits
		info.Mtime = cmp.Or(summary.Mtime, info.Mtime)
		if parked = f.tree.parked(info.Inode); parked {
			info.Links--
		}
		return nil
	})
	if parked && info.Links > 0 { // another process may have removed it
		_ = f.node.withLocation(ctx, func(*store.Location, Info) error { return nil })
	}
	if f.node.at.Load() == nil { // its name in the trash does not count
		info.Links = 0
	}
	return info, err
}

// Change lists the attributes to set. What is nil or zero stays as it is.
type Change struct {
	Mode         *uint32
	UID, GID     *uint32
	Atime, Mtime time.Time
}

// attributes is a stored file, open or by name.
type attributes interface {
	Chown(uid, gid int) error
	SetTimes(atime, mtime time.Time) error
}

func (c Change) apply(to attributes, now Info, chmod func(uint32) error) error {
	if c.UID != nil || c.GID != nil {
		if err := to.Chown(int(*cmp.Or(c.UID, &now.UID)), int(*cmp.Or(c.GID, &now.GID))); err != nil {
			return err
		}
	}
	if c.Mode != nil {
		if err := chmod(*c.Mode & permissionBits); err != nil {
			return err
		}
	}
	if c.Atime.IsZero() && c.Mtime.IsZero() {
		return nil
	}
	return to.SetTimes(cmp.Or(c.Atime, now.Atime), cmp.Or(c.Mtime, now.Mtime))
}

// SetAttr changes the node's attributes.
func (n *Node) SetAttr(ctx context.Context, c Change) error {
	if f := n.borrow(os.O_RDONLY); f != nil {
		defer f.Close()
		return f.SetAttr(ctx, c)
	}
	for {
		err := n.withLocation(ctx, func(l *store.Location, stored Info) error {
			if stored.mayBeJournal() {
				f, err := n.openNamed(ctx, os.O_RDONLY)
				if err != nil {
					return err
				}
				defer f.Close()
				return f.SetAttr(ctx, c)
			}
			// It may not be possible to open it, so it is changed by its name.
			return n.tree.withNames(ctx, func() error {
				who, stored, err := identityAt(l)
				if n != n.tree.root && (vanished(err) || err == nil && who != n.identity) {
					return errMoved
				} else if err != nil {
					return err
				}
				return c.apply(l, stored, l.Chmod)
			})
		})
		if !errors.Is(err, errMoved) {
			return err
		}
	}
}

// SetAttr changes the file's attributes.
func (f *File) SetAttr(ctx context.Context, c Change) error {
	if f.tree.store.ReadOnly() {
		return store.Errorf(syscall.EROFS, "the store is open read-only")
	}
	isJournal, err := journal.Is(f.stored, f.named)
	if err != nil {
		return err
	}
	apply := func(chmod func(uint32) error) error {
		now, err := fstat(f.stored)
		if err != nil {
			return err
		}
		return c.apply(f.stored, now, chmod)
	}
	if !isJournal {
		return apply(func(mode uint32) error { return os.NewSyscallError("chmod", unix.Fchmod(int(f.stored.Fd()), mode)) })
	}
	return f.locked(ctx, store.Exclusive, func() error {
		if j := &f.inode.journal; !c.Mtime.IsZero() && j.Refresh(f.stored, f.named) == nil {
			if err := j.ReleaseTime(f.stored); err != nil {
				return err
			}
		}
		return apply(func(mode uint32) error {
			return keepingTimes(f.stored, func() error { return journal.SetMode(f.stored, mode) })
		})
	})
}

// keepingTimes runs a write to a stored file, and then gives that its old times again.
func keepingTimes(stored *store.File, write func() error) error {
	info, err := fstat(stored)
	if err != nil {
		return err
	}
	return errors.Join(write(), stored.SetTimes(info.Atime, info.Mtime))
}
