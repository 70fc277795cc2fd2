package harness

import (
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

func processAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func detach(mountpoint string) error { return unix.Unmount(mountpoint, unix.MNT_FORCE) }

func childrenOf(parent int) (pids []int) {
	out, _ := exec.Command("pgrep", "-P", strconv.Itoa(parent)).Output()
	for _, word := range strings.Fields(string(out)) {
		pid, _ := strconv.Atoi(word)
		pids = append(pids, pid)
	}
	return pids
}
