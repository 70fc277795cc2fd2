package nodes

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/files"
	"agentfs/core/store"
)

// filesNode is an inode in files/, of any type. Hard links share one.
type filesNode struct {
	fileNode
	known *knownFiles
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

// knownFiles has the nodes of the regular files that one mount has given to the
// kernel. go-fuse would pick a file's node only after Lookup has returned, which is
// too late to note a lease in it.
type knownFiles struct {
	mu    sync.Mutex
	nodes map[*files.Node]*filesNode
}

// newFilesTop returns the top of files/ or of a Subtree.
func newFilesTop(subtree string) *filesNode {
	return &filesNode{known: &knownFiles{nodes: map[*files.Node]*filesNode{}}, subtree: subtree}
}

// filesPolicy returns the policy for a file that is first seen under name.
func (t *tree) filesPolicy(name string) cachePolicy {
	switch {
	case t.cfg.Portable && growsByAppends(name): // see appends.go
		return cacheNever
	case files.IsTranscriptName(name):
		return cacheIdle
	}
	return cacheAlways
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

func filesInfo(info files.Info) fileInfo {
	return fileInfo{Stamp: store.Stamp{Size: info.Size, Modified: info.Mtime.UnixNano(), Changed: info.Ctime.UnixNano()}}
}

// show fills in attributes, and returns how long the kernel may cache them.
func (n *filesNode) show(ctx context.Context, info files.Info, out *fuse.Attr) time.Duration {
	n.seen.Store(&info)
	out.Mode, out.Nlink, out.Owner = info.Mode, info.Links, fuse.Owner{Uid: info.UID, Gid: info.GID}
	out.Size, out.Blocks, out.Blksize = uint64(info.Size), uint64(info.Blocks), 128<<10
	out.SetTimes(&info.Atime, &info.Mtime, &info.Ctime)
	setBirth(out)
	if info.Type() != fuse.S_IFREG {
		return 0
	}
	return n.report(ctx, filesInfo(info))
}

func (n *filesNode) Getattr(ctx context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	return n.errno("stat", "", n.with(func(stored *files.Node) error {
		info, err := stored.Stat(ctx)
		if seen := n.seen.Load(); errors.Is(err, files.ErrRemoved) && seen != nil {
			info, err = *seen, nil
			info.Links = 0
		}
		if err == nil {
			out.SetTimeout(n.show(ctx, info, &out.Attr))
		}
		return err
	}))
}

func (n *filesNode) Setattr(ctx context.Context, fh gofs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	return n.setattr(ctx, fh, in, out, func() (err error) {
		h, _ := fh.(*filesHandle)
		switch size, resize := in.GetSize(); {
		case resize && h != nil && isWriting(h.flags):
			err = h.file.Ftruncate(ctx, int64(size))
		case resize:
			err = truncateBy(ctx, n.openToWrite, int64(size))
		}
		change := changeOf(in)
		if err != nil || change == (files.Change{}) {
			return err
		}
		return n.with(func(stored *files.Node) error { return stored.SetAttr(ctx, change) })
	})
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

// holdOpen opens a file that is about to lose its last name, until the kernel forgets
// it. The kernel need not do that soon, so there is a time limit too.
func (n *filesNode) holdOpen(ctx context.Context) {
	const limit = 2 * time.Second
	if info, err := n.stored.Stat(ctx); err == nil && info.Links == 1 {
		f, _ := n.stored.Open(ctx, os.O_RDONLY)
		n.keepReplaced(f)
		time.AfterFunc(limit, func() { n.keepReplaced(nil) })
	}
}

func (n *filesNode) keepReplaced(f *files.File) {
	if old := n.replaced.Swap(f); old != nil {
		_ = old.Close()
	}
}

func (n *filesNode) OnForget() {
	n.keepReplaced(nil)
	n.known.mu.Lock()
	defer n.known.mu.Unlock()
	if n.known.nodes[n.stored] == n {
		delete(n.known.nodes, n.stored)
	}
}
