package fs

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/moby/sys/mountinfo"
)

// ErrNotMounted is returned for a path that is not the mountpoint of an agentfs.
var ErrNotMounted = errors.New("not an agentfs mount")

// Info describes a mount.
type Info struct {
	// Mountpoint and Store are absolute, and have no symbolic links.
	Mountpoint, Store string
	// Live is false if the process that served the mount has died.
	Live bool

	device [2]int
}

// Lookup describes the agentfs that is mounted on path, or returns ErrNotMounted.
func Lookup(path string) (Info, error) {
	mountpoint, err := Resolve(path)
	if err != nil {
		return Info{}, err
	}
	info, err := find(mountpoint)
	info.Live = err == nil && !isDead(mountpoint)
	return info, err
}

// find reads the kernel's mount table, and sends the mount no request.
func find(mountpoint string) (Info, error) {
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return Info{}, fmt.Errorf("cannot read the mount table: %w", err)
	}
	for _, m := range slices.Backward(mounts) { // the last one hides the others
		if m.Mountpoint != mountpoint {
			continue
		}
		escaped, ours := strings.CutPrefix(m.Source, sourcePrefix)
		if store, err := url.QueryUnescape(escaped); ours && err == nil {
			return Info{Mountpoint: mountpoint, Store: store, device: [2]int{m.Major, m.Minor}}, nil
		}
		break
	}
	return Info{}, fmt.Errorf("%s is %w", mountpoint, ErrNotMounted)
}

const sourcePrefix = "agentfs@"

// sourceName records the store in the mount table, where it outlives a crash.
// It is escaped because it travels in a list of options with commas between.
func sourceName(store string) string {
	return sourcePrefix + strings.ReplaceAll(url.QueryEscape(store), "%2F", "/")
}

// isDead opens the mountpoint, since a stat may be answered from the kernel's
// cache. A mount that is slow to answer, or is another user's, counts as live.
func isDead(mountpoint string) bool {
	answer := make(chan error, 1)
	go func() {
		fd, err := syscall.Open(mountpoint, syscall.O_RDONLY|syscall.O_DIRECTORY|syscall.O_CLOEXEC, 0)
		if err == nil {
			_ = syscall.Close(fd)
		}
		answer <- err
	}()
	select {
	case err := <-answer:
		return errors.Is(err, syscall.ENOTCONN) || errors.Is(err, syscall.ECONNABORTED) || errors.Is(err, syscall.ENXIO)
	case <-time.After(2 * time.Second):
		return false
	}
}
