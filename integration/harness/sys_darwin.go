package harness

import (
	"syscall"

	"golang.org/x/sys/unix"
)

func processAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func detach(mountpoint string) error { return unix.Unmount(mountpoint, unix.MNT_FORCE) }
