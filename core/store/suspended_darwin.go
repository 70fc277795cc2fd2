package store

import (
	"os"

	"golang.org/x/sys/unix"
)

// suspendedCommands returns the agentfs processes that a signal has stopped.
func suspendedCommands() (pids []int) {
	const stopped = 4 // SSTOP in <sys/proc.h>
	all, _ := unix.SysctlKinfoProcSlice("kern.proc.uid", os.Geteuid())
	for _, p := range all {
		if p.Proc.P_stat == stopped && isAgentfs(unix.ByteSliceToString(p.Proc.P_comm[:])) {
			pids = append(pids, int(p.Proc.P_pid))
		}
	}
	return pids
}

// heldBy is always true, because macOS does not say who holds such a lock.
func (wantedLock) heldBy(int) bool { return true }
