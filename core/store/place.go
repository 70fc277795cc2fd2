package store

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Place is a name in a directory that was reached without following any
// symbolic link. Its methods act on that name itself, also if it is a link, and
// fail as the system calls do.
type Place struct {
	dir    *Dir
	name   string
	base   string
	parent int
	owned  bool // parent is ours to close
}

// RenameMode says what Place.Rename does with a target that exists.
type RenameMode int

// The ways to rename.
const (
	Replace   RenameMode = iota // the target goes
	NoReplace                   // fail with EEXIST
	Exchange                    // the two swap their names
)

// Locate finds the directory that holds name. The name itself need not exist.
func (d *Dir) Locate(name string) (*Place, error) {
	o, err := d.handle()
	if err != nil {
		return nil, err
	}
	p := &Place{dir: d, name: name, parent: o.fd}
	for part := range strings.SplitSeq(name, "/") {
		if part == "" || part == ".." {
			p.Close()
			return nil, Errorf(syscall.EINVAL, "%q is not a path below %s", name, d.Path("."))
		}
		if p.base != "" {
			var fd int
			err := p.call("open", func() (err error) {
				fd, err = unix.Openat(p.parent, p.base, openToSearch|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
				return err
			})
			if p.Close(); err != nil {
				return nil, err
			}
			p.parent, p.owned = fd, true
		}
		p.base = part
	}
	return p, nil
}

// Close releases the directory.
func (p *Place) Close() {
	if p.owned {
		_ = unix.Close(p.parent)
		p.owned = false
	}
}

func (p *Place) call(op string, do func() error) error {
	if err := uninterrupted(do); err != nil {
		return &fs.PathError{Op: op, Path: p.name, Err: err}
	}
	return nil
}

func uninterrupted(do func() error) error {
	for {
		if err := do(); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}

func (p *Place) change(op string, do func() error) error {
	if _, err := p.dir.changing(op, p.name); err != nil {
		return err
	}
	return p.call(op, do)
}

// Stat describes the name.
func (p *Place) Stat() (st unix.Stat_t, err error) {
	if err := p.dir.intercept("stat", p.name); err != nil {
		return st, err
	}
	err = p.call("stat", func() error { return unix.Fstatat(p.parent, p.base, &st, unix.AT_SYMLINK_NOFOLLOW) })
	return st, err
}

// Open opens the name with the flags of os.OpenFile. Where the system allows
// it, reading the file leaves its access time alone.
func (p *Place) Open(flag int) (*File, error) {
	if _, err := p.dir.opening(p.name, flag); err != nil {
		return nil, err
	}
	flag |= unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_CLOEXEC
	var fd int
	err := p.call("open", func() (err error) {
		if fd, err = unix.Openat(p.parent, p.base, flag|openNoAtime, fileMode); errors.Is(err, syscall.EPERM) {
			fd, err = unix.Openat(p.parent, p.base, flag, fileMode) // another user's file
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return &File{File: os.NewFile(uintptr(fd), p.dir.Path(p.name)), dir: p.dir, name: p.name}, nil
}

// Mkdir creates a private directory.
func (p *Place) Mkdir() error {
	return p.change("mkdir", func() error { return unix.Mkdirat(p.parent, p.base, dirMode) })
}

// Rmdir removes an empty directory.
func (p *Place) Rmdir() error {
	return p.change("remove", func() error { return unix.Unlinkat(p.parent, p.base, unix.AT_REMOVEDIR) })
}

// Unlink removes anything but a directory.
func (p *Place) Unlink() error {
	return p.change("remove", func() error { return unix.Unlinkat(p.parent, p.base, 0) })
}

// Symlink creates a symbolic link.
func (p *Place) Symlink(target string) error {
	return p.change("symlink", func() error { return unix.Symlinkat(target, p.parent, p.base) })
}

// Readlink returns a symbolic link's target.
func (p *Place) Readlink() (target string, err error) {
	err = p.call("readlink", func() error {
		buf := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(p.parent, p.base, buf)
		target = string(buf[:max(n, 0)])
		return err
	})
	return target, err
}

// Link gives the file a second name.
func (p *Place) Link(to *Place) error {
	return to.change("link", func() error { return unix.Linkat(p.parent, p.base, to.parent, to.base, 0) })
}

// Rename moves the name to another place.
func (p *Place) Rename(to *Place, mode RenameMode) error {
	return to.change("rename", func() error {
		switch mode {
		case Exchange:
			return renameExchange(p.parent, p.base, to.parent, to.base)
		case NoReplace:
			err := renameNoReplace(p.parent, p.base, to.parent, to.base)
			if !errors.Is(err, syscall.EINVAL) && !errors.Is(err, syscall.ENOTSUP) {
				return err
			}
			// NFS and some others have no exclusive rename.
			if _, err := to.Stat(); err == nil {
				return syscall.EEXIST
			}
		case Replace:
		}
		return unix.Renameat(p.parent, p.base, to.parent, to.base)
	})
}

// Chmod sets the twelve permission bits. It refuses a symbolic link.
func (p *Place) Chmod(mode uint32) error {
	return p.change("chmod", func() error {
		err := unix.Fchmodat(p.parent, p.base, mode, unix.AT_SYMLINK_NOFOLLOW)
		if !errors.Is(err, syscall.EOPNOTSUPP) && !errors.Is(err, syscall.EPERM) {
			return err
		}
		// Linux before 6.6 cannot be told not to follow.
		if st, statErr := p.Stat(); statErr != nil || st.Mode&unix.S_IFMT == unix.S_IFLNK {
			return err
		}
		return unix.Fchmodat(p.parent, p.base, mode, 0)
	})
}

// Chown sets the owner and the group. -1 leaves one as it is.
func (p *Place) Chown(uid, gid int) error {
	return p.change("chown", func() error { return unix.Fchownat(p.parent, p.base, uid, gid, unix.AT_SYMLINK_NOFOLLOW) })
}

// SetTimes sets both times.
func (p *Place) SetTimes(atime, mtime time.Time) error {
	return p.change("chtimes", func() error {
		return unix.UtimesNanoAt(p.parent, p.base, timespecs(atime, mtime), unix.AT_SYMLINK_NOFOLLOW)
	})
}

func timespecs(atime, mtime time.Time) []unix.Timespec {
	a, _ := unix.TimeToTimespec(atime) // out of range only where time_t has 32 bits
	m, _ := unix.TimeToTimespec(mtime)
	return []unix.Timespec{a, m}
}

// SetTimes sets both of the open file's times.
func (f *File) SetTimes(atime, mtime time.Time) error {
	return os.NewSyscallError("futimens", setTimes(int(f.Fd()), timespecs(atime, mtime)))
}

// WriteAllAt is os.File's WriteAt, after Options.Intercept.
func (f *File) WriteAllAt(p []byte, off int64) error {
	if err := f.dir.intercept("write", f.name); err != nil {
		return err
	}
	_, err := f.WriteAt(p, off)
	return err
}

// LockByte sets the lock on one byte to unix.F_RDLCK, F_WRLCK or F_UNLCK, for a
// file that needs more than the one lock of flock(2). Like that, it belongs to
// the open file. Without wait, a lock that another holds gives EAGAIN.
func (f *File) LockByte(at int64, kind int16, wait bool) error {
	cmd := setByteLock
	if wait {
		cmd = waitByteLock
	}
	lock := unix.Flock_t{Type: kind, Start: at, Len: 1}
	return os.NewSyscallError("lock", uninterrupted(func() error { return unix.FcntlFlock(f.Fd(), cmd, &lock) }))
}

// ByteLocked reports whether another open file holds a lock on the byte.
func (f *File) ByteLocked(at int64) (bool, error) {
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: at, Len: 1}
	err := unix.FcntlFlock(f.Fd(), testByteLock, &lock)
	return lock.Type != unix.F_UNLCK, os.NewSyscallError("lock", err)
}
