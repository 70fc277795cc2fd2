package fs

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"agentfs/core/adopt"
	"agentfs/core/store"
)

// ErrBusy matches the error of Unmount while a program uses the mount.
const ErrBusy = syscall.EBUSY

// exitLimit is how long Unmount waits for the daemon to exit.
const exitLimit = 5 * time.Second

// busyError takes the program that uses the mount, or "" if that is not known.
func busyError(mountpoint, user string) error {
	return store.Errorf(ErrBusy, "%s is busy: %s", mountpoint, cmp.Or(user, "a program has a file or its working directory there"))
}

// Unmount removes the agentfs that is mounted on path, live or dead. For a main
// mount it also removes those of the directories that are adopted in place. With force
// it removes a busy one too. Programs then keep the files that they have open on
// Linux, and lose them on macOS. If no program uses a main mount, Unmount also waits
// for its process to exit, so that the caller can remove the store or the log.
func Unmount(path string, force bool) error {
	info, err := Lookup(path)
	if err != nil {
		return err
	}
	// Nobody can lose anything to a mount that is already dead.
	force = force || !info.Live
	mounts, err := visibleMounts()
	if err != nil {
		return err
	}
	inPlace := slices.DeleteFunc(mounts, func(m Info) bool { return info.Adopted != "" || m.Adopted == "" || m.daemon != info.daemon })
	for _, m := range inPlace {
		if user := adopt.UsedBy(m.Mountpoint); user != "" && !force {
			return busyError(m.Mountpoint, user)
		}
	}
	// Afterwards the socket may be another daemon's.
	daemon, dialErr := dial(info.daemon)
	if dialErr == nil {
		defer daemon.Close()
	}
	inUse := func(m Info) bool { return adopt.UsedBy(m.Mountpoint) != "" }
	daemonStays := info.Adopted != "" || force && slices.ContainsFunc(append(inPlace, info), inUse)
	if err := unmount(info.Mountpoint, force); errors.Is(err, ErrBusy) {
		return busyError(info.Mountpoint, adopt.UsedBy(info.Mountpoint))
	} else if err != nil && info.isMounted() { // the watcher may have removed a dead one
		return err
	}
	if dialErr == nil { // the kernel tells it of a forced unmount only when the last file is closed
		_, _ = exchange(daemon, request{Op: opUnmounted, Adopted: info.Adopted}, answerLimit)
	}
	for _, m := range inPlace { // those of a daemon that is dead or stuck
		err = errors.Join(err, m.detach())
	}
	if dialErr == nil && !daemonStays {
		awaitExit(daemon)
	}
	return err
}

// awaitExit waits for the daemon's end of a connection to close, as it does when the
// process exits. A copy of the mount in another namespace keeps a daemon alive, hence the limit.
func awaitExit(daemon net.Conn) {
	_ = daemon.SetDeadline(time.Now().Add(exitLimit))
	_, _ = io.Copy(io.Discard, daemon)
}

// ClearDead removes the mounts of a store whose process has died, so that writes
// to adopted directories reach the plain directories below. If mountpoint is not
// empty, it also removes what a daemon that died on it has left behind.
func ClearDead(storeDir, mountpoint string) error {
	mounts, err := mountsOf(storeDir)
	var clearing errgroup.Group // a stuck mount must not delay the others
	for _, m := range mounts {
		clearing.Go(func() error {
			if !isDead(m.Mountpoint) {
				return nil
			}
			_, err := m.clearIfDead()
			return err
		})
	}
	if err = errors.Join(err, clearing.Wait()); err != nil || mountpoint == "" {
		return err
	}
	if mountpoint, err = Resolve(mountpoint); err != nil {
		return err
	}
	defer lockMountpoint(Info{Mountpoint: mountpoint})()
	if _, err := find(mountpoint); !errors.Is(err, ErrNotMounted) {
		return err
	}
	if path, err := socketPath(daemonID(mountpoint)); err == nil {
		_ = os.Remove(path)
	}
	plain, err := os.Open(mountpoint)
	if err != nil {
		return nil
	}
	defer plain.Close()
	return endForwarding(plain)
}

func (i Info) clearIfDead() (cleared bool, err error) {
	defer lockMountpoint(i)()
	return clearDead(i.Mountpoint)
}

// detach frees the mountpoint, busy or not, unless the mount has already left it.
func (i Info) detach() error {
	if !i.isMounted() {
		return nil
	}
	if err := unmount(i.Mountpoint, true); err != nil && i.isMounted() {
		return err
	}
	return nil
}

func unmount(mountpoint string, force bool) error {
	// A program that is just exiting, or a desktop's indexer, closes its files in a moment.
	for delay := 10 * time.Millisecond; ; delay *= 2 {
		err := platformUnmount(mountpoint, force)
		switch {
		case err == nil:
			return nil
		case !errors.Is(err, ErrBusy):
			return fmt.Errorf("cannot unmount %s: %w", mountpoint, err)
		case delay > 200*time.Millisecond:
			return busyError(mountpoint, "")
		}
		time.Sleep(delay)
	}
}
