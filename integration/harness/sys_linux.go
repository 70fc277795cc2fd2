package harness

import "syscall"

// processAttributes has daemons unmount even when go test ends in a timeout.
func processAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}

func detach(mountpoint string) error { return syscall.Unmount(mountpoint, syscall.MNT_DETACH) }
