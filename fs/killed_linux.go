package fs

import (
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A daemon that is killed while a notification waits for a READ cannot exit: that wait
// ignores signals, and the thread that would answer is gone. It still holds the device
// and its socket, so the mount hangs and does not fail, until the connection is aborted.

// peerIsKilled reports whether the process that listens at a socket can only exit.
func peerIsKilled(conn net.Conn) bool {
	raw, err := conn.(*net.UnixConn).SyscallConn()
	if err != nil {
		return false
	}
	var stat []byte
	_ = raw.Control(func(fd uintptr) {
		if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
			stat, _ = os.ReadFile(fmt.Sprintf("/proc/%d/stat", peer.Pid))
		}
	})
	// These describe its first thread, which has either ended or is the one that waits.
	const state, pendingSignals = 0, 28 // after the name; see proc_pid_stat(5)
	fields := strings.Fields(string(stat[strings.LastIndex(string(stat), ")")+1:]))
	if len(fields) <= pendingSignals {
		return false
	}
	pending, _ := strconv.ParseUint(fields[pendingSignals], 10, 64)
	return fields[state] == "Z" || pending&(1<<(unix.SIGKILL-1)) != 0
}

// abort fails all present and future requests to a mount, and leaves it mounted.
func (i Info) abort() {
	if !isRoot() {
		_ = os.WriteFile(fmt.Sprintf("/sys/fs/fuse/connections/%d/abort", i.device[1]), []byte("1"), 0)
	} else if held, err := holdMount(i.Mountpoint); err == nil { // a container has no such directory
		_ = unix.Unmount(i.Mountpoint, unix.MNT_FORCE)
		held.close()
	}
}
