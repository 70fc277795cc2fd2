package files

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"syscall"

	"agentfs/core/files/internal/journal"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// A transcript that loses its last name while it is open is parked: it gets a
// name in unlinkedDir, where a sweep in any process finds its blobs. Whoever
// closes it last removes that name.

func parkedName(inode uint64) string { return unlinkedDir + "/" + strconv.FormatUint(inode, 10) }

func (t *Tree) parked(inode uint64) bool {
	stamp, err := t.dir.Stamp(parkedName(inode))
	return err == nil && stamp.Inode == inode
}

// dropName runs drop, which takes the name l from its file. The caller holds the
// lock on names and, unless that is a directory, the pin.
func (t *Tree) dropName(l *store.Location, drop func() error) error {
	who, info, err := identityAt(l)
	if err != nil {
		return drop()
	}
	if info.mayBeJournal() {
		err = t.parkIfOpen(l, drop)
	} else {
		err = drop()
	}
	if err == nil {
		t.removed(who, info)
	}
	return err
}

func (t *Tree) parkIfOpen(l *store.Location, drop func() error) error {
	stored, err := l.Open(os.O_RDWR)
	if errors.Is(err, fs.ErrPermission) {
		return drop()
	} else if err != nil {
		return err
	}
	defer stored.Close()
	if isJournal, err := journal.Is(stored, func() bool { return true }); err != nil || !isJournal {
		return drop()
	}
	// With this lock nobody has the file open, or opens it before its name is gone.
	if locked, _ := stored.TryLockByte(openLock, store.Exclusive); locked {
		defer stored.UnlockByte(openLock)
		return drop()
	}
	// It is parked even if it has other names, since those may be going too.
	stamp, err := stored.Stamp()
	if err != nil {
		return err
	}
	name := parkedName(stamp.Inode)
	spot, err := t.dir.Locate(name)
	if err != nil {
		return err
	}
	defer spot.Close()
	// On a full disk, removing files has to work.
	if err := l.Link(spot); err != nil && !errors.Is(err, fs.ErrExist) && !errors.Is(err, syscall.ENOSPC) {
		return err
	}
	defer t.reap(name)
	return drop()
}

// reap removes a parked name, unless its file is open.
func (t *Tree) reap(name string) {
	if _, err := t.dir.Stamp(name); err != nil {
		return
	}
	stored, err := t.dir.OpenFile(name, os.O_RDWR)
	if err != nil {
		return
	}
	defer stored.Close()
	if locked, _ := stored.TryLockByte(openLock, store.Exclusive); locked {
		_ = t.dir.Remove(name) // what stays is removed by the next Open
		stored.UnlockByte(openLock)
	}
}

func (t *Tree) reapAll() error {
	entries, err := t.dir.ReadDir(unlinkedDir)
	for _, e := range entries {
		t.reap(unlinkedDir + "/" + e.Name)
	}
	return err
}

// Abandoned reports whether an Entry of Walk is a file that was removed while it
// was open, and that no process has open any more, as after a kill.
func (t *Tree) Abandoned(e transcript.Entry) bool {
	stored, err := t.store.Root().Open(e.StoredPath)
	if err != nil {
		return false
	}
	defer stored.Close()
	open, err := stored.ByteLocked(openLock)
	return e.Path == "" && e.Transcript != nil && err == nil && !open
}
