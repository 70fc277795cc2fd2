package nodes

import (
	"context"
	"io/fs"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/artifacts"
	"agentfs/core/store"
)

// subdir is a directory below artifacts/. It finds its stored directory through
// its parents, so that it follows renames.
type subdir struct {
	dirNode
	numbering *node
	stored    uint64 // its inode on the disk
}

var (
	_ gofs.NodeLookuper  = (*subdir)(nil)
	_ gofs.NodeReaddirer = (*subdir)(nil)
	_ renameTarget       = (*subdir)(nil)
)

func (s shelf) attachDir(ctx context.Context, name string, info fs.FileInfo, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	d, ok := existing[*subdir](s.dir, name)
	if !ok || d.stored != inodeOf(info) {
		d = &subdir{numbering: s.numbering, stored: inodeOf(info)}
	}
	// Not through attach: a new subdir cannot find itself until it has a parent.
	var attr fuse.AttrOut
	s.dir.describeInfo(&attr, info)
	out.Attr = attr.Attr
	return s.dir.adopt(ctx, d, entry{mode: fuse.S_IFDIR, ino: s.ino(info)}), 0
}

func (s shelf) mkdir(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	if err := checkNewName(name); err != nil {
		return nil, s.dir.errno("mkdir", name, err)
	}
	dir, stored, err := s.path(name, true)
	if err == nil {
		err = dir.Mkdir(stored)
	}
	var info fs.FileInfo
	if err == nil {
		info, err = dir.Lstat(stored)
	}
	if err != nil {
		return nil, s.dir.errno("mkdir", name, err)
	}
	return s.attachDir(ctx, name, info, out)
}

// rmdir takes along what is not shown, such as links, since nothing else can.
func (s shelf) rmdir(name string) syscall.Errno {
	dir, stored, err := s.path(name, false)
	if err == nil {
		err = dir.Remove(stored)
	}
	if toErrno(err) == syscall.ENOTEMPTY {
		if shown, listErr := artifacts.Visible(dir, stored); listErr == nil && len(shown) == 0 {
			err = dir.RemoveAll(stored)
		}
	}
	return s.dir.errno("rmdir", name, err)
}

func (d *subdir) files() shelf { return shelf{&d.node, d.locate, d.numbering} }

func (d *subdir) locate(bool) (*store.Dir, string, error) {
	name, parent := d.Parent()
	if parent != nil {
		switch p := parent.Operations().(type) {
		case *subdir:
			return p.files().path(name, false)
		case *artifactsDir:
			return p.files().path(name, false)
		}
	}
	return nil, "", syscall.ENOENT
}

func (d *subdir) accept(string) (shelf, error) { return d.files(), nil }

func (d *subdir) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	info, err := d.files().stat(".")
	if err == nil {
		d.describeInfo(out, info)
	}
	return d.errno("stat", "", err)
}

func (d *subdir) Setattr(ctx context.Context, fh gofs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	dir, stored, err := d.locate(false)
	if err == nil {
		err = applyAttrs(storedPath{dir, stored}, in)
	}
	if err != nil {
		return d.errno("setattr", "", err)
	}
	return d.Getattr(ctx, fh, out)
}

func (d *subdir) Readdir(context.Context) (gofs.DirStream, syscall.Errno) {
	l := d.list(0)
	return l.end(d.files().listAll(l))
}

func (d *subdir) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	files := d.files()
	info, err := files.stat(name)
	switch {
	case err != nil:
		return nil, d.errno("lookup", name, err)
	case info.IsDir():
		return files.attachDir(ctx, name, info, out)
	}
	return files.attachFile(ctx, name, &plainFile{shelf: files, name: name}, info, out)
}

func (d *subdir) Create(ctx context.Context, name string, flags, _ uint32, out *fuse.EntryOut) (*gofs.Inode, gofs.FileHandle, uint32, syscall.Errno) {
	return d.files().create(ctx, name, flags, out)
}

func (d *subdir) Mkdir(ctx context.Context, name string, _ uint32, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	return d.files().mkdir(ctx, name, out)
}

func (d *subdir) Rmdir(_ context.Context, name string) syscall.Errno  { return d.files().rmdir(name) }
func (d *subdir) Unlink(_ context.Context, name string) syscall.Errno { return d.files().unlink(name) }

func (d *subdir) Rename(_ context.Context, name string, newParent gofs.InodeEmbedder, newName string, flags uint32) syscall.Errno {
	return d.files().renameTo(name, newParent, newName, flags)
}

func (d *subdir) Fsync(context.Context, gofs.FileHandle, uint32) syscall.Errno {
	return d.errno("fsync", "", d.files().sync())
}
