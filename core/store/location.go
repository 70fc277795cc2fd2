package store

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Location is a name in a directory that was reached without following any
// symbolic link. Its methods act on that name itself, also if it is a link, and
// fail as the system calls do.
type Location struct {
	dir    *Dir
	name   string
	base   string
	parent int
	owned  bool // parent is ours to close
}

// RenameMode says what Location.Rename does with a target that exists.
type RenameMode int

// The ways to rename.
const (
	Replace   RenameMode = iota // the target goes
	NoReplace                   // fail with EEXIST
	Exchange                    // the two swap their names
)

// Locate finds the directory that holds name. The name itself need not exist.
func (d *Dir) Locate(name string) (*Location, error) {
	o, err := d.handle()
	if err != nil {
		return nil, err
	}
	l := &Location{dir: d, name: name, parent: o.fd}
	parts := strings.Split(name, "/")
	if slices.Contains(parts, "") || slices.Contains(parts, "..") {
		return nil, Errorf(syscall.EINVAL, "%q is not a path below %s", name, d.Path("."))
	}
	dirs, base := parts[:len(parts)-1], parts[len(parts)-1]
	l.base = base
	if len(dirs) > 1 {
		if fd, ok := openPathAtOnce(l.parent, name[:len(name)-len(base)-1], openToSearch|unix.O_DIRECTORY); ok {
			l.parent, l.owned = fd, true
			return l, nil
		}
	}
	for _, dir := range dirs {
		var fd int
		err := l.call("open", func() (err error) {
			fd, err = unix.Openat(l.parent, dir, openToSearch|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
			return err
		})
		l.Close()
		if err != nil {
			return nil, err
		}
		l.parent, l.owned = fd, true
	}
	return l, nil
}

// Close releases the directory.
func (l *Location) Close() {
	if l.owned {
		_ = unix.Close(l.parent)
		l.owned = false
	}
}

func (l *Location) call(op string, do func() error) error {
	if err := uninterrupted(do); err != nil {
		return &fs.PathError{Op: op, Path: l.name, Err: err}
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

func (l *Location) change(op string, do func() error) error {
	if _, err := l.dir.changing(op, l.name); err != nil {
		return err
	}
	return l.call(op, do)
}

// Stat describes the name.
func (l *Location) Stat() (st unix.Stat_t, err error) {
	if err := l.dir.intercept("stat", l.name); err != nil {
		return st, err
	}
	err = l.call("stat", func() error { return unix.Fstatat(l.parent, l.base, &st, unix.AT_SYMLINK_NOFOLLOW) })
	return st, err
}

// Identify is Stat, with what File.ID would return for the same file.
func (l *Location) Identify() (st unix.Stat_t, id string, err error) {
	for before := inodeGeneration(l.parent, l.base); ; {
		if st, err = l.Stat(); err != nil {
			return st, "", err
		}
		after := inodeGeneration(l.parent, l.base)
		if bytes.Equal(before, after) {
			return st, fileID(st.Ino, after), nil
		}
		before = after // the name passed to another file in between
	}
}

// DirID returns the File.ID of the directory that holds the name.
func (l *Location) DirID() (string, error) {
	var st unix.Stat_t
	err := l.call("stat", func() error { return unix.Fstat(l.parent, &st) })
	return fileID(st.Ino, inodeGeneration(l.parent, "")), err
}

// InSetgidDir reports whether the directory that holds the name is setgid.
func (l *Location) InSetgidDir() bool {
	var st unix.Stat_t
	return unix.Fstat(l.parent, &st) == nil && st.Mode&unix.S_ISGID != 0
}

// Birth returns when the name's file was created, or zero if the disk does not say.
func (l *Location) Birth() time.Time {
	if born := birth(l.parent, l.base); born.Unix() > 0 {
		return born
	}
	return time.Time{}
}

// Birth is Location.Birth for a name in the directory.
func (d *Dir) Birth(name string) (born time.Time) {
	_ = d.At(name, func(l *Location) error {
		born = l.Birth()
		return nil
	})
	return born
}

// Child returns a name in the open directory, for use while that stays open.
func (f *File) Child(name string) *Location {
	return &Location{dir: f.dir, name: path.Join(f.name, name), base: name, parent: int(f.Fd())}
}

// Stamp returns the stamp of the name itself.
func (l *Location) Stamp() (Stamp, error) {
	st, err := l.Stat()
	return stampOf(&st), err
}

// Open opens the name with the flags of os.OpenFile. Where the system allows
// it, reading the file leaves its access time alone.
func (l *Location) Open(flag int) (*File, error) {
	if _, err := l.dir.opening(l.name, flag); err != nil {
		return nil, err
	}
	flag |= unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_CLOEXEC
	var fd int
	err := l.call("open", func() (err error) {
		if fd, err = unix.Openat(l.parent, l.base, flag|openNoAtime, fileMode); errors.Is(err, syscall.EPERM) {
			fd, err = unix.Openat(l.parent, l.base, flag, fileMode) // another user's file
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return &File{File: os.NewFile(uintptr(fd), l.dir.Path(l.name)), dir: l.dir, name: l.name}, nil
}

// TryOpen is Locate and Location.Open with O_RDWR in one system call. It returns nil if
// that fails for any reason, also where the system has no such call.
func (d *Dir) TryOpen(name string) *File {
	o, err := d.opening(name, os.O_RDWR)
	if err != nil {
		return nil
	}
	fd, ok := openPathAtOnce(o.fd, name, unix.O_RDWR|openNoAtime) // O_RDWR never waits for a FIFO
	if !ok {
		return nil
	}
	return &File{File: os.NewFile(uintptr(fd), d.Path(name)), dir: d, name: name}
}

// Mkdir creates a private directory.
func (l *Location) Mkdir() error {
	return l.change("mkdir", func() error { return unix.Mkdirat(l.parent, l.base, dirMode) })
}

// Rmdir removes an empty directory.
func (l *Location) Rmdir() error {
	return l.change("remove", func() error { return unix.Unlinkat(l.parent, l.base, unix.AT_REMOVEDIR) })
}

// Unlink removes anything but a directory.
func (l *Location) Unlink() error {
	return l.change("remove", func() error { return unix.Unlinkat(l.parent, l.base, 0) })
}

// Symlink creates a symbolic link.
func (l *Location) Symlink(target string) error {
	return l.change("symlink", func() error { return unix.Symlinkat(target, l.parent, l.base) })
}

// Readlink returns a symbolic link's target.
func (l *Location) Readlink() (target string, err error) {
	err = l.call("readlink", func() error {
		buf := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(l.parent, l.base, buf)
		target = string(buf[:max(n, 0)])
		return err
	})
	return target, err
}

// Link gives the file a second name.
func (l *Location) Link(to *Location) error {
	return to.change("link", func() error { return unix.Linkat(l.parent, l.base, to.parent, to.base, 0) })
}

// Rename moves the name to another location.
func (l *Location) Rename(to *Location, mode RenameMode) error {
	return to.change("rename", func() error {
		switch mode {
		case Exchange:
			return renameExchange(l.parent, l.base, to.parent, to.base)
		case NoReplace:
			err := renameNoReplace(l.parent, l.base, to.parent, to.base)
			if !errors.Is(err, syscall.EINVAL) && !errors.Is(err, syscall.ENOTSUP) {
				return err
			}
			// NFS and some others have no exclusive rename.
			if _, err := to.Stat(); err == nil {
				return syscall.EEXIST
			}
		case Replace:
		}
		return unix.Renameat(l.parent, l.base, to.parent, to.base)
	})
}

// Chmod sets the twelve permission bits. It refuses a symbolic link.
func (l *Location) Chmod(mode uint32) error {
	return l.change("chmod", func() error {
		err := unix.Fchmodat(l.parent, l.base, mode, unix.AT_SYMLINK_NOFOLLOW)
		if !errors.Is(err, syscall.EOPNOTSUPP) && !errors.Is(err, syscall.EPERM) {
			return err
		}
		// Linux before 6.6 cannot be told not to follow.
		if st, statErr := l.Stat(); statErr != nil || st.Mode&unix.S_IFMT == unix.S_IFLNK {
			return err
		}
		return unix.Fchmodat(l.parent, l.base, mode, 0)
	})
}

// Chown sets the owner and the group. -1 leaves one as it is.
func (l *Location) Chown(uid, gid int) error {
	return l.change("chown", func() error { return unix.Fchownat(l.parent, l.base, uid, gid, unix.AT_SYMLINK_NOFOLLOW) })
}

// SetTimes sets both times.
func (l *Location) SetTimes(atime, mtime time.Time) error {
	return l.change("chtimes", func() error {
		return unix.UtimesNanoAt(l.parent, l.base, timespecs(atime, mtime), unix.AT_SYMLINK_NOFOLLOW)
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
