package store

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// suspendedCommands returns the agentfs processes that a signal has stopped.
func suspendedCommands() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, e := range entries {
		pid, err := strconv.Atoi(e.Name())
		if err != nil {
			continue
		}
		// The name comes first, because reading stat can wait for a process in exec.
		if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid)); !isAgentfs(string(name)) {
			continue
		}
		if StateOf(pid).Stopped {
			pids = append(pids, pid)
		}
	}
	return pids
}

// heldBy reports whether the process holds a lock that conflicts with l. It must
// not stat the process's files, which may be on this very mount.
func (l wantedLock) heldBy(pid int) bool {
	names, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", pid))
	for _, name := range names {
		info, _ := os.ReadFile(name)
		for line := range strings.Lines(string(info)) {
			if l.conflictsWith(line) {
				return true
			}
		}
	}
	return false
}

// conflictsWith reads a line of proc_pid_fdinfo(5). The device is left out of the
// comparison, because on btrfs and overlayfs it is not the one that stat gives.
//
//	lock:	1: OFDLCK ADVISORY  WRITE -1 fe:01:7691 0 1
func (l wantedLock) conflictsWith(line string) bool {
	f := strings.Fields(line)
	if len(f) != 9 || f[0] != "lock:" || !strings.HasSuffix(f[6], fmt.Sprintf(":%d", l.inode)) {
		return false
	}
	if f[4] == "READ" && l.mode == Shared {
		return false
	}
	if f[2] == "FLOCK" {
		return l.at == WholeFile
	}
	first, _ := strconv.ParseInt(f[7], 10, 64)
	last, _ := strconv.ParseInt(f[8], 10, 64)
	return first <= l.at && l.at <= last
}
