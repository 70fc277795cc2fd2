package store

import (
	"path"
	"time"

	"golang.org/x/sys/unix"
)

func renameNoReplace(fromDir int, from string, toDir int, to string) error {
	return unix.RenameatxNp(fromDir, from, toDir, to, unix.RENAME_EXCL)
}

// cloneFile makes an APFS clone, and reports whether the disk could.
func (d *Dir) cloneFile(src *File, to string) bool {
	if _, err := d.changing("create", to); err != nil {
		return false
	}
	parent, err := d.Open(path.Dir(to))
	if err != nil {
		return false
	}
	defer parent.Close()
	return unix.Fclonefileat(int(src.Fd()), int(parent.Fd()), path.Base(to), 0) == nil
}

// inodeGeneration is empty, since APFS uses an inode number only once.
func inodeGeneration(int, string) []byte { return nil }

func birth(dir int, name string) time.Time {
	var st unix.Stat_t
	if unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return time.Time{}
	}
	return time.Unix(st.Btim.Unix())
}

const (
	openToSearch = unix.O_RDONLY
	openNoAtime  = 0

	// F_OFD_SETLK, F_OFD_SETLKW and F_OFD_GETLK in <sys/fcntl.h>.
	setByteLock  = 90
	waitByteLock = 91
	testByteLock = 92
)

func renameExchange(fromDir int, from string, toDir int, to string) error {
	return unix.RenameatxNp(fromDir, from, toDir, to, unix.RENAME_SWAP)
}

func setTimes(fd int, times []unix.Timespec) error {
	return unix.Futimes(fd, []unix.Timeval{unix.NsecToTimeval(times[0].Nano()), unix.NsecToTimeval(times[1].Nano())})
}

func openPathAtOnce(int, string, uint64) (fd int, ok bool) { return -1, false }

// cachedDevice is not needed, since macOS has no bind mounts.
func cachedDevice(string) (Device, error) { return Device{}, unix.ENOTSUP }
