// Package files keeps a POSIX directory tree in which every file reads back as
// it was written, while the long base64 strings in transcripts are stored once.
//
// A transcript is a file that was created with ".jsonl" in its name. A Node stands for
// one file or directory wherever it moves. Where its methods take a name, those of the
// Root also take a slash-separated path. No method follows a symbolic link.
//
// A transcript's stored form is internal/journal's. This package adds names, locks,
// the trash and compression. It may import core/store, core/blobstore, core/trash,
// core/agents, core/transcript and core/internal.
package files

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"weak"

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
	store *store.Store
	dir   *store.Dir
	blobs *blobstore.Store
	dedup *journal.Deduplicator
	root  *Node

	announced announcements
	changes   atomic.Uint64
	compacted atomic.Pointer[map[store.Stamp]bool] // what Compact need not open again
	walked    atomic.Pointer[kinds]

	mu          sync.Mutex // guards the rest, and each inode's users
	nodes       map[identity]weak.Pointer[Node]
	serial      uint64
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
	t.dedup = journal.NewDeduplicator(st, t.blobs)
	t.nodes, t.root = map[identity]weak.Pointer[Node]{}, &Node{tree: t, identity: identity{kind: unix.S_IFDIR}}
	t.root.at.Store(&position{name: treeDir})
	t.idle, _ = simplelru.NewLRU(idleInodes, func(_ uint64, in *inode) { t.idleRecords -= in.records }) // fails only for a size below 1
	return t
}

// Find returns the Node that a path leads to now. It is Lookup without the description.
func (t *Tree) Find(ctx context.Context, name string) (n *Node, err error) {
	if name == "." {
		return t.root, nil
	}
	err = t.root.child(ctx, name, func(l *store.Location) error {
		n, _, err = t.identify(l, position{t.root, name})
		return err
	})
	return n, err
}

// Export opens a file for reading, and a transcript also if its mode forbids that.
func (t *Tree) Export(ctx context.Context, name string) (*File, error) {
	return t.openPath(ctx, name, os.O_RDONLY)
}

// openPath opens a file whatever its presented mode.
func (t *Tree) openPath(ctx context.Context, name string, flag int) (f *File, err error) {
	err = t.root.child(ctx, name, func(l *store.Location) error {
		f, err = t.openAt(ctx, l, position{t.root, name}, flag)
		return err
	})
	return f, err
}

// IsTranscriptName reports whether a file created under name is a transcript.
func IsTranscriptName(name string) bool { return strings.Contains(path.Base(name), ".jsonl") }

// Changes returns a number that moves after each change through this Tree.
func (t *Tree) Changes() uint64 { return t.changes.Load() }
