package nodes

import (
	"context"
	"errors"
	"os"
	"sync/atomic"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/files"
	"agentfs/core/store"
)

// filesNode is an inode in files/, of any type. Hard links share one. Another
// mount may change it at any time, so its attributes are never cached.
type filesNode struct {
	node
	// stored is nil for files/ itself, and for the top of a Subtree, which has its name in subtree.
	stored  *files.Node
	subtree string
	// seen answers fstat once the inode has neither a name nor an open file.
	seen atomic.Pointer[files.Info]
	// replaced keeps the file after a rename over it, for a reader that had
	// looked it up and not yet opened it.
	replaced atomic.Pointer[files.File]
}

var (
	_ gofs.NodeGetattrer   = (*filesNode)(nil)
	_ gofs.NodeSetattrer   = (*filesNode)(nil)
	_ gofs.NodeReadlinker  = (*filesNode)(nil)
	_ gofs.NodeOnForgetter = (*filesNode)(nil)
)

func newFilesNode(t *tree, stored *files.Node) *filesNode {
	n := &filesNode{stored: stored}
	n.tree = t
	return n
}

// filesIno keeps clear of the numbers that node.ino gives, and stays small
// enough for programs that hold it in a double.
func filesIno(stored uint64) uint64 { return (stored + 1) << 2 }

// with calls do with the engine's node.
func (n *filesNode) with(do func(*files.Node) error) error {
	if n.stored != nil {
		return do(n.stored)
	}
	t, err := n.tree.Files()
	if err != nil {
		return err
	}
	top := t.Root()
	if n.subtree != "" {
		if top, err = subtreeTop(t, n.subtree); err != nil {
			return err
		}
	}
	return do(top)
}

// retryable makes the kernel look the path up again, if it was by a path that it
// came to a file that has been removed since.
func retryable(err error) error {
	if errors.Is(err, files.ErrRemoved) {
		return store.Errorf(syscall.ESTALE, "%v", err)
	}
	return err
}

func (n *filesNode) show(info files.Info, out *fuse.Attr) {
	n.seen.Store(&info)
	out.Mode, out.Nlink, out.Owner = info.Mode, info.Links, fuse.Owner{Uid: info.UID, Gid: info.GID}
	out.Size, out.Blocks, out.Blksize = uint64(info.Size), uint64(info.Blocks), 128<<10
	out.SetTimes(&info.Atime, &info.Mtime, &info.Ctime)
	setBirth(out)
}

func (n *filesNode) Getattr(ctx context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	return n.errno("stat", "", n.with(func(stored *files.Node) error {
		info, err := stored.Stat(ctx)
		if seen := n.seen.Load(); errors.Is(err, files.ErrRemoved) && seen != nil {
			info, err = *seen, nil
			info.Links = 0
		}
		if err == nil {
			n.show(info, &out.Attr)
		}
		return err
	}))
}

func (n *filesNode) Setattr(ctx context.Context, fh gofs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	var err error
	if size, ok := in.GetSize(); ok {
		if h, ok := fh.(*filesHandle); ok && isWriting(h.flags) {
			err = h.file.Ftruncate(ctx, int64(size))
		} else {
			err = truncateBy(ctx, n.openToWrite, int64(size))
		}
	}
	if change := changeOf(in); err == nil && change != (files.Change{}) {
		err = n.with(func(stored *files.Node) error { return stored.SetAttr(ctx, change) })
	}
	if err != nil {
		return n.errno("setattr", "", retryable(err))
	}
	return n.Getattr(ctx, fh, out)
}

func changeOf(in *fuse.SetAttrIn) (c files.Change) {
	if mode, ok := in.GetMode(); ok {
		c.Mode = &mode
	}
	if uid, ok := in.GetUID(); ok {
		c.UID = &uid
	}
	if gid, ok := in.GetGID(); ok {
		c.GID = &gid
	}
	c.Atime, _ = in.GetATime()
	c.Mtime, _ = in.GetMTime()
	return c
}

func (n *filesNode) Readlink(context.Context) ([]byte, syscall.Errno) {
	return []byte(n.stored.Target()), 0
}

// holdOpen opens a file that is about to lose its last name, until the kernel
// forgets it.
func (n *filesNode) holdOpen(ctx context.Context) {
	if info, err := n.stored.Stat(ctx); err == nil && info.Links == 1 {
		f, _ := n.stored.Open(ctx, os.O_RDONLY)
		n.keepReplaced(f)
	}
}

func (n *filesNode) keepReplaced(f *files.File) {
	if old := n.replaced.Swap(f); old != nil {
		_ = old.Close()
	}
}

func (n *filesNode) OnForget() { n.keepReplaced(nil) }
