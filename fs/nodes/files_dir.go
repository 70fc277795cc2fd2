package nodes

import (
	"context"
	"os"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/files"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

var (
	_ gofs.NodeLookuper  = (*filesNode)(nil)
	_ gofs.NodeCreater   = (*filesNode)(nil)
	_ gofs.NodeMkdirer   = (*filesNode)(nil)
	_ gofs.NodeMknoder   = (*filesNode)(nil)
	_ gofs.NodeSymlinker = (*filesNode)(nil)
	_ gofs.NodeLinker    = (*filesNode)(nil)
	_ gofs.NodeUnlinker  = (*filesNode)(nil)
	_ gofs.NodeRmdirer   = (*filesNode)(nil)
	_ gofs.NodeRenamer   = (*filesNode)(nil)
)

// filesRenameModes has the flags of renameat2(2). macFUSE sends only the exchange,
// which has the same value.
var filesRenameModes = map[uint32]store.RenameMode{0: store.Replace, 1: store.NoReplace, gofs.RENAME_EXCHANGE: store.Exchange}

// childNode returns the node of what the directory has under name.
func (n *filesNode) childNode(ctx context.Context, name string, stored *files.Node, info files.Info) *filesNode {
	named, _ := existing[*filesNode](&n.node, name)
	n.known.mu.Lock()
	defer n.known.mu.Unlock()
	c := n.known.nodes[stored]
	if named != nil && named.stored == stored && !named.IsDir() {
		c = named // also while the kernel is forgetting it
	}
	if c == nil {
		c = &filesNode{known: n.known, stored: stored}
		c.tree, c.policy = n.tree, n.tree.filesPolicy(name)
		id := gofs.StableAttr{Mode: info.Type(), Ino: filesIno(info.Inode), Gen: stored.Serial() << 16}
		// After another process's renames, what the kernel takes for a directory's
		// ancestor can be its child. It would refuse that with ELOOP.
		for id.Mode == fuse.S_IFDIR && n.isBelow(id) {
			id.Gen++
		}
		n.NewInode(ctx, c, id)
	}
	if info.Type() == fuse.S_IFREG {
		n.known.nodes[stored] = c
	}
	return c
}

// showEntry fills in the reply to a lookup that has found the node.
func (n *filesNode) showEntry(ctx context.Context, info files.Info, out *fuse.EntryOut) *gofs.Inode {
	timeout := n.show(ctx, info, &out.Attr)
	out.SetAttrTimeout(timeout)
	if n.IsDir() {
		timeout = n.stored.NameLifetime()
	}
	out.SetEntryTimeout(timeout)
	return &n.Inode
}

func (n *filesNode) isBelow(id gofs.StableAttr) bool {
	for above := range n.ancestors {
		if above.StableAttr() == id {
			return true
		}
	}
	return false
}

// enter answers an operation that leaves the child name.
func (n *filesNode) enter(ctx context.Context, op, name string, out *fuse.EntryOut, do func(dir *files.Node) (*files.Node, files.Info, error)) (c *gofs.Inode, _ syscall.Errno) {
	errno := n.errno(op, name, n.with(func(dir *files.Node) error {
		stored, info, err := do(dir)
		if err != nil {
			return err
		}
		c = n.childNode(ctx, name, stored, info).showEntry(ctx, info, out)
		return nil
	}))
	return c, errno
}

func (n *filesNode) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	c, errno := n.enter(ctx, "lookup", name, out, func(dir *files.Node) (*files.Node, files.Info, error) {
		if old, ok := existing[*filesNode](&n.node, name); ok {
			if info, unchanged := old.stored.Unchanged(dir, name); unchanged {
				return old.stored, info, nil
			}
		}
		return dir.Lookup(ctx, name)
	})
	if errno != 0 {
		n.tree.retries.take(ctx)
	}
	return c, errno
}

// mostListedFiles bounds the memory of nodes that only a listing has asked for.
const mostListedFiles = 30_000

func (n *filesNode) lookupListed(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	n.known.mu.Lock()
	full := len(n.known.nodes) >= mostListedFiles
	n.known.mu.Unlock()
	if full && n.GetChild(name) == nil {
		return nil, syscall.ENODATA
	}
	return n.Lookup(ctx, name, out)
}

func (n *filesNode) Mkdir(ctx context.Context, name string, mode uint32, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	c, errno := n.enter(ctx, "mkdir", name, out, func(dir *files.Node) (*files.Node, files.Info, error) { return dir.Mkdir(ctx, name, mode) })
	return c, n.dirChanged(name, errno)
}

func (n *filesNode) Symlink(ctx context.Context, target, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	return n.enter(ctx, "symlink", name, out, func(dir *files.Node) (*files.Node, files.Info, error) { return dir.Symlink(ctx, target, name) })
}

func (n *filesNode) Link(ctx context.Context, target gofs.InodeEmbedder, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	source, ok := target.(*filesNode)
	if !ok {
		return nil, n.errno("link", name, errOtherDir)
	}
	return n.enter(ctx, "link", name, out, func(dir *files.Node) (*files.Node, files.Info, error) { return dir.Link(ctx, source.stored, name) })
}

func (n *filesNode) Mknod(ctx context.Context, name string, mode, _ uint32, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	if mode&syscall.S_IFMT != syscall.S_IFREG {
		return nil, n.errno("mknod", name, store.Errorf(syscall.EPERM, "files/ holds no FIFOs, sockets or devices"))
	}
	c, h, _, errno := n.Create(ctx, name, syscall.O_WRONLY|syscall.O_EXCL, mode, out)
	if errno != 0 {
		return nil, errno
	}
	return c, h.(*filesHandle).Release(ctx)
}

// createdAttrTime lets the kernel answer the fstat that most programs make straight after
// creating a file. The name is not cached, so any use of it still gets fresh attributes.
const createdAttrTime = 5 * time.Millisecond

func (n *filesNode) Create(ctx context.Context, name string, flags, mode uint32, out *fuse.EntryOut) (*gofs.Inode, gofs.FileHandle, uint32, syscall.Errno) {
	if err := n.beforeOpen(ctx, name, flags); err != nil {
		return nil, nil, 0, n.errno("create", name, err)
	}
	var f *files.File
	var info files.Info
	err := n.with(func(dir *files.Node) (err error) {
		f, info, err = dir.OpenChild(ctx, name, int(flags)|os.O_CREATE, mode)
		return err
	})
	if err != nil {
		return nil, nil, 0, n.errno("create", name, err)
	}
	c := n.childNode(ctx, name, f.Node(), info)
	n.tree.retries.exempt(ctx) // the name has just been resolved, and the file is open
	h, fuseFlags, errno := c.openWith(ctx, flags, func() (transcript.Handle, error) { return f, nil })
	if errno != 0 {
		return nil, nil, 0, errno
	}
	inode := c.showEntry(ctx, info, out)
	if c.policy == cacheIdle && !n.tree.cfg.Portable {
		out.SetAttrTimeout(createdAttrTime)
	}
	return inode, h, fuseFlags, 0
}

func (n *filesNode) Unlink(ctx context.Context, name string) syscall.Errno {
	return n.errno("unlink", name, n.with(func(dir *files.Node) error { return dir.Unlink(ctx, name, n.tree.removal(ctx)) }))
}

func (n *filesNode) Rmdir(ctx context.Context, name string) syscall.Errno {
	return n.dirChanged(name, n.errno("rmdir", name, n.with(func(dir *files.Node) error { return dir.Rmdir(ctx, name, n.tree.removal(ctx)) })))
}

func (n *filesNode) Rename(ctx context.Context, name string, newParent gofs.InodeEmbedder, newName string, flags uint32) syscall.Errno {
	target, ok := newParent.(*filesNode)
	if !ok {
		return n.errno("rename", name, errOtherDir)
	}
	mode, ok := filesRenameModes[flags]
	if !ok {
		return n.errno("rename", name, store.Errorf(syscall.EINVAL, "the flags %#x are not supported", flags))
	}
	old, replacing := existing[*filesNode](&target.node, newName)
	if replacing = replacing && mode == store.Replace && old.Mode() == fuse.S_IFREG; replacing {
		old.holdOpen(ctx)
	}
	err := n.with(func(from *files.Node) error {
		return target.with(func(to *files.Node) error { return from.Rename(ctx, name, to, newName, mode) })
	})
	if err != nil && replacing {
		old.keepReplaced(nil)
	}
	errno := n.errno("rename", name, err)
	if moved := n.GetChild(name); moved != nil && moved.IsDir() || mode == store.Exchange {
		return target.dirChanged(newName, n.dirChanged(name, errno))
	}
	return errno
}

func (n *filesNode) list(ctx context.Context, l *listing) error {
	return n.with(func(dir *files.Node) error {
		entries, err := dir.List(ctx)
		for _, e := range entries {
			l.addIno(e.Name, e.Type, filesIno(e.Inode))
		}
		return err
	})
}
