package files

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"agentfs/core/blobstore"
	"agentfs/core/files/internal/journal"
	"agentfs/core/store"
)

// settleTime is longer than the step of any disk's clock.
const settleTime = 2 * time.Second

// Report describes one regular file of the tree. A file with several names has
// a Report for each, with the same Stamp.Inode.
type Report struct {
	// Name is the stored file's path in the store's State directory. For a file
	// in the tree that is also its path in a mount: "files/a/b.jsonl".
	Name string
	// Stamp is the state that was read, and has the stored size. If the file had
	// only just changed, the stamp equals no later one.
	Stamp store.Stamp
	// Size is the presented size.
	Size       int64
	Transcript bool
	// Blobs are those in blobstore.NewForFiles that the file shows, with the
	// sizes that they must have.
	Blobs map[blobstore.Hash]int64

	// Err says that the file, or a directory called Name, is damaged or could
	// not be read. It may name more blobs than Blobs has.
	Err error
	// Torn says that the stored file is shorter than its records say, as after a
	// power cut. What is there reads well, and the next write mends it.
	Torn bool
	// Unlinked says that the file has been removed from the tree while it was
	// open. If nobody has it open any more, it is also a Leftover of a crash.
	Unlinked, Leftover bool
}

// Walk reports every regular file of the store's tree, and those that are
// unlinked and still open. It changes nothing, and takes no pin. Only under the
// store's Freeze is it sure to meet a file that is being renamed.
//
// A file for which skip, if not nil, returns true is not read or reported. An
// error from visit ends the walk.
func Walk(st *store.Store, skip func(name string, stamp store.Stamp) bool, visit func(Report) error) error {
	w := walker{st.State(), skip, visit}
	if err := w.walk(treeDir, unix.S_IFDIR); err != nil {
		return err
	}
	return w.walk(unlinkedDir, unix.S_IFDIR)
}

type walker struct {
	dir   *store.Dir
	skip  func(string, store.Stamp) bool
	visit func(Report) error
}

func (w walker) walk(name string, kind uint32) error {
	if kind == unix.S_IFREG && w.skip != nil {
		if stamp, err := w.dir.Stamp(name); err == nil && w.skip(name, stamp) {
			return nil
		}
	}
	r := Report{Name: name, Unlinked: strings.HasPrefix(name, unlinkedDir+"/")}
	var entries []Entry
	p, err := w.dir.Locate(name)
	if err == nil {
		if kind == unix.S_IFREG {
			err = w.inspect(p, &r)
		} else {
			entries, err = list(p)
		}
		p.Close()
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if r.Err = err; err != nil || kind == unix.S_IFREG {
		return w.visit(r)
	}
	for _, e := range entries {
		// An entry of no known type fails as a directory, with the cause.
		if e.Type == unix.S_IFREG || e.Type == unix.S_IFDIR || e.Type == 0 {
			if err := w.walk(path.Join(name, e.Name), e.Type); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w walker) inspect(p *store.Place, r *Report) (err error) {
	if r.Stamp, err = w.dir.Stamp(r.Name); err != nil {
		return err
	}
	if time.Since(time.Unix(0, r.Stamp.Changed)) < settleTime {
		r.Stamp.Changed = 0
	}
	r.Size = r.Stamp.Size
	if !(Info{Mode: r.Stamp.Mode, Size: r.Size}).mayBeJournal() {
		return nil
	}
	stored, err := p.Open(os.O_RDONLY)
	if err != nil {
		return err
	}
	defer stored.Close()
	if err := stored.LockByte(contentLock, unix.F_RDLCK, true); err != nil {
		return err
	}
	defer func() { _ = stored.LockByte(contentLock, unix.F_UNLCK, false) }()
	var j journal.Journal
	if err := j.Refresh(stored); errors.Is(err, journal.ErrOrdinary) {
		return nil
	} else if err != nil {
		return err
	}
	r.Size, r.Transcript, r.Blobs, r.Torn = j.Summary().Size, !j.Verbatim(), j.Blobs(), j.Torn()
	if r.Unlinked {
		open, err := stored.ByteLocked(openLock)
		r.Leftover = err == nil && !open
	}
	return j.Damage()
}
