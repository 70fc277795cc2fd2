package fs

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"agentfs/core/store"
)

// ErrNotMounted is returned for a path that is not the mountpoint of an agentfs.
var ErrNotMounted = errors.New("not an agentfs mount")

// answerLimit is how long a mount or its daemon may take before it counts as stuck.
const answerLimit = 2 * time.Second

// Info describes a mount.
type Info struct {
	// Mountpoint and Store are absolute, and have no symbolic links.
	Mountpoint, Store string
	// Live is false if the process that served the mount has died.
	Live bool
	// Adopted is empty for a main mount, which shows the whole store. For a
	// directory that was adopted in place it is the name in files/ that it shows.
	Adopted string
	// ReadOnly says that the mount refuses every change.
	ReadOnly bool

	daemon string // the daemonID of the main mount whose process serves this one
	device store.Device
}

func daemonID(mainMountpoint string) string {
	return fmt.Sprintf("%.10x", sha256.Sum256([]byte(mainMountpoint)))
}

// Lookup describes the agentfs that is mounted on path, or returns ErrNotMounted.
func Lookup(path string) (Info, error) {
	mountpoint, err := Resolve(path)
	if err != nil {
		return Info{}, err
	}
	info, err := find(mountpoint)
	info.Live = err == nil && info.isLive()
	return info, err
}

// IsMounted reports whether an agentfs, live or dead, is mounted on path. It sends
// the mount no request.
func IsMounted(path string) bool {
	mountpoint, err := Resolve(path)
	if err == nil {
		_, err = find(mountpoint)
	}
	return err == nil
}

// Mounts returns the main mounts of a store on this machine.
func Mounts(store string) ([]Info, error) {
	mounts, err := mountsOf(store)
	mounts = slices.DeleteFunc(mounts, func(m Info) bool { return m.Adopted != "" })
	for i, m := range mounts {
		mounts[i].Live = m.isLive()
	}
	return mounts, err
}

// Shows reports whether path, which need not exist, is in any mount of the store.
func Shows(storeDir, path string) bool {
	mounts, _ := mountsOf(storeDir)
	path, err := Resolve(path)
	return err == nil && slices.ContainsFunc(mounts, func(m Info) bool { return store.Within(path, m.Mountpoint) })
}

// OnlyMount returns the main mount of a store that has exactly one. If it has
// none, the error is an ErrNotMounted.
func OnlyMount(store string) (Info, error) {
	mounts, err := Mounts(store)
	switch {
	case err != nil:
		return Info{}, err
	case len(mounts) == 0:
		return Info{}, storeNotMounted(store)
	case len(mounts) == 1:
		return mounts[0], nil
	}
	var names []string
	for _, m := range mounts {
		names = append(names, m.Mountpoint)
	}
	return Info{}, fmt.Errorf("the store %s has several mounts, so name one: %s", store, strings.Join(names, ", "))
}

type storeNotMounted string

func (s storeNotMounted) Error() string { return "the store " + string(s) + " is not mounted" }
func (storeNotMounted) Unwrap() error   { return ErrNotMounted }

// tableEntry is a mount of any filesystem.
type tableEntry struct {
	mountpoint, source string
	readOnly           bool
	device             store.Device
}

// visibleMounts lists the agentfs mounts that no later mount covers. It reads
// the kernel's table, and sends the mounts no request.
func visibleMounts() (mounts []Info, err error) {
	table, err := readTable()
	if err != nil {
		return nil, fmt.Errorf("cannot read the mount table: %w", err)
	}
	for _, entry := range table {
		mounts = slices.DeleteFunc(mounts, func(m Info) bool { return m.Mountpoint == entry.mountpoint })
		if info, ours := entry.info(); ours {
			mounts = append(mounts, info)
		}
	}
	return mounts, nil
}

func mountsOf(store string) ([]Info, error) {
	store, err := Resolve(store)
	if err != nil {
		return nil, err
	}
	mounts, err := visibleMounts()
	return slices.DeleteFunc(mounts, func(m Info) bool { return m.Store != store }), err
}

func find(mountpoint string) (Info, error) {
	mounts, err := visibleMounts()
	if err != nil {
		return Info{}, err
	}
	if i := slices.IndexFunc(mounts, func(m Info) bool { return m.Mountpoint == mountpoint }); i >= 0 {
		return mounts[i], nil
	}
	return Info{}, fmt.Errorf("%s is %w", mountpoint, ErrNotMounted)
}

// isMounted is false after a forced unmount, even if another mount has the mountpoint by now.
func (i Info) isMounted() bool {
	now, err := find(i.Mountpoint)
	return err == nil && now.device == i.device && now.daemon == i.daemon
}

// whereNow follows a mount that has moved because a directory above it was renamed.
func (i Info) whereNow() Info {
	mounts, _ := visibleMounts()
	for _, m := range mounts {
		if m.device == i.device && m.daemon == i.daemon && m.Adopted == i.Adopted && filepath.Base(m.Mountpoint) == filepath.Base(i.Mountpoint) {
			return m
		}
	}
	return i
}

// isLive tries the daemon's socket first. A request that a stuck daemon has
// taken would keep this process from exiting.
func (i Info) isLive() bool {
	if i.Adopted == "" {
		conn, err := dial(i.daemon)
		if err == nil {
			defer conn.Close()
		}
		if err == nil && !peerIsKilled(conn) || errors.Is(err, ErrNoAnswer) {
			return true
		}
	}
	return !isDead(i.Mountpoint)
}

// isDead opens the mountpoint, since a stat may be answered from the kernel's
// cache. A mount that is slow to answer, or is another user's, counts as live.
func isDead(mountpoint string) bool {
	open := func() error {
		fd, err := syscall.Open(mountpoint, syscall.O_RDONLY|syscall.O_DIRECTORY|syscall.O_CLOEXEC, 0)
		if err == nil {
			_ = syscall.Close(fd)
		}
		return err
	}
	err := within(answerLimit, open)
	if errors.Is(err, ErrNoAnswer) {
		abortIfKilled(mountpoint)
		err = within(answerLimit/10, open)
	}
	return errors.Is(err, syscall.ENOTCONN) || errors.Is(err, syscall.ECONNABORTED) || errors.Is(err, syscall.ENXIO)
}

// abortIfKilled aborts every mount of the daemon that serves a mountpoint, if that has
// been killed and has not exited. Any one of them may be what holds it up.
func abortIfKilled(mountpoint string) {
	info, err := find(mountpoint)
	if err != nil {
		return
	}
	conn, err := dial(info.daemon)
	if err != nil {
		return
	}
	defer conn.Close()
	if !peerIsKilled(conn) {
		return
	}
	mounts, _ := visibleMounts()
	for _, m := range mounts {
		if m.daemon == info.daemon {
			m.abort()
		}
	}
}

// within stops waiting for a call that cannot be cancelled. The call goes on.
func within(limit time.Duration, call func() error) error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	select {
	case err := <-result:
		return err
	case <-time.After(limit):
		return fmt.Errorf("%w within %v", ErrNoAnswer, limit)
	}
}
