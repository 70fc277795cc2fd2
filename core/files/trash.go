package files

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"agentfs/core/files/internal/journal"
	"agentfs/core/internal/discard"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// The trash takes a transcript that is removed, replaced, truncated or overwritten,
// and any file that is removed from an adopted or imported directory. A file that
// sed or rsync has renamed to a transcript's name counts as one.

// inOrigin reports whether a path such as files/a/b is in an adopted or imported directory.
func (t *Tree) inOrigin(shown string) bool {
	top, _, below := strings.Cut(strings.TrimPrefix(shown, treeDir+"/"), "/")
	return below && t.store.HasOrigin(top)
}

// worthKeeping reports whether a name is the last of a file that the trash takes.
func (t *Tree) worthKeeping(l *store.Location, shown string, anyFile bool) bool {
	st, err := l.Stat()
	info := InfoOf(&st)
	if err == nil && t.parked(info.Inode) {
		info.Links--
	}
	if err != nil || info.Links != 1 || !info.regular() && info.Type() != unix.S_IFLNK || !strings.HasPrefix(shown, treeDir+"/") {
		return false
	}
	isTranscript := IsTranscriptName(shown)
	if info.mayBeJournal() {
		if stored, err := l.Open(os.O_RDONLY); err == nil {
			defer stored.Close()
			named := func() bool { return IsTranscriptName(shown) && info.Mode&permissionBits == journalMode }
			if summary, err := new(journal.Journal).Peek(stored, named, info.Size); err == nil {
				info.Size = summary.Size
			}
			verbatim, err := journal.IsVerbatim(stored, named)
			isTranscript = isTranscript || err != nil || !verbatim
		}
	}
	return (isTranscript || anyFile) && !discard.Worthless(shown, info.Size)
}

// item prepares to keep a file. Release 1's gc would take the blobs of a
// transcript in the trash for garbage, so it must refuse the store.
func (t *Tree) item(shown string) (discard.Item, error) {
	return discard.Item{Path: shown}, t.store.RaiseFormat()
}

// unlink takes a name away. The caller holds the pin.
func (t *Tree) unlink(ctx context.Context, l *store.Location, shown string) error {
	if !t.worthKeeping(l, shown, t.inOrigin(shown)) {
		return l.Unlink()
	}
	it, err := t.item(shown)
	if errors.Is(err, syscall.ENOSPC) {
		return l.Unlink()
	} else if err != nil {
		return err
	}
	return it.Remove(ctx, t.store, l)
}

// rmdir removes a directory, so that undoing a whole removal makes it again.
func (t *Tree) rmdir(ctx context.Context, l *store.Location, shown string) error {
	st, _ := l.Stat()
	err := l.Rmdir()
	if err == nil && !discard.Worthless(shown, 1) {
		discard.NoteDir(ctx, t.store, shown, InfoOf(&st).Mode)
	}
	return err
}

// keepReplaced keeps a file that is about to be renamed over. The caller holds the pin.
func (t *Tree) keepReplaced(ctx context.Context, l *store.Location, shown string, anyFile bool) (discard.Version, error) {
	if !t.worthKeeping(l, shown, anyFile) {
		return discard.Version{}, nil
	}
	it, err := t.item(shown)
	if err != nil {
		return discard.Version{}, err
	}
	return it.Link(ctx, t.store, l, false)
}

// repeats reports whether the node's content starts with an old version's.
func (n *Node) repeats(old discard.Version) bool {
	if n == nil || !old.Kept() {
		return false
	}
	// A sweep may empty the trash meanwhile. If the wait for one is long, the version stays.
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	unlockStore, err := n.tree.store.LockShared(ctx)
	if err != nil {
		return false
	}
	defer unlockStore()
	now, err := n.openStill(ctx, os.O_RDONLY)
	if err != nil {
		return false
	}
	defer now.Close()
	then, err := n.tree.openStored(ctx, old.Name())
	if err != nil {
		return false
	}
	defer then.Close()
	return discard.StartsWith(now, then)
}

// openStored opens a path in the state directory for reading, whatever its presented mode.
func (t *Tree) openStored(ctx context.Context, name string) (*File, error) {
	l, err := t.dir.Locate(name)
	if err != nil {
		return nil, err
	}
	defer l.Close()
	return t.openAt(ctx, l, position{name: name}, os.O_RDONLY)
}

// keepVersion comes before a change from the offset at on, under the content lock.
// The change is a truncation if end is 0, and else a write up to end. It fails with
// journal.ErrPin if it has to keep a version and pinned is false.
func (f *File) keepVersion(j *journal.Journal, at, end int64, pinned bool) error {
	size, err := f.size(j)
	if err != nil || !f.overwrites.Loses(size, at, end) {
		return err
	}
	shown := f.node.Path()
	if !strings.HasPrefix(shown, treeDir+"/") || discard.Worthless(shown, size) || (j == nil || j.Verbatim()) && !IsTranscriptName(shown) {
		return nil
	}
	if !pinned {
		return journal.ErrPin
	}
	it, err := f.tree.item(shown)
	if err != nil {
		return err
	}
	kept, err := it.Copy(f.tree.store, f.stored)
	if err == nil {
		f.overwrites.Kept(size, at, end)
	}
	if kept.Kept() {
		if earlier := f.node.unsettled.Swap(&kept); earlier != nil {
			earlier.Settle(false)
		}
	}
	return err
}

// settleVersion drops the latest kept version if the file starts with it now.
// Otherwise it stays for good, once no other descriptor could go on writing.
func (n *Node) settleVersion() {
	kept := n.unsettled.Load()
	if kept == nil {
		return
	}
	superseded := n.repeats(*kept)
	n.mu.Lock()
	idle := len(n.open) == 0
	n.mu.Unlock()
	if (superseded || idle) && n.unsettled.CompareAndSwap(kept, nil) {
		kept.Settle(superseded)
	}
}

// Trashed returns a regular file in the trash, for reading. name is its path in
// the state directory.
func (t *Tree) Trashed(ctx context.Context, name string) (transcript.Transcript, error) {
	f, err := t.openStored(ctx, name)
	if err != nil {
		return nil, err
	}
	return fileTranscript{f.node}, f.Close()
}

// Restore moves a file from a path in the state directory to the name in the tree.
// With force, one that is there goes to the trash; otherwise it fails with EEXIST.
func (t *Tree) Restore(ctx context.Context, from, name string, force bool) error {
	if err := t.dir.MkdirAll(path.Join(treeDir, path.Dir(name))); err != nil {
		return err
	}
	src, err := t.dir.Locate(from)
	if err != nil {
		return err
	}
	defer src.Close()
	return t.root.child(ctx, name, func(dst *store.Location) error {
		var kept discard.Version
		err := t.pinned(ctx, func() error {
			return t.withNames(ctx, func() (err error) {
				if !force {
					return src.Rename(dst, store.NoReplace)
				}
				if kept, err = t.keepReplaced(ctx, dst, path.Join(treeDir, name), true); err != nil {
					return err
				}
				return t.rename(src, dst, store.Replace)
			})
		})
		kept.Settle(err != nil)
		return err
	})
}

// ReadStored runs read on the stored form of a regular file. If the file has
// changed meanwhile, it runs it again while writers wait.
func (t *Tree) ReadStored(ctx context.Context, name string, read func(*store.File) error) error {
	f, err := t.openStored(ctx, path.Join(treeDir, name))
	if errors.Is(err, ErrRemoved) {
		return fs.ErrNotExist
	} else if err != nil {
		return err
	}
	defer f.Close()
	var before, after store.Stamp
	stamp := func(into *store.Stamp) error {
		return f.locked(ctx, store.Shared, func() (err error) {
			*into, err = f.stored.Stamp()
			return err
		})
	}
	if err := stamp(&before); err == nil && before.Settled() {
		if err := errors.Join(read(f.stored), stamp(&after)); before == after {
			return err
		}
	}
	return f.locked(ctx, store.Shared, func() error { return read(f.stored) })
}
