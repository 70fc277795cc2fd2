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
// name in unlinkedDir, where gc in any process finds its blobs. Whoever
// closes it last removes that name.

func parkedName(inode uint64) string { return unlinkedDir + "/" + strconv.FormatUint(inode, 10) }

func (t *Tree) parked(inode uint64) bool {
	stamp, err := t.dir.Stamp(parkedName(inode))
	return err == nil && stamp.Inode == inode
}

// dropped describes a file that is about to lose a name.
type dropped struct {
	lastName bool
	// transcript says that it is stored as one, and size is the presented size.
	transcript bool
	size       int64
}

// dropName runs drop, which takes the name l from its file. The caller holds the
// lock on names and, unless that is a directory, the store's shared lock.
func (t *Tree) dropName(l *store.Location, name string, drop func(dropped) error) (err error) {
	who, info, err := identityAt(l)
	if err != nil {
		return drop(dropped{})
	}
	defer func() {
		if err == nil {
			t.removed(who, info)
		}
	}()
	d := dropped{lastName: info.Links == 1 || info.Links == 2 && t.parked(info.Inode), size: info.Size}
	if !info.mayBeJournal() {
		return drop(d)
	}
	stored, err := openStored(l, os.O_RDONLY)
	if errors.Is(err, fs.ErrPermission) {
		return drop(d)
	} else if err != nil {
		return err
	}
	defer stored.Close()
	named := func() bool { return IsTranscriptName(name) && info.Mode&permissionBits == journalMode }
	summary, err := new(journal.Journal).Peek(stored, named, info.Size)
	if errors.Is(err, journal.ErrOrdinary) {
		return drop(d)
	}
	d.transcript = !summary.Verbatim
	if err == nil {
		d.size = summary.Size
	}
	// With this lock nobody has the file open, or opens it before its name is gone.
	if locked, err := stored.TryLockByte(openLock, store.Exclusive); locked || err != nil {
		defer stored.UnlockByte(openLock)
		return drop(d)
	}
	// It is parked even if it has other names, since those may be going too.
	// On a full disk, removing files has to work.
	parked := parkedName(info.Inode)
	if err := t.dir.At(parked, l.Link); err != nil && !errors.Is(err, fs.ErrExist) && !errors.Is(err, syscall.ENOSPC) {
		return err
	}
	defer t.reap(parked)
	return drop(d)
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
