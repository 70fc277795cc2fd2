package store

import (
	"fmt"
	"io/fs"
	"time"

	"golang.org/x/sys/unix"
)

// Stamp identifies one state of a file: two equal stamps mean that it has not
// been replaced or changed in between, as far as the disk's clock can tell.
type Stamp struct {
	Inode uint64
	Size  int64
	// Modified and Changed are the mtime and the ctime, in Unix nanoseconds.
	Modified, Changed int64
	Mode, Links       uint32 // as in stat(2)
}

// Regular reports whether the stamp is a regular file's.
func (s Stamp) Regular() bool { return s.Mode&unix.S_IFMT == unix.S_IFREG }

// RecheckAfter is how long anything that was learned from the store is used
// without looking again: by a list of names, and by the kernel. No answer passes
// through more than three of those, so another process's change shows within a second.
const RecheckAfter = 250 * time.Millisecond

// Settled reports whether any later change will give another stamp. Until the
// disk's clock has moved on it may not, so what is read from the file must not be
// kept under this stamp. Ask before reading.
func (s Stamp) Settled() bool {
	step := 25 * time.Millisecond
	if s.Changed%int64(time.Second) == 0 { // a disk that keeps whole seconds, or every other
		step = 2 * time.Second
	}
	return time.Since(time.Unix(0, s.Changed)).Abs() > step
}

// IfSettled returns the stamp if it is Settled, and else one that matches no file.
func (s Stamp) IfSettled() Stamp {
	if s.Settled() {
		return s
	}
	return Stamp{}
}

func stampOf(st *unix.Stat_t) Stamp {
	return Stamp{st.Ino, st.Size, st.Mtim.Nano(), st.Ctim.Nano(), uint32(st.Mode), uint32(st.Nlink)} //nolint:unconvert // uint16 on macOS
}

// Stamp returns the stamp of name itself in one system call. That call follows
// links in name's directories, so use it to see whether a file that was found
// with Stat or Open has changed, not to find one.
func (d *Dir) Stamp(name string) (Stamp, error) {
	o, err := d.reading("stat", name)
	if err != nil {
		return Stamp{}, err
	}
	var st unix.Stat_t
	if err := unix.Fstatat(o.fd, name, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return Stamp{}, &fs.PathError{Op: "stat", Path: name, Err: err}
	}
	return stampOf(&st), nil
}

// Stamp returns the open file's stamp.
func (f *File) Stamp() (Stamp, error) {
	var st unix.Stat_t
	if err := unix.Fstat(int(f.Fd()), &st); err != nil {
		return Stamp{}, &fs.PathError{Op: "stat", Path: f.name, Err: err}
	}
	return stampOf(&st), nil
}

// ID tells the open file from all others, also from one that has its inode
// number later. Where the disk cannot tell those apart, it is that number alone.
func (f *File) ID() (string, error) {
	_, id, err := f.Identify()
	return id, err
}

// Identify returns both the Stamp and the ID.
func (f *File) Identify() (Stamp, string, error) {
	stamp, err := f.Stamp()
	return stamp, fileID(stamp.Inode, inodeGeneration(int(f.Fd()), "")), err
}

func fileID(inode uint64, generation []byte) string { return fmt.Sprintf("%d-%x", inode, generation) }
