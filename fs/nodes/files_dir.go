package nodes

import (
	"context"
	"errors"
	"hash/maphash"
	"os"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/files"
	"agentfs/core/store"
)

var (
	_ gofs.NodeLookuper  = (*filesNode)(nil)
	_ gofs.NodeReaddirer = (*filesNode)(nil)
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

var targetSeed = maphash.MakeSeed()

// newChild makes a node. If the kernel knows the inode, go-fuse uses the node
// that it has instead.
func (n *filesNode) newChild(ctx context.Context, info files.Info, target string, out *fuse.EntryOut) *filesNode {
	c := &filesNode{stored: info.Inode, target: target}
	c.tree = n.tree
	c.show(info, &out.Attr)
	if info.Type() == fuse.S_IFDIR {
		out.SetEntryTimeout(briefly)
	}
	// The disk reuses inode numbers, so a link is also known by its target.
	n.NewInode(ctx, c, gofs.StableAttr{Mode: info.Type(), Ino: filesIno(info.Inode), Gen: maphash.String(targetSeed, target)})
	return c
}

// enter answers an operation that, after do, leaves the child name.
func (n *filesNode) enter(ctx context.Context, op, name string, out *fuse.EntryOut, do func(*files.Tree, string) error) (*gofs.Inode, syscall.Errno) {
	var info files.Info
	var target string
	err := n.at(name, func(t *files.Tree, path string) (err error) {
		if err = do(t, path); err != nil {
			return err
		}
		for {
			if info, err = t.Stat(path); err != nil || info.Type() != fuse.S_IFLNK {
				return err
			}
			if target, err = t.Readlink(path); !errors.Is(err, syscall.EINVAL) { // or it is no link any more
				return err
			}
		}
	})
	if err != nil {
		return nil, n.errno(op, name, err)
	}
	return &n.newChild(ctx, info, target, out).Inode, 0
}

func (n *filesNode) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	return n.enter(ctx, "lookup", name, out, func(*files.Tree, string) error { return nil })
}

func (n *filesNode) Mkdir(ctx context.Context, name string, mode uint32, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	return n.enter(ctx, "mkdir", name, out, func(t *files.Tree, path string) error { return t.Mkdir(path, mode) })
}

func (n *filesNode) Symlink(ctx context.Context, target, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	return n.enter(ctx, "symlink", name, out, func(t *files.Tree, path string) error { return t.Symlink(target, path) })
}

func (n *filesNode) Mknod(ctx context.Context, name string, mode, _ uint32, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	return n.enter(ctx, "mknod", name, out, func(t *files.Tree, path string) error {
		if mode&syscall.S_IFMT != syscall.S_IFREG {
			return store.Errorf(syscall.EPERM, "files/ holds no FIFOs, sockets or devices")
		}
		f, err := t.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
		if err != nil {
			return err
		}
		return f.Close()
	})
}

func (n *filesNode) Link(ctx context.Context, target gofs.InodeEmbedder, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	return n.enter(ctx, "link", name, out, func(t *files.Tree, to string) error {
		source, ok := target.(*filesNode)
		if !ok {
			return errOtherDir
		}
		return source.named(func(_ *files.Tree, from string, _ files.Info) error { return t.Link(from, to) })
	})
}

func (n *filesNode) Create(ctx context.Context, name string, flags, mode uint32, out *fuse.EntryOut) (*gofs.Inode, gofs.FileHandle, uint32, syscall.Errno) {
	var f *files.File
	var info files.Info
	err := n.at(name, func(t *files.Tree, path string) (err error) {
		if f, err = t.OpenFile(path, int(flags)|os.O_CREATE, mode); err != nil {
			return err
		}
		if info, err = f.Stat(); err != nil {
			_ = f.Close()
		}
		return err
	})
	if err != nil {
		return nil, nil, 0, n.errno("create", name, err)
	}
	c := n.newChild(ctx, info, "", out)
	return &c.Inode, &filesHandle{c.share(f), flags}, filesOpenFlags, 0
}

func (n *filesNode) Unlink(_ context.Context, name string) syscall.Errno {
	return n.errno("unlink", name, n.at(name, (*files.Tree).Unlink))
}

func (n *filesNode) Rmdir(_ context.Context, name string) syscall.Errno {
	return n.errno("rmdir", name, n.at(name, (*files.Tree).Rmdir))
}

func (n *filesNode) Rename(_ context.Context, name string, newParent gofs.InodeEmbedder, newName string, flags uint32) syscall.Errno {
	dir, ok := newParent.(*filesNode)
	if !ok {
		return n.errno("rename", name, errOtherDir)
	}
	mode, ok := filesRenameModes[flags]
	if !ok {
		return n.errno("rename", name, store.Errorf(syscall.EINVAL, "the flags %#x are not supported", flags))
	}
	old, replacing := existing[*filesNode](&dir.node, newName)
	if replacing = replacing && mode == store.Replace && old.Mode() == fuse.S_IFREG; replacing {
		old.outlastName()
	}
	err := n.at(name, func(t *files.Tree, from string) error {
		return dir.at(newName, func(_ *files.Tree, to string) error { return t.Rename(from, to, mode) })
	})
	if err != nil && replacing {
		old.keepReplaced(nil)
	}
	return n.errno("rename", name, err)
}

func (n *filesNode) Readdir(context.Context) (gofs.DirStream, syscall.Errno) {
	var entries []files.Entry
	err := n.at(".", func(t *files.Tree, path string) (err error) {
		entries, err = t.ReadDir(path)
		return err
	})
	l := n.list(len(entries))
	for _, e := range entries {
		l.addIno(e.Name, e.Type, filesIno(e.Inode))
	}
	return l.end(err)
}
