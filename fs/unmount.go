package fs

import (
	"errors"
	"fmt"
	"syscall"
	"time"
)

// ErrBusy is returned by Unmount while a program uses the mount.
var ErrBusy = errors.New("busy: a program has a file or its working directory there")

// Unmount removes the agentfs that is mounted on path, live or dead. With
// force it removes a busy one too. Programs then keep the files that they have
// open on Linux, and lose them on macOS.
func Unmount(path string, force bool) error {
	info, err := Lookup(path)
	if err != nil {
		return err
	}
	// Nobody can lose anything to a mount that is already dead.
	return unmount(info.Mountpoint, force || !info.Live)
}

func unmount(mountpoint string, force bool) error {
	// A program that is just exiting, or a desktop's indexer, closes its files in a moment.
	for delay := 10 * time.Millisecond; ; delay *= 2 {
		err := platformUnmount(mountpoint, force)
		switch {
		case err == nil:
			return nil
		case !errors.Is(err, syscall.EBUSY):
			return fmt.Errorf("cannot unmount %s: %w", mountpoint, err)
		case delay > 200*time.Millisecond:
			return fmt.Errorf("%s is %w", mountpoint, ErrBusy)
		}
		time.Sleep(delay)
	}
}
