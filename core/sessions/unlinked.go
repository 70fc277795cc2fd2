package sessions

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"syscall"

	"agentfs/core/store"
)

// unlinkedDir, in .agentfs/, has a hard link to each transcript that was removed
// or renamed over while some process had it open, so that gc keeps its blobs. The
// link is named <inode>-<mtime>.<fate>, which tells other processes what happened.
//
// Releases of format 2 wrote lists of references there, named <inode>-<mtime>. gc
// searches all these files as text, and they expire in the same way.
const unlinkedDir = "removed"

// fate says what has become of a file that has lost its name.
type fate string

const (
	// edited, which covers a move too, sends every open handle to the new file.
	edited  fate = ""
	removed fate = "removed"
	// superseded leaves readers with the file, and sends writers to the new one.
	superseded fate = "superseded"
	// copiedTo has the inode of the artifact in which all handles go on.
	copiedTo = "copied-to-%d"
)

// linkPrefix has the mtime too, since a later file may get the inode's number.
func linkPrefix(stamp store.Stamp) string { return fmt.Sprintf("%d-%d.", stamp.Inode, stamp.Modified) }

func fateOf(st *store.Store, stamp store.Stamp) fate {
	links, _ := st.State().ReadDir(unlinkedDir)
	for _, e := range links {
		if what, ok := strings.CutPrefix(e.Name, linkPrefix(stamp)); ok {
			return fate(what)
		}
	}
	return edited
}

// RemoveExpired removes the files for which Expired is true.
func RemoveExpired(st *store.Store) {
	links, _ := st.State().ReadDir(unlinkedDir)
	for _, e := range links {
		if name := path.Join(unlinkedDir, e.Name); Expired(st, name) {
			_ = st.State().Remove(name) // or the next call does
		}
	}
}

// Expired reports whether a name in .agentfs/ keeps a removed transcript that
// nobody has open any more.
func Expired(st *store.Store, name string) bool {
	var inode uint64
	_, err := fmt.Sscanf(name, unlinkedDir+"/%d-", &inode)
	return err == nil && !st.IsOpen(inode)
}

// dropName runs drop, which takes the name from the locked file, and then sends the open
// handles where what says. The caller holds the store's shared lock.
func (t *Transcript) dropName(stamp store.Stamp, what fate, drop func() error) error {
	linked, err := t.linkIfOpen(stamp, what)
	if err == nil {
		err = drop()
	}
	if err == nil && linked {
		t.fate = what
		t.follow(what != removed)
	}
	return err
}

// linkIfOpen prepares for the locked file to lose its name, and reports whether
// anyone has to be told of that.
func (t *Transcript) linkIfOpen(stamp store.Stamp, what fate) (bool, error) {
	if what == edited {
		return false, nil
	}
	RemoveExpired(t.catalog.store)
	if !t.openElsewhere() {
		return false, nil
	}
	err := ignoreMissing(t.linkAs(path.Join(unlinkedDir, linkPrefix(stamp)+string(what))))
	if errors.Is(err, syscall.ENOSPC) { // removing files has to work on a full disk
		err = nil
	}
	return true, err
}

// linkAs gives the locked file a name in .agentfs/. That is a copy if sessions/ is
// on another disk, or the disk has no hard links.
func (t *Transcript) linkAs(name string) error {
	return t.catalog.store.State().AtNew(name, func(link *store.Location) error {
		return t.atName(func(stored string) error {
			return t.catalog.dir.At(stored, func(l *store.Location) error {
				if err := l.Link(link); err == nil || errors.Is(err, fs.ErrExist) {
					return nil
				}
				return l.Copy(link)
			})
		})
	})
}

// openElsewhere reports whether the locked file is open for more than this lock.
func (t *Transcript) openElsewhere() bool {
	t.unmark()
	open := len(t.handles) > 0 || t.catalog.store.IsOpen(t.inode.Load())
	t.unmark = t.catalog.store.MarkOpen(t.inode.Load())
	return open
}

// isDeleted reports whether the open file, which has lost its name, is not in the
// trash either.
func (t *Transcript) isDeleted(stamp store.Stamp) bool {
	return stamp.Links == 0 || stamp.Links == 1 && fateOf(t.catalog.store, stamp) != edited
}
