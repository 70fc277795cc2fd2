package files

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"weak"

	"golang.org/x/sys/unix"

	"agentfs/core/store"
	"agentfs/core/trash"
)

// Node is one file, directory or symbolic link, whatever any process does to its
// names. It holds no descriptor. It remembers where it was last seen, checks at
// each use that it is still there, and otherwise searches the tree. Once it has
// been removed, its methods fail with ErrRemoved.
type Node struct {
	tree *Tree
	identity
	serial    uint64
	described atomic.Pointer[description]
	// at is nil once the node has been removed.
	at atomic.Pointer[position]
	// versions has the content before a change in place, while what follows may yet repeat it.
	versions trash.Guard

	mu   sync.Mutex // guards open, and the users of each
	open []*descriptor
}

// identity tells a Node from all others. On a disk that reuses an id, the type
// and a link's target still do.
type identity struct {
	id     string // as store.File.ID
	inode  uint64
	kind   uint32 // the S_IFMT bits
	target string
}

// position is a path below a directory, or with none below the state directory.
type position struct {
	dir  *Node
	name string
}

// ErrRemoved says that a Node has no name any more. It matches ENOENT.
var ErrRemoved = store.Errorf(syscall.ENOENT, "it has been removed or replaced")

// errMoved says that a path no longer leads to the Node.
var errMoved = errors.New("it has moved")

// maxDepth ends a chain of positions that concurrent renames have made a circle.
const maxDepth = 1 << 15

// Root returns the tree's top directory.
func (t *Tree) Root() *Node { return t.root }

// Serial differs between any two Nodes of a Tree.
func (n *Node) Serial() uint64 { return n.serial }

// Target returns a symbolic link's target, also after it has been removed.
func (n *Node) Target() string { return n.target }

// Path returns where the node was last seen, as in files/a/b, or "".
func (n *Node) Path() string {
	var names []string
	for n != nil {
		at := n.at.Load()
		if at == nil || len(names) > maxDepth {
			return ""
		}
		names, n = append(names, at.name), at.dir
	}
	slices.Reverse(names)
	return strings.Join(names, "/")
}

// identify returns the Node that l leads to, and notes that it is at.
func (t *Tree) identify(l *store.Location, at position) (*Node, Info, error) {
	who, info, err := identityAt(l)
	if err != nil {
		return nil, info, err
	}
	return t.node(who, at), info, nil
}

func identityAt(l *store.Location) (identity, Info, error) {
	for {
		st, id, err := l.Identify()
		info := InfoOf(&st)
		who := identity{id: id, inode: info.Inode, kind: info.Type()}
		if err != nil || who.kind != unix.S_IFLNK {
			return who, info, err
		}
		if who.target, err = l.Readlink(); !errors.Is(err, syscall.EINVAL) { // or it is no link any more
			return who, info, err
		}
	}
}

// node returns the one Node of an identity, and notes that it is at.
func (t *Tree) node(who identity, at position) *Node {
	t.mu.Lock()
	defer t.mu.Unlock()
	n := t.nodes[who].Value()
	if n == nil {
		t.serial++
		n = &Node{tree: t, identity: who, serial: t.serial}
		t.nodes[who] = weak.Make(n)
		runtime.AddCleanup(n, forgetNode, nodeKey{weak.Make(t), who})
	}
	n.at.Store(&at)
	return n
}

// nodeKey refers to the Tree weakly, since a Tree may lead back to the Node.
type nodeKey struct {
	tree weak.Pointer[Tree]
	who  identity
}

func forgetNode(key nodeKey) {
	if t := key.tree.Value(); t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.nodes[key.who].Value() == nil {
			delete(t.nodes, key.who)
		}
	}
}

// removed notes that this process has taken one name from a file.
func (t *Tree) removed(who identity, was Info) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n := t.nodes[who].Value(); n != nil && (was.Links <= 1 || who.kind == unix.S_IFDIR) {
		n.at.Store(nil)
		delete(t.nodes, who)
	}
}

// tryPath calls try with the node's last known path.
func (n *Node) tryPath(try func(path string) error) error {
	if n.at.Load() == nil {
		return ErrRemoved
	}
	name := n.Path()
	if name == "" {
		return errMoved
	}
	err := try(name)
	if n != n.tree.root && vanished(err) {
		return errMoved
	}
	return err
}

// vanished reports whether a path no longer leads anywhere.
func vanished(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP)
}

// retryIfMoved calls try with the node's path. If that has led to something else, try
// returns errMoved and is called again. It must not wait for a lock.
func (n *Node) retryIfMoved(ctx context.Context, try func(path string) error) error {
	err := n.tryPath(try)
	if !errors.Is(err, errMoved) {
		return err
	}
	return n.tree.withNames(ctx, func() error {
		if err := n.tryPath(try); !errors.Is(err, errMoved) { // our own rename had not been noted yet
			return err
		}
		if err := n.tree.relocate(); err != nil {
			return err
		}
		if err := n.tryPath(try); !errors.Is(err, errMoved) {
			return err
		}
		n.at.Store(nil)
		return ErrRemoved
	})
}

// relocate finds all Nodes in one walk, since a change that has moved one has
// often moved many. The caller holds the lock on names.
func (t *Tree) relocate() error {
	type sought struct {
		*Node
		was *position
	}
	missing := map[uint64][]sought{}
	t.mu.Lock()
	for who, pointer := range t.nodes {
		if n := pointer.Value(); n != nil {
			missing[who.inode] = append(missing[who.inode], sought{n, n.at.Load()})
		}
	}
	t.mu.Unlock()
	var search func(dir string, at position) error
	search = func(dir string, at position) error {
		entries, err := t.list(dir)
		if err != nil && !vanished(err) && !errors.Is(err, fs.ErrPermission) {
			return err
		}
		for _, e := range entries {
			here := position{at.dir, path.Join(at.name, e.Name)}
			below := here
			for _, n := range missing[e.Inode] {
				// A directory whose inode number was reused must not lend its Node to others.
				n.at.Store(&here)
				if e.Type == unix.S_IFDIR && n.isAt(dir+"/"+e.Name) {
					below = position{dir: n.Node}
				}
			}
			delete(missing, e.Inode)
			if e.Type == unix.S_IFDIR && len(missing) > 0 {
				if err := search(dir+"/"+e.Name, below); err != nil {
					return err
				}
			}
		}
		return nil
	}
	if err := search(treeDir, position{dir: t.root}); err != nil {
		return err
	}
	for _, nodes := range missing {
		for _, n := range nodes {
			if n.was != nil && n.was.dir != nil { // a parked file is not in the tree
				n.at.CompareAndSwap(n.was, nil)
			}
		}
	}
	return nil
}

func (n *Node) isAt(path string) (same bool) {
	_ = n.tree.dir.At(path, func(l *store.Location) error {
		who, _, err := identityAt(l)
		same = err == nil && who == n.identity
		return nil
	})
	return same
}

// withLocation runs do on one of the node's own names.
func (n *Node) withLocation(ctx context.Context, do func(*store.Location, Info) error) error {
	var l *store.Location
	var info Info
	err := n.retryIfMoved(ctx, func(path string) (err error) {
		if l, err = n.tree.dir.Locate(path); err != nil {
			return err
		}
		var who identity
		if who, info, err = identityAt(l); err == nil && who != n.identity && n != n.tree.root {
			err = errMoved
		}
		if err != nil {
			l.Close()
		}
		return err
	})
	if err != nil {
		return err
	}
	defer l.Close()
	return do(l, info)
}

// child runs do on a name in the directory. Below the root, it may be a path.
func (n *Node) child(ctx context.Context, name string, do func(*store.Location) error) error {
	var l *store.Location
	err := n.retryIfMoved(ctx, func(path string) (err error) {
		if l, err = n.tree.dir.Locate(path + "/" + name); err != nil || n == n.tree.root {
			return err
		}
		if err = n.checkID(l.DirID()); err != nil {
			l.Close()
		}
		return err
	})
	if err != nil {
		return err
	}
	defer l.Close()
	return do(l)
}

// checkID takes the ID of what a path has led to, and fails with errMoved if that is another file.
func (n *Node) checkID(id string, err error) error {
	if err == nil && id != n.id && n != n.tree.root {
		return errMoved
	}
	return err
}

// openWith opens the node itself, wherever it now is.
func (n *Node) openWith(ctx context.Context, open func(*store.Location) (*store.File, error)) (stored *store.File, _ error) {
	try := func(l *store.Location) (err error) {
		if stored, err = open(l); err != nil {
			if who, _, statErr := identityAt(l); statErr == nil && who != n.identity && n != n.tree.root {
				return errMoved
			}
			return err
		}
		if err = n.checkID(stored.ID()); err != nil {
			_ = stored.Close()
		}
		return err
	}
	err := n.retryIfMoved(ctx, func(path string) error { return n.tree.dir.At(path, try) })
	return stored, err
}
