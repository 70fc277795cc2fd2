package store

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

func renameNoReplace(fromDir int, from string, toDir int, to string) error {
	return unix.Renameat2(fromDir, from, toDir, to, unix.RENAME_NOREPLACE)
}

// cloneFile has nothing to add on Linux, where copy_file_range shares blocks.
func (*Dir) cloneFile(*File, string) bool { return false }

// inodeGeneration returns the export handle of a name in fd, or with "" of fd
// itself. It has the count of how often the inode number was used.
func inodeGeneration(fd int, name string) []byte {
	handle, _, err := unix.NameToHandleAt(fd, name, unix.AT_EMPTY_PATH)
	if err != nil {
		return nil
	}
	return handle.Bytes()
}

func birth(dir int, name string) time.Time {
	var st unix.Statx_t
	if unix.Statx(dir, name, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &st) != nil || st.Mask&unix.STATX_BTIME == 0 {
		return time.Time{}
	}
	return time.Unix(st.Btime.Sec, int64(st.Btime.Nsec))
}

const (
	openToSearch = unix.O_PATH
	openNoAtime  = unix.O_NOATIME

	setByteLock  = unix.F_OFD_SETLK
	waitByteLock = unix.F_OFD_SETLKW
	testByteLock = unix.F_OFD_GETLK
)

func renameExchange(fromDir int, from string, toDir int, to string) error {
	return unix.Renameat2(fromDir, from, toDir, to, unix.RENAME_EXCHANGE)
}

// setTimes is futimens(3). unix.Futimes drops the nanoseconds.
func setTimes(fd int, times []unix.Timespec) error {
	if _, _, errno := unix.Syscall6(unix.SYS_UTIMENSAT, uintptr(fd), 0, uintptr(unsafe.Pointer(&times[0])), 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// openPathAtOnce opens a path below dir without following any link, in one call. It
// fails before Linux 5.6, and for a path of over PATH_MAX.
func openPathAtOnce(dir int, path string, flag uint64) (fd int, ok bool) {
	fd, err := unix.Openat2(dir, path, &unix.OpenHow{Flags: flag | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_BENEATH})
	return fd, err == nil
}

// cachedDevice returns the filesystem that path is in, and sends a FUSE mount no GETATTR.
func cachedDevice(path string) (Device, error) {
	var st unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT|unix.AT_STATX_DONT_SYNC, 0, &st)
	return Device{int(st.Dev_major), int(st.Dev_minor)}, err
}
