package nodes

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"sync"
	"sync/atomic"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/files"
	"agentfs/core/store"
)

// errGone makes the kernel look the name up again and retry.
var errGone = store.Errorf(syscall.ESTALE, "it has been removed or replaced")

// lazyFiles opens files/ on first use, so that a full disk does not fail the mount.
type lazyFiles struct {
	mu   sync.Mutex // guards tree
	tree *files.Tree
}

func (l *lazyFiles) open(st *store.Store) (*files.Tree, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tree == nil {
		opened, err := files.Open(st)
		if err != nil {
			return nil, err
		}
		l.tree = opened
	}
	return l.tree, nil
}

// filesNode is an inode in files/, of any type. Hard links share one. Another
// mount may change it at any time, so its attributes are never cached.
type filesNode struct {
	node
	// stored is its inode number on the disk, or 0 for files/ itself.
	stored uint64
	// target is a symbolic link's, so that one which is replaced just after its
	// lookup can still be followed.
	target string
	// seen answers fstat once the inode has neither a name nor an open file.
	seen atomic.Pointer[files.Info]
	open set[*sharedFile]
	// replaced keeps the file after a rename over it, for a reader that had
	// looked it up and not yet opened it.
	replaced atomic.Pointer[sharedFile]
}

var (
	_ gofs.NodeGetattrer   = (*filesNode)(nil)
	_ gofs.NodeSetattrer   = (*filesNode)(nil)
	_ gofs.NodeReadlinker  = (*filesNode)(nil)
	_ gofs.NodeOnForgetter = (*filesNode)(nil)
)

// filesIno keeps clear of the numbers that node.ino gives, and stays small
// enough for programs that hold it in a double.
func filesIno(stored uint64) uint64 { return (stored + 1) << 2 }

// path returns the name in files/ that the node last had.
func (n *filesNode) path() (name string, ok bool) {
	for name = "."; n.stored != 0; {
		base, parent := n.Parent()
		if parent == nil {
			return "", false
		}
		name, n = path.Join(base, name), parent.Operations().(*filesNode)
	}
	return name, true
}

// at calls do with the path of the node's child name, or with "." of the node.
func (n *filesNode) at(name string, do func(t *files.Tree, path string) error) error {
	t, err := n.tree.files.open(n.tree.store)
	if err != nil {
		return err
	}
	own, ok := n.path()
	if !ok {
		return errGone
	}
	return do(t, path.Join(own, name))
}

// named is at for the node itself. It fails with errGone if the name has passed
// to another inode.
func (n *filesNode) named(do func(t *files.Tree, path string, info files.Info) error) error {
	return n.at(".", func(t *files.Tree, path string) error {
		info, err := t.Stat(path)
		if vanished(err) || err == nil && n.stored != 0 && (info.Inode != n.stored || info.Type() != n.Mode()) {
			return errGone
		} else if err != nil {
			return err
		}
		return do(t, path, info)
	})
}

// vanished reports whether a path that led to a node no longer leads anywhere.
func vanished(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP)
}

func (n *filesNode) show(info files.Info, out *fuse.Attr) {
	n.seen.Store(&info)
	out.Mode, out.Nlink, out.Owner = info.Mode, info.Links, fuse.Owner{Uid: info.UID, Gid: info.GID}
	out.Size, out.Blocks, out.Blksize = uint64(info.Size), uint64(info.Blocks), 128<<10
	out.SetTimes(&info.Atime, &info.Mtime, &info.Ctime)
}

func (n *filesNode) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	var info files.Info
	var err error
	if f := n.borrow(); f != nil {
		defer f.release()
		info, err = f.Stat()
	} else {
		err = n.named(func(_ *files.Tree, _ string, found files.Info) error {
			info = found
			return nil
		})
	}
	if seen := n.seen.Load(); errors.Is(err, errGone) && seen != nil {
		info, err = *seen, nil
		if _, named := n.path(); !named {
			info.Links = 0
		}
	}
	if err == nil {
		n.show(info, &out.Attr)
	}
	return n.errno("stat", "", err)
}

func (n *filesNode) Setattr(ctx context.Context, fh gofs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	var err error
	if size, ok := in.GetSize(); ok {
		err = n.truncate(fh, int64(size))
	}
	if change := changeOf(in); err == nil && change != (files.Change{}) {
		if f := n.borrow(); f != nil {
			defer f.release()
			err = f.SetAttr(change)
		} else {
			err = n.named(func(t *files.Tree, path string, _ files.Info) error { return t.SetAttr(path, change) })
		}
	}
	if err != nil {
		return n.errno("setattr", "", err)
	}
	return n.Getattr(ctx, fh, out)
}

func (n *filesNode) truncate(fh gofs.FileHandle, size int64) error {
	if h, ok := fh.(*filesHandle); ok && isWriting(h.flags) {
		return h.file.Truncate(size)
	}
	f, err := n.openFile(os.O_WRONLY)
	if err != nil {
		return err
	}
	return errors.Join(f.Truncate(size), f.Close())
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

func (n *filesNode) Readlink(context.Context) ([]byte, syscall.Errno) { return []byte(n.target), 0 }

func (n *filesNode) OnForget() { n.keepReplaced(nil) }
