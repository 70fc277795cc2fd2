package nodes

import (
	"context"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/artifacts"
	"agentfs/core/store"
)

// folderDir is a session's artifacts/ or agent/, or a directory below artifacts/.
type folderDir struct {
	dirNode
	folderView
}

func newFolderDir(folder artifacts.Folder, part artifacts.Part) *folderDir {
	d := new(folderDir)
	d.folderView = d.view(folder, part)
	return d
}

func (d *folderDir) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	info, err := d.folder.Stat(".")
	switch {
	case d.part == artifacts.Whole && err == nil:
		d.describeInfo(out, info)
	case err == nil:
		d.describeDir(out, info.ModTime())
		out.SetTimeout(store.RecheckAfter)
	case d.part != artifacts.Whole: // it is stored only once something is in it
		d.describeDir(out, d.folder.Session().Created())
		out.SetTimeout(store.RecheckAfter)
		_, err = d.folder.Session().Stat()
	}
	return d.errno("stat", "", err)
}

func (d *folderDir) Setattr(ctx context.Context, fh gofs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	if d.part == artifacts.Whole {
		if err := applyAttrs(folderEntry{d.folder, "."}, in); err != nil {
			return d.errno("setattr", "", err)
		}
	}
	return d.Getattr(ctx, fh, out)
}

func (d *folderDir) list(_ context.Context, l *listing) error { return d.folderView.list(l) }

func (d *folderDir) lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	inode, errno := d.folderView.lookup(ctx, name, out)
	if errno != syscall.ENOENT || d.part != artifacts.OutputsPart {
		return inode, errno
	}
	document := func() (artifacts.Document, error) { return d.tree.outputs.Document(d.folder, name) }
	return d.attachItem(ctx, name, item{dir: jsonDir{document: document}}, out)
}

func (d *folderDir) Mkdir(ctx context.Context, name string, _ uint32, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	if d.part == artifacts.OutputsPart {
		return nil, d.errno("mkdir", name, errFixed)
	}
	err := d.part.CheckFixed(name)
	if err == nil {
		err = d.folder.Mkdir(ctx, name)
	}
	if err != nil {
		return nil, d.errno("mkdir", name, err)
	}
	return d.lookup(ctx, name, out)
}

func (d *folderDir) Rmdir(_ context.Context, name string) syscall.Errno {
	if d.part == artifacts.OutputsPart {
		return d.errno("rmdir", name, errFixed)
	}
	return d.errno("rmdir", name, d.folder.Rmdir(name))
}

func (d *folderDir) Fsync(context.Context, gofs.FileHandle, uint32) syscall.Errno {
	return d.errno("fsync", "", d.folder.Sync())
}
