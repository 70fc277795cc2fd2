package files

import (
	"context"
	"os"
	"strings"
	"time"

	"agentfs/core/agents"
	"agentfs/core/files/internal/journal"
	"agentfs/core/store"
	"agentfs/core/transcript"
	"agentfs/core/trash"
)

// The trash takes a transcript that is removed, replaced, truncated or overwritten,
// and any file that is removed or replaced in an adopted or imported directory. A
// file that sed or rsync has renamed to a transcript's name counts as one.

// topOf returns the top directory that a path such as files/a/b is below, or "".
func topOf(name string) string {
	top, _, below := strings.Cut(strings.TrimPrefix(name, treeDir+"/"), "/")
	if !below {
		return ""
	}
	return top
}

// isHistory reports whether a path is in an adopted, imported or kept directory.
func (t *Tree) isHistory(name string) bool {
	return t.store.HasOrigin(topOf(name)) || strings.HasSuffix(topOf(name), agents.KeptSuffix)
}

// worthKeeping reports whether name is the last of a file that the trash takes. With
// anyFile it takes any file or link, also outside a history.
func (t *Tree) worthKeeping(d dropped, name string, anyFile bool) bool {
	return d.lastName && d.size > 0 && trash.InFiles(name) && (anyFile || d.transcript || IsTranscriptName(name) || t.isHistory(name))
}

// discard takes a name away. The caller holds the store's shared lock and the lock on names.
func (t *Tree) discard(l *store.Location, name string, removal *trash.Removal, anyFile bool) error {
	return t.dropName(l, name, func(d dropped) error {
		if !t.worthKeeping(d, name, anyFile) {
			return l.Unlink()
		}
		return removal.Remove(t.store, trash.Item{Path: name}, l)
	})
}

// renameOver gives the path name, at dst, to the file at src. The caller holds the
// store's shared lock and the lock on names.
func (t *Tree) renameOver(src, dst *store.Location, name string, guard *trash.Guard, anyFile bool) error {
	rename := func() error { return src.Rename(dst, store.Replace) }
	if kindAt(src).inode == kindAt(dst).inode {
		return rename()
	}
	return t.dropName(dst, name, func(d dropped) error {
		if !t.worthKeeping(d, name, anyFile) {
			return rename()
		}
		return guard.Replace(t.store, trash.Item{Path: name}, dst, rename)
	})
}

// startsWith reports whether the node's content starts with that of a name in the
// state directory.
func (n *Node) startsWith(old string) bool {
	if n == nil {
		return false
	}
	// gc may empty the trash meanwhile. If the wait for it is long, the old version stays.
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	unlock, err := n.tree.store.LockShared(ctx)
	if err != nil {
		return false
	}
	defer unlock()
	now, err := n.openStill(ctx, os.O_RDONLY)
	if err != nil {
		return false
	}
	defer now.Close()
	then, err := n.tree.OpenStoredFile(ctx, old)
	if err != nil {
		return false
	}
	defer then.Close()
	return trash.StartsWith(transcript.ReaderAt(ctx, now.Pread), transcript.ReaderAt(ctx, then.Pread))
}

// keepVersion comes before a change from the offset at on, under the content lock.
// The change is a truncation if end is 0, and else a write up to end. It fails with
// journal.ErrNeedsStoreLock if it has to keep a version and storeLocked is false.
func (f *File) keepVersion(j *journal.Journal, at, end int64, storeLocked bool) error {
	size, err := f.size(j)
	if err != nil {
		return err
	}
	return f.overwrites.Before(size, at, end, func() error {
		name := f.node.Path()
		isTranscript := j != nil && !j.Verbatim() || IsTranscriptName(name)
		if !isTranscript || !trash.InFiles(name) || trash.Worthless(name, size) {
			return nil
		}
		if !storeLocked {
			return journal.ErrNeedsStoreLock
		}
		return f.node.versions.Copy(f.tree.store, trash.Item{Path: name}, f.stored)
	})
}

// settleVersion follows the close of a writer. The old version stays for good once no
// other descriptor could go on writing.
func (n *Node) settleVersion() {
	n.mu.Lock()
	idle := len(n.open) == 0
	n.mu.Unlock()
	n.versions.Settle(idle, n.startsWith)
}
