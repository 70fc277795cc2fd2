package files

import (
	"cmp"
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

// Stat describes name itself. It reads no more of a long transcript than of a
// short one.
func (t *Tree) Stat(name string) (info Info, err error) {
	err = t.at(name, func(p *store.Place) error {
		st, err := p.Stat()
		if info = InfoOf(&st); err != nil || !info.mayBeJournal() {
			return err
		}
		stored, err := p.Open(os.O_RDONLY)
		if errors.Is(err, fs.ErrPermission) { // another user's: it can still be listed and removed
			return nil
		} else if errors.Is(err, syscall.ELOOP) { // a link has just replaced it
			st, err = p.Stat()
			info = InfoOf(&st)
			return err
		} else if err != nil {
			return err
		}
		defer stored.Close()
		stamp, err := stored.Stamp()
		if err != nil {
			return err
		}
		f := &File{tree: t, stored: stored, inode: t.acquire(stamp.Inode)}
		defer t.release(f.inode)
		info, err = f.Stat()
		return err
	})
	if t.absent(name, err) {
		return Info{Mode: unix.S_IFDIR | 0o700, Links: 2, UID: uint32(os.Getuid()), GID: uint32(os.Getgid())}, nil
	}
	return info, err
}

func (f *File) fstat() (st unix.Stat_t, err error) {
	err = unix.Fstat(int(f.stored.Fd()), &st)
	return st, os.NewSyscallError("fstat", err)
}

// Stat describes the file. A transcript whose header is damaged shows its stored
// size, so that it can be listed and removed; reading it fails.
func (f *File) Stat() (info Info, err error) {
	err = f.locked(unix.F_RDLCK, func() error {
		st, err := f.fstat()
		if info = InfoOf(&st); err != nil {
			return err
		}
		summary, err := f.inode.journal.Peek(f.stored, st.Size)
		if errors.Is(err, journal.ErrOrdinary) || errors.Is(err, syscall.EIO) {
			return nil
		} else if err != nil {
			return err
		}
		info.Size, info.Mode = summary.Size, unix.S_IFREG|summary.Mode&permissionBits
		if f.tree.parked(info.Inode) {
			info.Links--
		}
		return nil
	})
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

// SetAttr changes name's attributes.
func (t *Tree) SetAttr(name string, c Change) error {
	return t.at(name, func(p *store.Place) error {
		st, err := p.Stat()
		if err != nil {
			return err
		}
		info := InfoOf(&st)
		if !info.mayBeJournal() {
			return c.apply(p, info, p.Chmod)
		}
		f, err := t.open(p, os.O_RDONLY)
		if err != nil {
			return err
		}
		defer f.Close()
		return f.SetAttr(c)
	})
}

// SetAttr changes the file's attributes.
func (f *File) SetAttr(c Change) error {
	if f.tree.store.ReadOnly() {
		return store.Errorf(syscall.EROFS, "the store is open read-only")
	}
	isJournal, err := journal.Is(f.stored)
	if err != nil {
		return err
	}
	apply := func(chmod func(uint32) error) error {
		st, err := f.fstat()
		if err != nil {
			return err
		}
		return c.apply(f.stored, InfoOf(&st), chmod)
	}
	if !isJournal {
		return apply(func(mode uint32) error { return os.NewSyscallError("chmod", unix.Fchmod(int(f.stored.Fd()), mode)) })
	}
	return f.locked(unix.F_WRLCK, func() error {
		return apply(func(mode uint32) error {
			return f.keepingTimes(func() error { return journal.SetMode(f.stored, mode) })
		})
	})
}

// keepingTimes runs a write to the stored file that changes no presented byte.
func (f *File) keepingTimes(write func() error) error {
	st, err := f.fstat()
	if err != nil {
		return err
	}
	if err := write(); err != nil {
		return err
	}
	info := InfoOf(&st)
	return f.stored.SetTimes(info.Atime, info.Mtime)
}
