package fs

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// Resolve makes path absolute and follows its symbolic links. Unlike
// filepath.EvalSymlinks it accepts a path that does not exist yet, or that
// ends in a dead mount.
func Resolve(path string) (string, error) {
	if path == "" {
		return "", errors.New("the path is empty")
	}
	rest := path
	if !filepath.IsAbs(path) {
		cwd, err := syscall.Getwd() // os.Getwd would stat a dead mount
		if err != nil {
			return "", fmt.Errorf("cannot resolve %s: %w", path, err)
		}
		rest = cwd + "/" + path
	}
	const maxLinks = 40
	resolved := "/"
	for links := 0; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(resolved, name)
		target, err := os.Readlink(next)
		if err != nil {
			resolved = next
			continue
		}
		if links++; links > maxLinks {
			return "", fmt.Errorf("%s: %w", path, syscall.ELOOP)
		}
		if filepath.IsAbs(target) {
			resolved = "/"
		}
		rest = target + "/" + rest
	}
	return resolved, nil
}

// CheckPaths resolves a mountpoint and a store, and refuses them if one holds
// the other, or if the mountpoint is neither empty nor an agentfs mount. It
// changes nothing.
func CheckPaths(mountpoint, store string) (resolvedMountpoint, resolvedStore string, err error) {
	if mountpoint, err = Resolve(mountpoint); err != nil {
		return "", "", fmt.Errorf("mountpoint: %w", err)
	}
	if store, err = Resolve(store); err != nil {
		return "", "", fmt.Errorf("store: %w", err)
	}
	// A mount that reads its own tree would deadlock. These may be links.
	for _, part := range []string{".", "blobs", "sessions", "agent", "files"} {
		dir, err := Resolve(filepath.Join(store, part))
		switch {
		case err != nil:
			return "", "", fmt.Errorf("store: %w", err)
		case contains(dir, mountpoint):
			return "", "", fmt.Errorf("the mountpoint %s is inside the store (%s): keep them apart", mountpoint, dir)
		case contains(mountpoint, dir):
			return "", "", fmt.Errorf("the store (%s) is inside the mountpoint %s: keep them apart", dir, mountpoint)
		}
	}
	if _, err = find(mountpoint); errors.Is(err, ErrNotMounted) {
		err = checkEmpty(mountpoint)
	}
	return mountpoint, store, err
}

func contains(dir, path string) bool {
	rel, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(rel)
}

func checkEmpty(mountpoint string) error {
	dir, err := os.OpenFile(mountpoint, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("mountpoint: %w", err)
	}
	defer dir.Close()
	names, err := dir.Readdirnames(2)
	if err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("mountpoint: %w", err)
	}
	for _, name := range names {
		if name != ".DS_Store" { // Finder leaves one in any folder that it has shown
			return fmt.Errorf("the mountpoint %s is not empty: a mount would hide %q", mountpoint, name)
		}
	}
	return nil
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

// lockParent makes mounts that start together take turns, so that none covers
// or clears another. The directory is not ours, so a lock that cannot be had
// does not stop the mount.
func lockParent(mountpoint string) (unlock func()) {
	dir, err := os.Open(filepath.Dir(mountpoint))
	if err != nil {
		return func() {}
	}
	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) {
			break
		}
	}
	return func() { _ = dir.Close() }
}

// clearDead removes dead mounts from the mountpoint, and reports whether there
// were any. The caller holds lockParent.
func clearDead(mountpoint string) (cleared bool, err error) {
	for ; err == nil; cleared = true {
		if _, missing := find(mountpoint); missing != nil || !isDead(mountpoint) {
			break
		}
		err = unmount(mountpoint, true)
	}
	return cleared, err
}
