package files

import (
	"context"
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"agentfs/core/files/internal/journal"
	"agentfs/core/store"
)

// A stored file's first bytes say whether it is a journal. Where a power cut or a
// bad sector has taken those, its name and its stored mode say it. So an ordinary
// file that could be mistaken either way is put into a verbatim journal first.

// named is the file's journal.Named.
func (d *descriptor) named() bool {
	stamp, err := d.stored.Stamp()
	return err == nil && stamp.Mode&permissionBits == journalMode && IsTranscriptName(d.node.Path())
}

// hasLostItsStart reports whether a file that reads as an ordinary one seems to
// be what is left of a journal. Maintenance then takes it for damaged.
func hasLostItsStart(stored *store.File, name string) bool {
	stamp, err := stored.Stamp()
	return err == nil && stamp.Mode&permissionBits == journalMode && journal.HasRecords(stored, stamp.Size, IsTranscriptName(name))
}

// reviveIfEmptied makes a transcript of one that has no byte: a power cut has emptied
// it, or it is just being created. For any other file it returns nil.
func (f *File) reviveIfEmptied() (*journal.Journal, error) {
	if size, err := f.size(nil); err != nil || size > 0 || !f.named() {
		return nil, err
	}
	if err := f.stored.WriteAllAt(journal.Empty(journalMode), 0); err != nil {
		return nil, err
	}
	return &f.inode.journal, f.inode.journal.Refresh(f.stored, nil)
}

// wrapIfNeeded makes a journal of an ordinary file that would pass for one after
// p is written at off, or with no p after its size is set to off. Otherwise it
// returns nil.
func (f *File) wrapIfNeeded(stamp store.Stamp, p []byte, off int64) (*journal.Journal, error) {
	if off < 0 || min(off, stamp.Size) >= journal.StartSize {
		return nil, nil
	}
	start, err := journal.ReadStart(f.stored)
	if err != nil {
		return nil, err
	}
	size := min(off, journal.StartSize)
	if p != nil {
		size = min(max(stamp.Size, size+int64(len(p))), journal.StartSize)
	}
	start = append(start, make([]byte, journal.StartSize)...)[:size]
	copy(start[min(off, size):], p)
	if !journal.PassesFor(start, func() bool { return stamp.Links > 1 || IsTranscriptName(f.node.Path()) }) {
		return nil, nil
	}
	return f.wrap(stamp)
}

func (f *File) wrap(stamp store.Stamp) (*journal.Journal, error) {
	if err := journal.Wrap(f.stored, stamp.Size, stamp.Mode&permissionBits); err != nil {
		return nil, err
	}
	j := &f.inode.journal
	if err := errors.Join(f.stored.Chmod(journalMode), j.Refresh(f.stored, nil)); err != nil {
		return nil, err
	}
	return j, nil
}

// prepareName wraps the ordinary file at l if under newName it would pass for a
// damaged transcript, unless it looks like one that was renamed.
func (t *Tree) prepareName(ctx context.Context, l *store.Location, at position, newName string) error {
	if !IsTranscriptName(newName) || IsTranscriptName(at.name) || kindAt(l).kind != unix.S_IFREG {
		return nil
	}
	f, err := t.openAt(ctx, l, at, os.O_RDWR)
	if errors.Is(err, syscall.EACCES) { // so it has not a journal's mode
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	return f.locked(ctx, store.Exclusive, func() error {
		stamp, err := f.stored.Stamp()
		if isJournal, _ := journal.Is(f.stored, nil); isJournal || err != nil {
			return err
		}
		if passes, err := journal.Is(f.stored, func() bool { return !journal.HasRecords(f.stored, stamp.Size, false) }); !passes {
			return err
		}
		return keepingTimes(f.stored, func() error { _, err := f.wrap(stamp); return err })
	})
}
