package files

import (
	"context"
	"errors"
	"io/fs"
	"sync"
	"time"

	"agentfs/core/store"
)

// Locks are taken in this order: the store's shared lock, the lock on names, inode.mu, a
// file's contentLock.

// Two bytes of each stored file serve as locks between processes.
const (
	// contentLock is held during one operation, shared if it only reads.
	contentLock = 0
	// openLock is shared by all who have the file open.
	openLock = 1
)

// withStoreLock keeps gc from running while do adds a reference to a blob, or moves a
// name that gc's walk could miss.
func (t *Tree) withStoreLock(ctx context.Context, do func() error) error {
	unlockStore, err := t.store.LockShared(ctx)
	if err != nil {
		return err
	}
	defer unlockStore()
	return do()
}

// withNames runs do while no process renames or removes anything in the tree.
func (t *Tree) withNames(ctx context.Context, do func() error) error {
	unlock, err := t.store.LockNames(ctx)
	if errors.Is(err, fs.ErrNotExist) { // a read-only store that nobody has written to
		return do()
	} else if err != nil {
		return err
	}
	defer unlock()
	defer t.changes.Add(1)
	return do()
}

// The kernel resolves a path through the directories that a mount has let it
// cache, and after another process's rename that would lead into the wrong one.
// So processes tell each other, by shared locks on two bytes of the top directory.
const (
	// cachesLock is held by each process that lets the kernel cache directories.
	cachesLock = 0
	// movesLock is held by each process that has renamed or removed one.
	movesLock = 1
)

type announcements struct {
	opened, caching, moving sync.Once
	top                     *store.File // nil if it could not be opened
}

func (t *Tree) announce(lock int64) bool {
	a := &t.announced
	a.opened.Do(func() { a.top, _ = t.dir.Open(treeDir) })
	if a.top == nil {
		return false
	}
	locked, _ := a.top.TryLockByte(lock, store.Shared)
	return locked
}

func (t *Tree) anotherHolds(lock int64) bool {
	if t.announced.top == nil {
		return true
	}
	held, err := t.announced.top.ByteLocked(lock)
	return held || err != nil
}

// NameLifetime returns how long the directory's name, just looked up, may be
// cached. That is 0 while another process moves directories.
func (n *Node) NameLifetime() time.Duration {
	t := n.tree
	t.announced.caching.Do(func() { t.announce(cachesLock) })
	if t.anotherHolds(movesLock) {
		return 0
	}
	return store.RecheckAfter
}

// announceMoves waits, once, until no other process has a directory's name cached.
func (t *Tree) announceMoves() {
	t.announced.moving.Do(func() {
		if t.announce(movesLock) && t.anotherHolds(cachesLock) {
			time.Sleep(store.RecheckAfter * 5 / 4) // the kernel counts from when it gets the answer
		}
	})
}
