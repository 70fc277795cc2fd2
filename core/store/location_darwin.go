package store

import "golang.org/x/sys/unix"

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

func openPathAtOnce(int, string) (fd int, ok bool) { return -1, false }
