// Package staging has what merges into files/ share between processes and
// machines: their locks, and the directories in which they build a file before
// it gets its name. Such a directory is in the tree, so that gc spares the blobs
// of its files, and never holds anything but unfinished copies. Of agentfs it may import
// only store.
package staging

import (
	"context"
	"crypto/rand"
	"errors"
	"hash/fnv"
	"io/fs"
	"os"
	"path"
	"strings"

	"agentfs/core/store"
)

const (
	prefix  = ".adopting-"
	treeDir = "files"
	// lockFile is empty. Each key locks one byte of it.
	lockFile = "merge.lock"
)

func byteOf(key string) int64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(key))
	return int64(h.Sum64() >> 2)
}

// Lock waits until no other goroutine or process holds key, and takes it.
func Lock(ctx context.Context, st *store.Store, key string) (unlock func(), err error) {
	f, err := st.State().OpenFile(lockFile, os.O_RDWR|os.O_CREATE)
	if err != nil {
		return nil, err
	}
	if err := f.LockByte(ctx, byteOf(key), store.Exclusive); err != nil {
		_ = f.Close()
		return nil, err
	}
	return func() {
		f.UnlockByte(byteOf(key))
		_ = f.Close()
	}, nil
}

// Create makes a directory, and returns its name in files/. It counts as
// abandoned once the process has ended without calling remove.
func Create(ctx context.Context, st *store.Store) (name string, remove func(), err error) {
	name = prefix + rand.Text()
	unlock, err := Lock(ctx, st, name)
	if err != nil {
		return "", nil, err
	}
	if err := st.State().Mkdir(path.Join(treeDir, name)); err != nil {
		unlock()
		return "", nil, err
	}
	return name, func() {
		_ = Remove(st, name)
		unlock()
	}, nil
}

// Holds reports whether a path such as files/a/b is in a directory from Create.
func Holds(name string) bool {
	rest, ok := strings.CutPrefix(name, treeDir+"/"+prefix)
	random, _, _ := strings.Cut(rest, "/")
	return ok && isRandom(random)
}

// Abandoned returns the names in files/ of the directories that no merge uses.
func Abandoned(st *store.Store) (names []string) {
	entries, _ := st.State().ReadDir(treeDir)
	for _, e := range entries {
		if Holds(path.Join(treeDir, e.Name)) && e.Type.IsDir() && !inUse(st, e.Name) {
			names = append(names, e.Name)
		}
	}
	return names
}

// isRandom keeps a user's own ".adopting-notes" from being removed.
func isRandom(text string) bool {
	return len(text) == 26 && strings.Trim(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567") == ""
}

func inUse(st *store.Store, name string) bool {
	f, err := st.State().Open(lockFile)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer f.Close()
	locked, err := f.ByteLocked(byteOf(name))
	return locked || err != nil
}

// Remove deletes a directory for good, whatever the modes in it.
func Remove(st *store.Store, name string) error {
	state, dir := st.State(), path.Join(treeDir, name)
	_ = state.Chmod(dir, 0o700) // RemoveAll reports what a failure leaves in its way
	_ = state.Walk(dir, func(name string, kind fs.FileMode, _ error) error {
		if kind.IsDir() {
			_ = state.Chmod(name, 0o700)
		}
		return nil
	})
	return state.RemoveAll(dir)
}

// Clear removes the abandoned directories. What it cannot remove, fsck reports.
func Clear(st *store.Store) {
	for _, name := range Abandoned(st) {
		_ = Remove(st, name)
	}
}
