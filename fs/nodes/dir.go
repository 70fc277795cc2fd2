package nodes

import (
	"context"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/artifacts"
	"agentfs/core/sessions"
	"agentfs/core/store"
)

// dirNode is embedded in every directory outside files/. It refuses every change,
// because in go-fuse a missing Unlink or Rmdir succeeds. Each kind of directory
// overrides what it allows: the methods of nameEditor, and Mkdir and Rmdir. One that
// is a folderOwner leaves the former to its folder.
type dirNode struct {
	node
	readOnly bool
	// finder, if set, is where the directory keeps Finder's files. Otherwise they
	// would be refused, or be taken for a session, a blob, a run or an output.
	finder *artifacts.Folder
}

// nameEditor changes the names in a directory.
type nameEditor interface {
	create(ctx context.Context, name string, flags uint32, out *fuse.EntryOut) (*gofs.Inode, gofs.FileHandle, uint32, syscall.Errno)
	unlink(ctx context.Context, name string) error
	rename(ctx context.Context, name string, to *dirNode, newName string, flags uint32) error
}

type nameFinder interface {
	lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno)
}

var (
	_ gofs.NodeLookuper  = (*dirNode)(nil)
	_ gofs.NodeCreater   = (*dirNode)(nil)
	_ gofs.NodeMkdirer   = (*dirNode)(nil)
	_ gofs.NodeMknoder   = (*dirNode)(nil)
	_ gofs.NodeSymlinker = (*dirNode)(nil)
	_ gofs.NodeLinker    = (*dirNode)(nil)
	_ gofs.NodeUnlinker  = (*dirNode)(nil)
	_ gofs.NodeRmdirer   = (*dirNode)(nil)
	_ gofs.NodeRenamer   = (*dirNode)(nil)
	_ gofs.NodeSetattrer = (*dirNode)(nil)
	_ gofs.NodeFsyncer   = (*dirNode)(nil)
)

// keepingFinderFiles returns a dirNode that keeps Finder's files under the given
// name, with the session s or, if that is nil, at the top of the store.
func (t *tree) keepingFinderFiles(s *sessions.Session, name string) dirNode {
	folder := artifacts.ForFinder(t.Store, s, name)
	return dirNode{finder: &folder}
}

// finderView returns the folder in which the directory keeps name, if that is one of Finder's files.
func (d *dirNode) finderView(name string) (_ folderView, ok bool) {
	if d.finder == nil || !artifacts.IsFinders(name) {
		return folderView{}, false
	}
	return d.view(*d.finder, artifacts.Whole), true
}

// editorFor returns what creates, removes and renames name.
func (d *dirNode) editorFor(name string) (nameEditor, error) {
	if v, ok := d.finderView(name); ok {
		return v, nil
	}
	if owner, ok := d.Operations().(folderOwner); ok {
		return owner.viewFor(name)
	}
	return d.Operations().(nameEditor), nil
}

func (d *dirNode) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	dir := d.Operations().(nameFinder)
	if v, ok := d.finderView(name); ok {
		dir = v
	}
	inode, errno := dir.lookup(ctx, name, out)
	if errno != 0 {
		d.tree.retries.take(ctx)
		return nil, errno
	}
	inode.Operations().(child).base().nameCached.Store(out.EntryTimeout() > 0 && (inode.IsDir() || out.AttrTimeout() > 0))
	return inode, 0
}

// lookupListed renews only what the kernel has been caching. A first look at a file
// may have to decode all of it.
func (d *dirNode) lookupListed(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	if c, ok := existing[child](&d.node, name); !ok || !c.base().nameCached.Load() {
		return nil, syscall.ENODATA
	}
	return d.Lookup(ctx, name, out)
}

func (d *dirNode) Create(ctx context.Context, name string, flags, _ uint32, out *fuse.EntryOut) (*gofs.Inode, gofs.FileHandle, uint32, syscall.Errno) {
	editor, err := d.editorFor(name)
	if err != nil {
		return nil, nil, 0, d.errno("create", name, err)
	}
	return editor.create(ctx, name, flags, out)
}

func (d *dirNode) Unlink(ctx context.Context, name string) syscall.Errno {
	editor, err := d.editorFor(name)
	if err == nil {
		err = editor.unlink(ctx, name)
	}
	return d.errno("unlink", name, err)
}

func (d *dirNode) Rename(ctx context.Context, name string, newParent gofs.InodeEmbedder, newName string, flags uint32) syscall.Errno {
	to, ok := newParent.(interface{ directory() *dirNode })
	if !ok {
		return d.errno("rename", name, errOtherDir)
	}
	editor, err := d.editorFor(name)
	if err == nil {
		err = editor.rename(ctx, name, to.directory(), newName, flags)
	}
	return d.errno("rename", name, err)
}

func (d *dirNode) directory() *dirNode { return d }

func (d *dirNode) refusal() error {
	if d.readOnly {
		return errReadOnly
	}
	return errFixed
}

func (d *dirNode) list(context.Context, *listing) error { return nil }

func (d *dirNode) create(_ context.Context, name string, _ uint32, _ *fuse.EntryOut) (*gofs.Inode, gofs.FileHandle, uint32, syscall.Errno) {
	return nil, nil, 0, d.errno("create", name, d.refusal())
}

func (d *dirNode) unlink(context.Context, string) error { return d.refusal() }

func (d *dirNode) rename(context.Context, string, *dirNode, string, uint32) error { return d.refusal() }

func (d *dirNode) Mkdir(_ context.Context, name string, _ uint32, _ *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	return nil, d.errno("mkdir", name, d.refusal())
}

func (d *dirNode) Mknod(_ context.Context, name string, _, _ uint32, _ *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	return nil, d.errno("mknod", name, d.refusal())
}

func (d *dirNode) Symlink(_ context.Context, _, name string, _ *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	return nil, d.errno("symlink", name, d.refusal())
}

func (d *dirNode) Link(_ context.Context, _ gofs.InodeEmbedder, name string, _ *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	return nil, d.errno("link", name, d.refusal())
}

func (d *dirNode) Rmdir(_ context.Context, name string) syscall.Errno {
	return d.errno("rmdir", name, d.refusal())
}

// Setattr succeeds and changes nothing, since rsync and tar end by setting the
// mode and times of each directory.
func (d *dirNode) Setattr(ctx context.Context, f gofs.FileHandle, _ *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	if d.readOnly {
		return d.errno("setattr", "", errReadOnly)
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

// describeLike is describeDir with the time of a stored directory.
func (d *dirNode) describeLike(out *fuse.AttrOut, dir *store.Dir) syscall.Errno {
	modified, err := d.tree.dirTime(dir, ".")
	d.describeDir(out, modified)
	out.SetTimeout(store.RecheckAfter)
	return d.errno("stat", "", err)
}

// dirTime returns the mtime of a stored directory or, while that does not exist, of the store.
func (t *tree) dirTime(dir *store.Dir, name string) (time.Time, error) {
	stamp, err := dir.Stamp(name)
	if err != nil {
		stamp, err = t.Store.Root().Stamp(".")
	}
	return time.Unix(0, stamp.Modified), err
}
