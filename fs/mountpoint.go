package fs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"agentfs/core/adopt"
	"agentfs/core/store"
)

// Resolve is store.Resolve for a path from a command line, which must not be empty.
func Resolve(path string) (string, error) {
	if path == "" {
		return "", errors.New("the path is empty")
	}
	return store.Resolve(path)
}

// CheckPaths resolves a mountpoint and a store, and refuses them if one holds
// the other, or if the mountpoint is neither empty nor an agentfs mount. It
// changes nothing.
func CheckPaths(mountpoint, storeDir string) (resolvedMountpoint, resolvedStore string, err error) {
	if mountpoint, err = Resolve(mountpoint); err != nil {
		return "", "", fmt.Errorf("mountpoint: %w", err)
	}
	if storeDir, err = Resolve(storeDir); err != nil {
		return "", "", fmt.Errorf("store: %w", err)
	}
	// A mount that reads its own tree would deadlock. These may be links.
	for _, part := range []string{".", "blobs", "sessions", "agent", "files"} {
		dir, err := Resolve(filepath.Join(storeDir, part))
		switch {
		case err != nil:
			return "", "", fmt.Errorf("store: %w", err)
		case store.Within(mountpoint, dir):
			return "", "", fmt.Errorf("the mountpoint %s is inside the store (%s): keep them apart", mountpoint, dir)
		case store.Within(dir, mountpoint):
			return "", "", fmt.Errorf("the store (%s) is inside the mountpoint %s: keep them apart", dir, mountpoint)
		}
	}
	if _, err = find(mountpoint); errors.Is(err, ErrNotMounted) {
		err = checkEmpty(mountpoint, storeDir)
	}
	return mountpoint, storeDir, err
}

// checkEmpty accepts what agentfs itself leaves in a main mountpoint.
func checkEmpty(mountpoint, store string) error {
	entries, err := os.ReadDir(mountpoint)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("mountpoint: %w", err)
	}
	for _, entry := range entries {
		name := entry.Name()
		target, _ := os.Readlink(filepath.Join(mountpoint, name))
		switch {
		case name == ".DS_Store": // Finder leaves one in any folder that it has shown
		case strings.HasPrefix(name, setAsidePrefix), forwardingTarget.MatchString(target):
		case name == "files" && entry.IsDir() && hasFallback(mountpoint, store):
		default:
			return fmt.Errorf("the mountpoint %s is not empty: a mount would hide %q", mountpoint, name)
		}
	}
	return nil
}

// hasFallback reports whether the mountpoint's files/ is there to take the
// writes to adopted directories while the mount is down.
func hasFallback(mountpoint, store string) bool {
	if entries, err := os.ReadDir(filepath.Join(mountpoint, "files")); err == nil && len(entries) == 0 {
		return true
	}
	sources, _ := adopt.Sources(store)
	return slices.ContainsFunc(sources, func(s adopt.Source) bool { return s.Kind == adopt.Linked && s.Mountpoint == mountpoint })
}

// makeMountpoint returns a function that removes the directories that it made.
func makeMountpoint(mountpoint string) (undo func(), err error) {
	if _, err := find(mountpoint); err == nil {
		return func() {}, nil
	}
	var missing []string
	for dir := mountpoint; ; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(dir); !errors.Is(err, os.ErrNotExist) {
			break
		}
		missing = append(missing, dir)
	}
	if err := os.MkdirAll(mountpoint, 0o700); err != nil {
		return nil, fmt.Errorf("mountpoint: %w", err)
	}
	return func() {
		for _, dir := range missing {
			_ = syscall.Rmdir(dir)
		}
	}, nil
}

// lockMountpoint makes mounts that start together take turns, so that none covers
// or clears another. It locks the parent of a main mountpoint. That directory is
// not ours, so a lock that cannot be had does not stop the mount. The parent of an
// adopted directory is locked by `adopt` while it waits for the mount, so those
// share the lock of runDir.
func lockMountpoint(info Info) (unlock func()) {
	path := filepath.Dir(info.Mountpoint)
	if info.Adopted != "" {
		path, _ = runDir()
	}
	dir, err := os.Open(path)
	if err != nil {
		return func() {}
	}
	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) {
			break
		}
	}
	// A child between fork and exec shares the descriptor, so Close is not enough.
	return sync.OnceFunc(func() {
		_ = syscall.Flock(int(dir.Fd()), syscall.LOCK_UN)
		_ = dir.Close()
	})
}

// clearDead removes dead mounts from the mountpoint, and reports whether there
// were any. The caller holds lockMountpoint.
func clearDead(mountpoint string) (cleared bool, err error) {
	for ; err == nil; cleared = true {
		if _, missing := find(mountpoint); missing != nil || !isDead(mountpoint) {
			break
		}
		err = unmount(mountpoint, true)
	}
	return cleared, err
}
