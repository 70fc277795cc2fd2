package fs

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"agentfs/fs/nodes"
)

// walkTime is left to a path lookup that passed the mountpoint just before the
// new mount, and has yet to reach a forwarding link.
const walkTime = 50 * time.Millisecond

// runningProgram names this process's program, even if an upgrade has replaced its file.
func runningProgram() string { return fmt.Sprintf("/proc/%d/exe", os.Getpid()) }

// heldMount keeps a mount reachable, through /proc, after it is detached.
type heldMount struct{ fd int }

// holdMount uses O_PATH, which sends no request. A process that waits for its own
// answer cannot be killed.
func holdMount(mountpoint string) (heldMount, error) {
	fd, err := unix.Open(mountpoint, unix.O_PATH|unix.O_CLOEXEC, 0)
	return heldMount{fd}, os.NewSyscallError("open "+mountpoint, err)
}

func (h heldMount) close() { _ = unix.Close(h.fd) }

// forwardFrom puts a link in the plain directory for each top-level name of the mount.
func (h heldMount) forwardFrom(plain *os.File) (err error) {
	dir := int(plain.Fd())
	for _, name := range nodes.TopNames() {
		target, aside := fmt.Sprintf("/proc/%d/fd/%d/%s", os.Getpid(), h.fd, name), setAsidePrefix+name
		failure := unix.Symlinkat(target, dir, name)
		if errors.Is(failure, unix.EEXIST) {
			if failure = unix.Symlinkat(target, dir, aside); failure == nil {
				failure = unix.Renameat2(dir, aside, dir, name, unix.RENAME_EXCHANGE)
			}
		}
		err = errors.Join(err, failure)
	}
	return err
}

// endForwarding undoes forwardFrom, also one that was interrupted.
func endForwarding(plain *os.File) error {
	dir := int(plain.Fd())
	names, err := plain.Readdirnames(0)
	wait := walkTime
	for _, name := range names {
		target := make([]byte, unix.PathMax)
		if n, failure := unix.Readlinkat(dir, name, target); failure != nil || !forwardingTarget.Match(target[:n]) {
			continue
		}
		time.Sleep(wait)
		wait = 0
		if !strings.HasPrefix(name, setAsidePrefix) && unix.Renameat2(dir, setAsidePrefix+name, dir, name, unix.RENAME_EXCHANGE) == nil {
			name = setAsidePrefix + name
		}
		if failure := unix.Unlinkat(dir, name, 0); !errors.Is(failure, unix.ENOENT) {
			err = errors.Join(err, failure)
		}
	}
	return err
}
