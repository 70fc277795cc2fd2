package nodes

import (
	"context"
	"io/fs"
	"os"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/artifacts"
	"agentfs/core/store"
	"agentfs/core/transcript"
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

// folderOwner is a directory that shows a folder.
type folderOwner interface {
	// viewFor returns the view in which name may be created, changed or removed.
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

func (v folderView) listName(l *listing, name string) {
	target := name
	if v.part == artifacts.OutputsPart {
		target = v.folder.OutputPath(name)
	}
	if info, err := v.folder.Stat(target); err == nil {
		e := v.entry(target, info)
		l.addIno(name, e.mode, e.ino)
	}
}

func (v folderView) list(l *listing) error {
	names, err := v.folder.Names(v.part)
	for _, name := range names {
		v.listName(l, name)
	}
	return err
}

func (v folderView) lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	target, info, err := v.folder.Find(v.part, name)
	switch missing := toErrno(err) == syscall.ENOENT; {
	case missing && name == reserveName && v.part != artifacts.Whole:
		return v.dir.attachItem(ctx, name, item{dir: reserveDir{unlistedDir{v.dir.tree}, v.dir.Operations().(folderOwner)}}, out)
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
	if t := v.folder.Transcript(target); t != nil {
		f := v.dir.tree.newTranscriptFile(t)
		f.readOnly = readOnly
		return v.dir.attachTranscript(ctx, name, f, e, out)
	}
	f := v.dir.tree.newPlainFile(folderEntry{v.folder, target}, info, readOnly)
	if old, ok := existing[*plainFile](v.dir, name); ok && old.reusable() && old.folderEntry == f.folderEntry && old.stored == f.stored && old.readOnly == readOnly {
		f = old
	}
	return v.dir.attach(ctx, f, e, out)
}

func (v folderView) attachDir(ctx context.Context, name string, e entry, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	sub, err := v.folder.Sub(name)
	if err != nil {
		return nil, v.dir.errno("lookup", name, err)
	}
	d, ok := existing[*folderDir](v.dir, name)
	if !ok || !d.folder.Same(sub) {
		d = newFolderDir(sub, artifacts.Whole)
		d.numbering = v.numbering
	}
	return v.dir.attach(ctx, d, e, out)
}

func (v folderView) create(ctx context.Context, name string, flags uint32, out *fuse.EntryOut) (*gofs.Inode, gofs.FileHandle, uint32, syscall.Errno) {
	defer v.dir.tree.outputs.Changed(v.folder)
	file, stored, err := v.folder.Create(ctx, v.part, name, int(flags))
	if err != nil {
		return nil, nil, 0, v.dir.errno("create", name, err)
	}
	if stored != name {
		v.dir.tree.copies.made(v.dir.copyKey(ctx, name), folderEntry{v.folder, stored}, false)
	}
	if t := v.folder.Transcript(stored); t != nil {
		_ = file.Close()
		return v.dir.openNew(ctx, t, v.dir.ino(t.Label(), 0), flags&^uint32(os.O_TRUNC), out)
	}
	info, err := file.Stat()
	if err != nil {
		_ = file.Close()
		return nil, nil, 0, v.dir.errno("create", name, err)
	}
	f := v.dir.tree.newPlainFile(folderEntry{v.folder, stored}, info, false)
	f.lastWriter = time.Now()
	inode, errno := v.dir.attach(ctx, f, v.entry(stored, info), out)
	if errno != 0 {
		_ = file.Close()
		return nil, nil, 0, errno
	}
	h, fuseFlags, errno := f.openWith(ctx, flags, func() (transcript.Handle, error) { return file, nil })
	return inode, h, fuseFlags, errno
}

// isAlias reports whether a name that the kernel has found is an artifact's number.
func (v folderView) isAlias(name string) bool {
	f, ok := existing[*plainFile](v.dir, name)
	return ok && f.name != name && f.readOnly
}

func (v folderView) unlink(ctx context.Context, name string) error {
	defer v.dir.tree.outputs.Changed(v.folder)
	if v.isAlias(name) {
		return errReadOnly
	}
	return v.folder.Remove(ctx, name, v.dir.tree.removal(ctx))
}

func (v folderView) rename(ctx context.Context, name string, to *dirNode, newName string, flags uint32) error {
	defer v.dir.tree.outputs.Changed(v.folder)
	switch {
	case v.isAlias(name):
		return errReadOnly
	case flags&^renameNoReplace != 0:
		return errExchange
	}
	editor, err := to.editorFor(newName)
	target, isFolder := editor.(folderView)
	switch {
	case err != nil:
		return err
	case !isFolder:
		return errOtherDir
	}
	if err := target.part.CheckFixed(newName); err != nil {
		return err
	}
	return v.folder.Rename(ctx, name, target.folder, newName, flags != 0)
}

func (v folderView) viewFor(string) (folderView, error) { return v, nil }

var errExchange = store.Errorf(syscall.EINVAL, "names cannot be exchanged here")
