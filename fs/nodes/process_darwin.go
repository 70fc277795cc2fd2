package nodes

import "golang.org/x/sys/unix"

// processOf has nothing to do, since macFUSE names the process.
func processOf(caller int) int { return caller }

// programOf returns the name of the program that a process runs, or "".
func programOf(process int) string {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", process)
	if err != nil {
		return ""
	}
	return unix.ByteSliceToString(info.Proc.P_comm[:])
}

// isLocked is not needed with the portable settings.
func isLocked(uint64) bool { return false }
