package nodes

import (
	"context"
	"io/fs"
	"os"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/artifacts"
	"agentfs/core/store"
)

// renameNoReplace is the flag as FUSE passes it.
const renameNoReplace = 1

// folderView is a folder as one directory node shows it. The kernel keeps no name
// in it: many stand for something else a moment later.
type folderView struct {
	dir    *node
	folder artifacts.Folder
	part   artifacts.Part
	// numbering is the node that inode numbers derive from. It is the same for a
	// whole subtree, so that a file keeps its number when it is renamed.
	numbering *node
	readOnly  bool
}

// renameTarget is a directory that a folder's files can be renamed into.
type renameTarget interface {
	// viewFor returns the view in which name may be made.
	viewFor(name string) (folderView, error)
}

func (n *node) view(folder artifacts.Folder, part artifacts.Part) folderView {
	return folderView{dir: n, folder: folder, part: part, numbering: n}
}

// entry gives a transcript its number by its label, which a replacement keeps.
func (v folderView) entry(name string, info fs.FileInfo) entry {
	if info.IsDir() {
		return entry{mode: fuse.S_IFDIR, ino: v.numbering.ino("", inodeOf(info))}
	} else if t := v.folder.Transcript(name); t != nil {
		return entry{mode: fuse.S_IFREG, ino: v.dir.ino(t.Label(), 0)}
	}
	return entry{mode: fuse.S_IFREG, ino: v.numbering.ino("", inodeOf(info))}
}

func (v folderView) list(l *listing, name string) {
	if info, err := v.folder.Stat(name); err == nil {
		e := v.entry(name, info)
		l.addIno(name, e.mode, e.ino)
	}
}

func (v folderView) listAll(l *listing) (gofs.DirStream, syscall.Errno) {
	names, err := v.folder.Names(v.part)
	for _, name := range names {
		v.list(l, name)
	}
	return l.end(err)
}

func (v folderView) lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	target, info, err := v.folder.Find(v.part, name)
	switch missing := toErrno(err) == syscall.ENOENT; {
	case missing && name == reserveName && v.part != artifacts.Whole:
		return v.attachReserveDir(ctx, out)
	case missing && v.part.Numbers(name):
		return v.dir.lookupCopied(ctx, name, out)
	case err != nil:
		return nil, v.dir.errno("lookup", name, err)
	}
	e := v.entry(target, info)
	if info.IsDir() {
		return v.attachDir(ctx, name, e, out)
	}
	readOnly := v.readOnly || target != name
	if t := v.folder.Transcript(name); t != nil {
		f := &transcriptFile{transcript: t}
		f.readOnly = readOnly
		return v.dir.attachTranscript(ctx, name, f, e, out)
	}
	f := &plainFile{folderEntry: folderEntry{v.folder, target}, stored: inodeOf(info)}
	if old, ok := existing[*plainFile](v.dir, name); ok && old.reusable() && old.folderEntry == f.folderEntry && old.stored == f.stored && old.readOnly == readOnly {
		return v.dir.attach(ctx, old, e, out)
	}
	f.readOnly = readOnly
	return v.dir.attach(ctx, f, e, out)
}

func (v folderView) attachDir(ctx context.Context, name string, e entry, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	sub, err := v.folder.Sub(name)
	if err != nil {
		return nil, v.dir.errno("lookup", name, err)
	}
	d, ok := existing[*folderDir](v.dir, name)
	if !ok || !d.folder.Same(sub) {
		d = new(folderDir)
		d.folderView = folderView{dir: &d.node, folder: sub, part: artifacts.Whole, numbering: v.numbering}
	}
	return v.dir.attach(ctx, d, e, out)
}

func (v folderView) create(ctx context.Context, name string, flags uint32, out *fuse.EntryOut) (*gofs.Inode, gofs.FileHandle, uint32, syscall.Errno) {
	defer v.dir.tree.outputs.Changed()
	file, stored, err := v.folder.Create(ctx, v.part, name, int(flags))
	if err != nil {
		return nil, nil, 0, v.dir.errno("create", name, err)
	}
	if stored != name {
		v.dir.tree.copies.made(v.dir.copyKey(ctx, name), folderEntry{v.folder, stored}, false)
	}
	if t := v.folder.Transcript(stored); t != nil {
		_ = file.Close()
		return v.dir.openNew(ctx, &transcriptFile{transcript: t}, v.dir.ino(t.Label(), 0), flags&^uint32(os.O_TRUNC), out)
	}
	info, err := file.Stat()
	if err != nil {
		_ = file.Close()
		return nil, nil, 0, v.dir.errno("create", name, err)
	}
	f := &plainFile{folderEntry: folderEntry{v.folder, stored}, stored: inodeOf(info)}
	h := f.newHandle(file, flags)
	inode, errno := v.dir.attach(ctx, f, v.entry(stored, info), out)
	if errno != 0 {
		_ = file.Close()
		return nil, nil, 0, errno
	}
	return inode, h, f.opened(flags), 0
}

// isAlias reports whether a name that the kernel has found is an artifact's number.
func (v folderView) isAlias(name string) bool {
	f, ok := existing[*plainFile](v.dir, name)
	return ok && f.name != name && f.readOnly
}

func (v folderView) unlink(ctx context.Context, name string) syscall.Errno {
	defer v.dir.tree.outputs.Changed()
	if v.isAlias(name) {
		return v.dir.errno("unlink", name, errReadOnly)
	}
	return v.dir.errno("unlink", name, v.folder.Remove(v.dir.tree.removing(ctx), name))
}

func (v folderView) rename(ctx context.Context, name string, newParent gofs.InodeEmbedder, newName string, flags uint32) error {
	defer v.dir.tree.outputs.Changed()
	switch {
	case v.isAlias(name):
		return errReadOnly
	case flags&^renameNoReplace != 0:
		return errExchange
	}
	to, err := targetView(newParent, newName)
	if err == nil {
		err = to.part.CheckFixed(newName)
	}
	if err != nil {
		return err
	}
	return v.folder.Rename(ctx, name, to.folder, newName, flags != 0)
}

var errExchange = store.Errorf(syscall.EINVAL, "names cannot be exchanged here")

// folderDir is a session's artifacts/ or agent/, or a directory below artifacts/.
type folderDir struct {
	dirNode
	folderView
}

var (
	_ gofs.NodeLookuper  = (*folderDir)(nil)
	_ gofs.NodeReaddirer = (*folderDir)(nil)
	_ renameTarget       = (*folderDir)(nil)
)

func newFolderDir(folder artifacts.Folder, part artifacts.Part) *folderDir {
	d := new(folderDir)
	d.folderView = d.view(folder, part)
	return d
}

func (d *folderDir) viewFor(string) (folderView, error) { return d.folderView, nil }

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

func (d *folderDir) Readdir(context.Context) (gofs.DirStream, syscall.Errno) {
	return d.listAll(d.dirNode.list(0))
}

func (d *folderDir) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	if v, ok := d.finderView(name); ok {
		return v.lookup(ctx, name, out)
	}
	if inode, errno := d.lookup(ctx, name, out); errno != syscall.ENOENT || d.part != artifacts.OutputsPart {
		return inode, errno
	}
	return d.attachDocument(ctx, name, func() (artifacts.Document, error) { return d.tree.outputs.Document(d.folder, name) }, out)
}

func (d *folderDir) Create(ctx context.Context, name string, flags, _ uint32, out *fuse.EntryOut) (*gofs.Inode, gofs.FileHandle, uint32, syscall.Errno) {
	if v, ok := d.finderView(name); ok {
		return v.create(ctx, name, flags, out)
	}
	return d.create(ctx, name, flags, out)
}

func (d *folderDir) Mkdir(ctx context.Context, name string, _ uint32, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	if d.part == artifacts.OutputsPart {
		return nil, d.refuse("mkdir", name)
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
		return d.refuse("rmdir", name)
	}
	return d.errno("rmdir", name, d.folder.Rmdir(name))
}

func (d *folderDir) Unlink(ctx context.Context, name string) syscall.Errno {
	if v, ok := d.finderView(name); ok {
		return v.unlink(ctx, name)
	}
	return d.unlink(ctx, name)
}

func (d *folderDir) Rename(ctx context.Context, name string, newParent gofs.InodeEmbedder, newName string, flags uint32) syscall.Errno {
	if v, ok := d.finderView(name); ok {
		return d.errno("rename", name, v.rename(ctx, name, newParent, newName, flags))
	}
	return d.errno("rename", name, d.rename(ctx, name, newParent, newName, flags))
}

func (d *folderDir) Fsync(context.Context, gofs.FileHandle, uint32) syscall.Errno {
	return d.errno("fsync", "", d.folder.Sync())
}
