package nodes

import (
	"context"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/store"
)

// dirNode is a directory that refuses every change but to Finder's files. Each kind
// embeds it and overrides what it allows: in go-fuse, a missing Unlink or Rmdir succeeds.
type dirNode struct {
	node
	readOnly bool
}

var (
	_ gofs.NodeCreater   = (*dirNode)(nil)
	_ gofs.NodeMkdirer   = (*dirNode)(nil)
	_ gofs.NodeMknoder   = (*dirNode)(nil)
	_ gofs.NodeSymlinker = (*dirNode)(nil)
	_ gofs.NodeLinker    = (*dirNode)(nil)
	_ gofs.NodeUnlinker  = (*dirNode)(nil)
	_ gofs.NodeRmdirer   = (*dirNode)(nil)
	_ gofs.NodeRenamer   = (*dirNode)(nil)
	_ gofs.NodeSetattrer = (*dirNode)(nil)
)

func (d *dirNode) refuse(op, name string) syscall.Errno {
	if d.readOnly {
		return d.errno(op, name, errReadOnly)
	}
	return d.errno(op, name, errFixed)
}

func (d *dirNode) Create(ctx context.Context, name string, flags, _ uint32, out *fuse.EntryOut) (*gofs.Inode, gofs.FileHandle, uint32, syscall.Errno) {
	if v, ok := d.finderView(name); ok {
		return v.create(ctx, name, flags, out)
	}
	return nil, nil, 0, d.refuse("create", name)
}

func (d *dirNode) Mkdir(_ context.Context, name string, _ uint32, _ *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	return nil, d.refuse("mkdir", name)
}

func (d *dirNode) Mknod(_ context.Context, name string, _, _ uint32, _ *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	return nil, d.refuse("mknod", name)
}

func (d *dirNode) Symlink(_ context.Context, _, name string, _ *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	return nil, d.refuse("symlink", name)
}

func (d *dirNode) Link(_ context.Context, _ gofs.InodeEmbedder, name string, _ *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	return nil, d.refuse("link", name)
}

func (d *dirNode) Unlink(ctx context.Context, name string) syscall.Errno {
	if v, ok := d.finderView(name); ok {
		return v.unlink(ctx, name)
	}
	return d.refuse("unlink", name)
}
func (d *dirNode) Rmdir(_ context.Context, name string) syscall.Errno { return d.refuse("rmdir", name) }

func (d *dirNode) Rename(ctx context.Context, name string, newParent gofs.InodeEmbedder, newName string, flags uint32) syscall.Errno {
	if v, ok := d.finderView(name); ok {
		return d.errno("rename", name, v.rename(ctx, name, newParent, newName, flags))
	}
	return d.refuse("rename", name)
}

// Setattr succeeds and changes nothing, since rsync and tar end by setting the
// mode and times of each directory.
func (d *dirNode) Setattr(ctx context.Context, f gofs.FileHandle, _ *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	if d.readOnly {
		return d.refuse("setattr", "")
	}
	return d.Operations().(gofs.NodeGetattrer).Getattr(ctx, f, out)
}

func (*dirNode) Fsync(context.Context, gofs.FileHandle, uint32) syscall.Errno { return 0 }

// describeDir fills in a directory's attributes.
func (d *dirNode) describeDir(out *fuse.AttrOut, modified time.Time) {
	mode := uint32(0o700)
	if d.readOnly {
		mode = 0o500
	}
	d.describe(out, mode, 0, modified)
}

// describeLike is describeDir with the time of a stored directory or, while that
// does not exist, of the store.
func (d *dirNode) describeLike(out *fuse.AttrOut, dir *store.Dir, name string) syscall.Errno {
	stamp, err := dir.Stamp(name)
	if err != nil {
		stamp, err = d.tree.store.Root().Stamp(".")
	}
	d.describeDir(out, time.Unix(0, stamp.Modified))
	out.SetTimeout(store.RecheckAfter)
	return d.errno("stat", "", err)
}

// listing collects a directory's entries.
type listing struct {
	dir     *node
	entries []fuse.DirEntry
}

// list starts a listing that has room for size names.
func (n *node) list(size int) *listing {
	parent := n.StableAttr().Ino
	if _, p := n.Parent(); p != nil {
		parent = p.StableAttr().Ino
	}
	l := &listing{n, make([]fuse.DirEntry, 0, size+2)}
	l.addIno(".", fuse.S_IFDIR, max(1, n.StableAttr().Ino))
	l.addIno("..", fuse.S_IFDIR, max(1, parent))
	return l
}

// add lists a child whose inode number comes from its name.
func (l *listing) add(name string, mode uint32) { l.addIno(name, mode, l.dir.ino(name, 0)) }

func (l *listing) addIno(name string, mode uint32, ino uint64) {
	l.entries = append(l.entries, fuse.DirEntry{Name: name, Mode: mode, Ino: ino})
}

func (l *listing) end(err error) (gofs.DirStream, syscall.Errno) {
	if err != nil {
		return nil, l.dir.errno("list", "", err)
	}
	return gofs.NewListDirStream(l.entries), 0
}

// OpendirHandle lists anew at each rewind. go-fuse would keep the first listing.
func (n *node) OpendirHandle(context.Context, uint32) (gofs.FileHandle, uint32, syscall.Errno) {
	return &dirHandle{dir: n.Operations().(gofs.NodeReaddirer)}, 0, 0
}

// dirHandle is an open directory. go-fuse serializes the calls.
type dirHandle struct {
	dir     gofs.NodeReaddirer
	entries gofs.DirStream // nil until it is read
}

var (
	_ gofs.NodeOpendirHandler = (*node)(nil)
	_ gofs.FileReaddirenter   = (*dirHandle)(nil)
	_ gofs.FileSeekdirer      = (*dirHandle)(nil)
)

func (h *dirHandle) Readdirent(ctx context.Context) (*fuse.DirEntry, syscall.Errno) {
	if h.entries == nil {
		if errno := h.Seekdir(ctx, 0); errno != 0 {
			return nil, errno
		}
	}
	if !h.entries.HasNext() {
		return nil, 0
	}
	e, errno := h.entries.Next()
	return &e, errno
}

func (h *dirHandle) Seekdir(ctx context.Context, off uint64) (errno syscall.Errno) {
	if off == 0 || h.entries == nil {
		if h.entries, errno = h.dir.Readdir(ctx); errno != 0 {
			return errno
		}
	}
	return h.entries.(gofs.FileSeekdirer).Seekdir(ctx, off)
}
