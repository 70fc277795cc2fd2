package store

import (
	"io/fs"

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
