package nodes

import (
	"bytes"
	"context"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

// imagesDir has the images that pages link and no blob holds. It lists nothing.
type imagesDir struct{ dirNode }

var (
	_ gofs.NodeLookuper  = (*imagesDir)(nil)
	_ gofs.NodeOpener    = (*imageFile)(nil)
	_ gofs.NodeSetattrer = (*imageFile)(nil)
	_ gofs.FileReader    = (*imageHandle)(nil)
)

func (d *imagesDir) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	return d.describeLike(out, d.tree.store.Root(), ".")
}

func (d *imagesDir) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	image, err := d.tree.history.Image(ctx, name)
	if err != nil {
		return nil, d.errno("lookup", name, err)
	}
	return d.attach(ctx, &imageFile{name: name, size: len(image)}, entry{mode: fuse.S_IFREG, ino: d.ino(name, 0)}, out)
}

// imageFile is decoded again when it is opened, since the kernel may keep a node for long.
type imageFile struct {
	node
	name string
	size int
}

func (f *imageFile) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	f.describe(out, 0o400, int64(f.size), time.Unix(0, 0))
	return 0
}

func (f *imageFile) Setattr(context.Context, gofs.FileHandle, *fuse.SetAttrIn, *fuse.AttrOut) syscall.Errno {
	return f.errno("setattr", "", errReadOnly)
}

func (f *imageFile) Open(ctx context.Context, flags uint32) (gofs.FileHandle, uint32, syscall.Errno) {
	if isWriting(flags) || flags&syscall.O_TRUNC != 0 {
		return nil, 0, f.errno("open", "", errReadOnly)
	}
	image, err := f.tree.history.Image(ctx, f.name)
	if err != nil {
		return nil, 0, f.errno("open", "", err)
	}
	return &imageHandle{&f.node, bytes.NewReader(image)}, fuse.FOPEN_NOFLUSH, 0
}

type imageHandle struct {
	node  *node
	image *bytes.Reader
}

func (h *imageHandle) Read(_ context.Context, dest []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	return h.node.read(h.image, dest, off)
}
