package store

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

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

// openPathAtOnce opens a directory without following any link, in one call. It
// fails before Linux 5.6, and for a path of over PATH_MAX.
func openPathAtOnce(dir int, path string) (fd int, ok bool) {
	fd, err := unix.Openat2(dir, path, &unix.OpenHow{Flags: openToSearch | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	return fd, err == nil
}
