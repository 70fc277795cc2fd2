package nodes

import (
	"context"
	"io/fs"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/artifacts"
	"agentfs/core/store"
)

var errRenameToPlus = store.Errorf(syscall.EINVAL, "a + name is numbered when it is opened, and cannot be renamed to")

// renameTarget is a directory that stored files can be renamed into.
type renameTarget interface {
	// accept returns the shelf for a new name, unless that name is refused.
	accept(name string) (shelf, error)
}

// folderView is the top of an artifact folder, as a directory node shows it.
// artifacts/ and agent/ each list their part, and open all of it, so that a file
// can be read back by the name that it was written under.
type folderView struct {
	shelf
	folder   artifacts.Folder
	readOnly bool
}

func (n *node) view(folder artifacts.Folder) folderView {
	return folderView{shelf: shelf{n, folder.Locate, n}, folder: folder}
}

func (v folderView) isTranscript(name string) bool {
	return v.folder.Session() != nil && artifacts.IsTranscript(name)
}

func (v folderView) transcript(name string) *transcriptFile {
	return &transcriptFile{transcript: v.folder.Session().Subagent(name), readOnly: v.readOnly}
}

// list gives a transcript its number by name: a replacement keeps it.
func (v folderView) list(l *listing, name string) {
	if v.isTranscript(name) {
		l.add(name, fuse.S_IFREG)
	} else {
		v.shelf.list(l, name)
	}
}

func (v folderView) attach(ctx context.Context, name string, info fs.FileInfo, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	if !v.isTranscript(name) {
		return v.attachFile(ctx, name, &plainFile{shelf: v.shelf, name: name, readOnly: v.readOnly}, info, out)
	}
	f := v.transcript(name)
	if old, ok := existing[*transcriptFile](v.dir, name); ok && old.reusable() && old.transcript == f.transcript {
		f = old
	}
	return v.dir.attach(ctx, f, entry{mode: fuse.S_IFREG, ino: v.dir.ino(name, 0)}, out)
}

// create makes the file name or, if pattern is not nil, the next one like it.
func (v folderView) create(ctx context.Context, name string, pattern *artifacts.Pattern, flags uint32, out *fuse.EntryOut) (*gofs.Inode, gofs.FileHandle, uint32, syscall.Errno) {
	defer v.dir.tree.library.Changed()
	var made artifacts.Allocation
	err := checkNewName(name)
	if err == nil && pattern != nil {
		made, err = v.folder.Allocate(*pattern, storedFlags(flags))
	} else if err == nil {
		made.Name = name
		made.File, err = v.createStored(name, flags)
	}
	if err != nil {
		return nil, nil, 0, v.dir.errno("create", name, err)
	}
	if !v.isTranscript(made.Name) {
		return v.opened(ctx, made.Name, made.File, flags, out)
	}
	_ = made.File.Close()
	return v.dir.openNew(ctx, v.transcript(made.Name), v.dir.ino(made.Name, 0), flags, out)
}

func (s shelf) unlink(name string) syscall.Errno {
	defer s.dir.tree.library.Changed()
	return s.dir.errno("unlink", name, s.remove(name))
}

func (s shelf) renameTo(name string, newParent gofs.InodeEmbedder, newName string, flags uint32) syscall.Errno {
	defer s.dir.tree.library.Changed()
	target, ok := newParent.(renameTarget)
	if !ok {
		return s.dir.errno("rename", name, errOtherDir)
	}
	to, err := target.accept(newName)
	if err == nil {
		err = s.rename(name, to, newName, flags)
	}
	return s.dir.errno("rename", name, err)
}

// folderDir is what a session's artifacts/ and agent/ have in common.
type folderDir struct {
	dirNode
	folder artifacts.Folder
}

func (d *folderDir) files() folderView { return d.view(d.folder) }

func (d *folderDir) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	dir, name, err := d.folder.Locate(false)
	if err != nil {
		return d.errno("stat", "", err)
	}
	modified := d.folder.Session().Created()
	if stamp, err := dir.Stamp(name); err == nil {
		modified = time.Unix(0, stamp.Modified)
	}
	d.describeDir(out, modified)
	out.SetTimeout(briefly)
	return 0
}

func (d *folderDir) Unlink(_ context.Context, name string) syscall.Errno {
	return d.files().unlink(name)
}

func (d *folderDir) Rename(_ context.Context, name string, newParent gofs.InodeEmbedder, newName string, flags uint32) syscall.Errno {
	return d.files().renameTo(name, newParent, newName, flags)
}

func (d *folderDir) Fsync(context.Context, gofs.FileHandle, uint32) syscall.Errno {
	return d.errno("fsync", "", d.files().sync())
}
