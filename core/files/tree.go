// Package files keeps a POSIX directory tree in which every file reads back as
// it was written, while the long base64 strings in transcripts are stored once.
//
// A transcript is a file that was created with ".jsonl" in its name. Names are
// slash-separated paths below the tree, which is ".". No method follows a
// symbolic link.
package files

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"
	"syscall"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sys/unix"

	"agentfs/core/blobstore"
	"agentfs/core/files/internal/journal"
	"agentfs/core/store"
)

// Both are directories in the store's state directory.
const (
	treeDir     = "files"
	unlinkedDir = "files-unlinked"
)

// Tree is a store's files/ tree. It is safe for concurrent use, also beside
// other processes.
type Tree struct {
	store  *store.Store
	dir    *store.Dir
	blobs  *blobstore.Store
	keeper *journal.Keeper

	mu          sync.Mutex // guards the rest, and each inode's users
	busy        map[uint64]*inode
	idle        *simplelru.LRU[uint64, *inode]
	idleRecords int
}

// Open returns the store's tree. Unless the store is read-only, it creates the
// tree and removes the unlinked files that a killed process left behind.
func Open(st *store.Store) (*Tree, error) {
	t := newTree(st)
	if st.ReadOnly() {
		return t, nil
	}
	created := false
	for _, name := range []string{treeDir, unlinkedDir} {
		err := t.dir.Mkdir(name)
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		created = created || err == nil
	}
	if created {
		if err := t.dir.Sync("."); err != nil {
			return nil, err
		}
	}
	return t, t.reapAll()
}

func newTree(st *store.Store) *Tree {
	t := &Tree{store: st, dir: st.State(), blobs: blobstore.NewForFiles(st), busy: map[uint64]*inode{}}
	t.keeper = journal.NewKeeper(st, t.blobs)
	t.idle, _ = simplelru.NewLRU(idleInodes, func(_ uint64, in *inode) { t.idleRecords -= in.records }) // fails only for a size below 1
	return t
}

// IsTranscriptName reports whether a file created under name is a transcript.
func IsTranscriptName(name string) bool { return strings.Contains(path.Base(name), ".jsonl") }

func (t *Tree) locate(name string) (*store.Place, error) {
	if name == "." {
		return t.dir.Locate(treeDir)
	}
	return t.dir.Locate(treeDir + "/" + name)
}

func (t *Tree) at(name string, do func(*store.Place) error) error {
	p, err := t.locate(name)
	if err != nil {
		return err
	}
	defer p.Close()
	return do(p)
}

// absent reports whether err says that a read-only store has no tree yet.
func (t *Tree) absent(name string, err error) bool {
	return name == "." && t.store.ReadOnly() && errors.Is(err, fs.ErrNotExist)
}

// Entry is a name in a directory.
type Entry struct {
	Name  string
	Inode uint64
	Type  uint32 // the S_IFMT bits
}

// ReadDir lists a directory, in no particular order.
func (t *Tree) ReadDir(name string) (entries []Entry, err error) {
	err = t.at(name, func(p *store.Place) error {
		entries, err = list(p)
		return err
	})
	if t.absent(name, err) {
		return nil, nil
	}
	return entries, err
}

func list(p *store.Place) ([]Entry, error) {
	dir, err := p.Open(os.O_RDONLY | unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(-1)
	entries := make([]Entry, 0, len(names))
	for _, name := range names {
		// A directory that can be read and not searched still lists its names.
		var st unix.Stat_t
		if err := unix.Fstatat(int(dir.Fd()), name, &st, unix.AT_SYMLINK_NOFOLLOW); !errors.Is(err, fs.ErrNotExist) {
			info := InfoOf(&st)
			entries = append(entries, Entry{name, info.Inode, info.Type()})
		}
	}
	return entries, err
}

// Mkdir creates a directory with exactly the given permissions.
func (t *Tree) Mkdir(name string, mode uint32) error {
	return t.at(name, func(p *store.Place) error {
		if err := p.Mkdir(); err != nil {
			return err
		}
		return p.Chmod(mode & permissionBits)
	})
}

// Rmdir removes an empty directory.
func (t *Tree) Rmdir(name string) error { return t.at(name, (*store.Place).Rmdir) }

// SyncDir flushes a directory's names to the disk.
func (t *Tree) SyncDir(name string) error {
	return t.at(name, func(p *store.Place) error {
		dir, err := p.Open(os.O_RDONLY | unix.O_DIRECTORY)
		if err != nil {
			return err
		}
		defer dir.Close()
		return dir.Sync()
	})
}

// Symlink creates a symbolic link.
func (t *Tree) Symlink(target, name string) error {
	return t.at(name, func(p *store.Place) error { return p.Symlink(target) })
}

// Readlink returns a symbolic link's target.
func (t *Tree) Readlink(name string) (target string, err error) {
	err = t.at(name, func(p *store.Place) error {
		target, err = p.Readlink()
		return err
	})
	return target, err
}

// Unlink removes a name. Open files keep their content, blobs included.
func (t *Tree) Unlink(name string) error {
	return t.pinned(func() error {
		return t.at(name, func(p *store.Place) error { return t.dropName(p, p.Unlink) })
	})
}

// Link gives a file a second name.
func (t *Tree) Link(from, to string) error { return t.move(from, to, (*store.Place).Link) }

// Rename moves a name. A file that replaces another is on the disk first.
func (t *Tree) Rename(from, to string, mode store.RenameMode) error {
	return t.move(from, to, func(src, dst *store.Place) error {
		rename := func() error { return src.Rename(dst, mode) }
		if st, err := dst.Stat(); mode == store.NoReplace || err != nil || !InfoOf(&st).regular() {
			return rename()
		}
		if err := t.syncPlace(src); err != nil {
			return err
		}
		if mode == store.Exchange {
			return rename()
		}
		return t.dropName(dst, rename)
	})
}

func (t *Tree) syncPlace(p *store.Place) error {
	if st, err := p.Stat(); err != nil || !InfoOf(&st).regular() {
		return err
	}
	f, err := t.open(p, os.O_RDONLY)
	if errors.Is(err, syscall.EACCES) { // an ordinary file that nobody may open
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}

func (t *Tree) move(from, to string, do func(src, dst *store.Place) error) error {
	return t.pinned(func() error {
		return t.at(from, func(src *store.Place) error {
			return t.at(to, func(dst *store.Place) error { return do(src, dst) })
		})
	})
}

// pinned keeps a sweep from running while do names a blob, or moves a name that
// the sweep's walk could miss. The caller holds no other lock.
func (t *Tree) pinned(do func() error) error {
	unpin, err := t.store.Pin()
	if err != nil {
		return err
	}
	defer unpin()
	return do()
}
