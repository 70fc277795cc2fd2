package fs

import (
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"agentfs/core/store"
)

// A daemon that is killed while a notification waits for a READ cannot exit: that wait
// ignores signals, and the thread that would answer is gone. It still holds the device
// and its socket, so the mount hangs and does not fail, until the connection is aborted.

// peerIsKilled reports whether the process that listens at a socket can only exit. Its
// first thread has then either ended, or is the one that waits.
func peerIsKilled(conn net.Conn) (killed bool) {
	raw, err := conn.(*net.UnixConn).SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) {
		if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
			killed = store.StateOf(int(peer.Pid)).Killed
		}
	})
	return killed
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
