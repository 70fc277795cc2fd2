package nodes

import (
	"context"
	"strings"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/artifacts"
)

const reserveName = ".new"

// reserveDir is .new/ in artifacts/ or agent/. It lists nothing.
type reserveDir struct {
	dirNode
	folder artifacts.Folder
	part   artifacts.Part
}

var (
	_ gofs.NodeLookuper  = (*reserveDir)(nil)
	_ gofs.NodeReaddirer = (*reserveDir)(nil)
	_ gofs.NodeOpener    = (*reserveFile)(nil)
	_ gofs.NodeSetattrer = (*reserveFile)(nil)
	_ gofs.FileReader    = (*reserveHandle)(nil)
)

func (v folderView) attachReserveDir(ctx context.Context, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	d, ok := existing[*reserveDir](v.dir, reserveName)
	if !ok || d.folder != v.folder {
		d = &reserveDir{dirNode{readOnly: true}, v.folder, v.part}
	}
	return v.dir.attach(ctx, d, entry{mode: fuse.S_IFDIR, ino: v.dir.ino(reserveName, 0)}, out)
}

func (d *reserveDir) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	return d.describeLike(out, d.tree.store.Root(), ".")
}

func (d *reserveDir) Readdir(context.Context) (gofs.DirStream, syscall.Errno) {
	return d.list(0).end(nil)
}

func (d *reserveDir) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	if err := d.part.CheckReservable(name); err != nil {
		return nil, d.errno("lookup", name, err)
	}
	f, ok := existing[*reserveFile](&d.node, name)
	if !ok || d.tree.cfg.Portable { // macFUSE gives all readers of a node one handle
		f = &reserveFile{dir: d, name: name}
	}
	return d.attach(ctx, f, entry{mode: fuse.S_IFREG, ino: d.ino(name, 0)}, out)
}

// reserveFile takes the next number at each open, and reads as the new file's name.
type reserveFile struct {
	node
	dir  *reserveDir
	name string
}

// Getattr gives the size 0, as /proc does: the content is not known before the open.
func (f *reserveFile) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	f.describe(out, 0o400, 0, time.Now())
	return 0
}

func (f *reserveFile) Setattr(context.Context, gofs.FileHandle, *fuse.SetAttrIn, *fuse.AttrOut) syscall.Errno {
	return f.errno("setattr", "", errReadOnly)
}

func (f *reserveFile) Open(ctx context.Context, flags uint32) (gofs.FileHandle, uint32, syscall.Errno) {
	if isWriting(flags) {
		return nil, 0, f.errno("open", "", errReadOnly)
	}
	defer f.tree.outputs.Changed()
	name, err := f.dir.folder.Reserve(ctx, f.dir.part, f.name)
	if err != nil {
		return nil, 0, f.errno("open", "", err)
	}
	return &reserveHandle{&f.node, strings.NewReader(name + "\n")}, fuse.FOPEN_DIRECT_IO, 0
}

type reserveHandle struct {
	node *node
	name *strings.Reader
}

func (h *reserveHandle) Read(_ context.Context, dest []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	return h.node.read(h.name, dest, off)
}
