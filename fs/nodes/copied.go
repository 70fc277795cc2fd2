package nodes

import (
	"context"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// A + name, and a name in blobs/, is gone once its file is made. But programs that
// copy go on to use the name: they set its times and mode, and rsync renames it. So
// the thread that has just made such a file, and no other, still reaches it.
//
// A lookup does not say what it is for, and one that succeeds makes an exclusive
// creation fail. So this is only for a thread that acts as a copier does: it has
// looked for the name before opening it.
const (
	// copiedFor is how long after its file's last change a name can be used.
	copiedFor  = 5 * time.Second
	keptCopies = 1024
)

// copiedTarget is the file behind a name that is gone.
type copiedTarget interface {
	attrTarget
	describeCopied(*node, *fuse.AttrOut) error
}

// copyKey is a name as one thread uses it. With no dir it is a blob's hash.
type copyKey struct {
	thread uint32
	dir    *node
	name   string
}

func (n *node) copyKey(ctx context.Context, name string) copyKey {
	return copyKey{callerOf(ctx), n, name}
}

// copyState is what the thread has done with the name.
type copyState struct {
	// misses counts the times that it was told that the name does not exist.
	misses int
	// revalidated says that the kernel had a node under the name at one of them. It
	// may then ask twice for one system call.
	revalidated bool
	made        copiedTarget // or nil
	// temporary says that the name is to be renamed, and shows until then.
	temporary bool
}

// copies holds the most recent states. The zero value is empty.
type copies struct {
	mu     sync.Mutex
	recent *simplelru.LRU[copyKey, copyState]
}

func (c *copies) get(key copyKey) (state copyState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.recent != nil {
		state, _ = c.recent.Peek(key)
	}
	return state
}

func (c *copies) set(key copyKey, state copyState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.recent == nil {
		c.recent, _ = simplelru.NewLRU[copyKey, copyState](keptCopies, nil)
	}
	c.recent.Add(key, state)
}

// missed notes that the thread was told that the name does not exist.
func (c *copies) missed(key copyKey) {
	state := c.get(key)
	c.set(key, copyState{misses: state.misses + 1, revalidated: state.revalidated || key.dir.GetChild(key.name) != nil})
}

// lookedFirst reports whether the thread asked for the name more often than creating it takes.
func (s copyState) lookedFirst() bool { return s.misses > 2 || s.misses == 2 && !s.revalidated }

func (c *copies) forget(key copyKey) { c.set(key, copyState{}) }

// made follows the creation of a name that is gone at once.
func (c *copies) made(key copyKey, file copiedTarget, temporary bool) {
	if temporary || c.get(key).lookedFirst() {
		c.set(key, copyState{made: file, temporary: temporary})
	} else {
		c.forget(key)
	}
}

// lookupCopied answers the lookup of such a name.
func (n *node) lookupCopied(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	key := n.copyKey(ctx, name)
	if c := n.tree.copies.get(key); c.made != nil {
		var attr fuse.AttrOut
		if err := c.made.describeCopied(n, &attr); err == nil && time.Since(attr.ChangeTime()) < copiedFor {
			f := &copiedFile{node: node{tree: n.tree}, copyState: c, key: key}
			out.Attr = attr.Attr
			return n.NewInode(ctx, f, gofs.StableAttr{Mode: fuse.S_IFREG, Ino: n.ino(name, 0), Gen: n.tree.generation.Add(1)}), 0
		}
	}
	n.tree.copies.missed(key)
	return nil, syscall.ENOENT
}

// copiedFile is such a name, for one system call.
type copiedFile struct {
	node
	copyState
	key copyKey
	// next is the new file, once the name has been opened for writing again.
	next atomic.Pointer[gofs.Inode]
}

var (
	_ gofs.NodeOpener    = (*copiedFile)(nil)
	_ gofs.NodeSetattrer = (*copiedFile)(nil)
)

func (f *copiedFile) Getattr(ctx context.Context, fh gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	if next := f.next.Load(); next != nil {
		return next.Operations().(child).Getattr(ctx, fh, out)
	}
	if f.temporary {
		return f.errno("stat", "", f.made.describeCopied(&f.node, out))
	}
	f.tree.copies.missed(f.key)
	return syscall.ENOENT
}

func (f *copiedFile) Setattr(ctx context.Context, fh gofs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	if next := f.next.Load(); next != nil {
		return next.Operations().(gofs.NodeSetattrer).Setattr(ctx, fh, in, out)
	}
	if _, resize := in.GetSize(); resize {
		return syscall.ENOENT
	}
	if _, chmod := in.GetMode(); chmod && !f.temporary { // a copy's last step
		f.tree.copies.forget(f.key)
	}
	if err := applyAttrs(f.made, in); err != nil {
		return f.errno("setattr", "", err)
	}
	return f.errno("setattr", "", f.made.describeCopied(&f.node, out))
}

// Open for writing creates the next file, as it would had the lookup found nothing.
func (f *copiedFile) Open(ctx context.Context, flags uint32) (gofs.FileHandle, uint32, syscall.Errno) {
	if h, ok := f.made.(*uploadHandle); ok && f.temporary && !isWriting(flags) { // rsync sets the mode through a descriptor
		return h.openStored(&f.node)
	}
	f.tree.copies.forget(f.key)
	if !isWriting(flags) {
		return nil, 0, syscall.ENOENT
	}
	next, h, fuseFlags, errno := f.key.dir.Operations().(gofs.NodeCreater).Create(ctx, f.key.name, flags, 0, new(fuse.EntryOut))
	f.next.Store(next)
	return h, fuseFlags, errno
}
