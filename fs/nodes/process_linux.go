package nodes

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// processOf returns the process of a thread. Node.js removes a tree on several threads.
func processOf(thread int) int {
	if unix.Tgkill(thread, thread, 0) == nil { // its main thread
		return thread
	}
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", thread))
	_, rest, _ := strings.Cut(string(status), "\nTgid:")
	_, _ = fmt.Sscan(rest, &thread) // one that cannot be seen counts as a process
	return thread
}

// programOf returns the name of the program that a thread runs, or "".
func programOf(thread int) string {
	name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", thread))
	return strings.TrimSuffix(string(name), "\n")
}

// isLocked reports whether a program holds or awaits a lock on a file with this inode number.
func isLocked(ino uint64) bool {
	locks, _ := os.ReadFile("/proc/locks")
	return strings.Contains(string(locks), fmt.Sprintf(":%d ", ino))
}
