package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// processAttributes has daemons unmount even when go test ends in a timeout.
func processAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}

// KernelAtLeast reports whether Linux has that version or a later one.
func KernelAtLeast(t TB, major, minor int) bool {
	t.Helper()
	release, err := os.ReadFile("/proc/sys/kernel/osrelease")
	must(t, err)
	var hasMajor, hasMinor int
	_, err = fmt.Sscanf(string(release), "%d.%d", &hasMajor, &hasMinor)
	must(t, err)
	return hasMajor > major || hasMajor == major && hasMinor >= minor
}

func detach(mountpoint string) error { return syscall.Unmount(mountpoint, syscall.MNT_DETACH) }

// childrenOf starts no program, since that would flush the files that the test has open.
func childrenOf(parent int) (pids []int) {
	names, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, name := range names {
		if status, _ := os.ReadFile(name); strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", parent)) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(name)))
			pids = append(pids, pid)
		}
	}
	return pids
}
