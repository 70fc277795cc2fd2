package nodes

import (
	"context"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/history"
	"agentfs/core/transcript"
)

// historyDir is history/. The kernel keeps none of the names below it, since any
// write to a session may change one.
type historyDir struct{ dirNode }

var (
	_ gofs.NodeLookuper  = (*historyDir)(nil)
	_ gofs.NodeReaddirer = (*historyDir)(nil)
	_ gofs.NodeLookuper  = (*projectDir)(nil)
	_ gofs.NodeReaddirer = (*projectDir)(nil)
	_ gofs.NodeOpener    = (*historyFile)(nil)
	_ gofs.NodeSetattrer = (*historyFile)(nil)
	_ gofs.FileReader    = (*historyHandle)(nil)
	_ gofs.FileReleaser  = (*historyHandle)(nil)
)

func newHistoryDir(*tree) child { return &historyDir{dirNode{readOnly: true}} }

func (d *historyDir) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	return d.describeLike(out, d.tree.store.Sessions(), ".")
}

func (d *historyDir) Readdir(ctx context.Context) (gofs.DirStream, syscall.Errno) {
	d.tree.historyUsed(ctx)
	projects, err := d.tree.history.Projects(ctx)
	l := d.list(len(projects))
	for _, p := range projects {
		l.add(p.Name, fuse.S_IFDIR)
	}
	return l.end(err)
}

func (d *historyDir) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	if isFinders(name) {
		return nil, syscall.ENOENT
	}
	p, err := d.tree.history.Project(ctx, name)
	if err != nil {
		return nil, d.errno("lookup", name, err)
	}
	dir, ok := existing[*projectDir](&d.node, name)
	if !ok {
		dir = &projectDir{dirNode{readOnly: true}, &d.node, p.Name}
	}
	return d.attach(ctx, dir, entry{mode: fuse.S_IFDIR, ino: d.ino(p.Name, 0)}, out)
}

// projectDir is history/<project>/.
type projectDir struct {
	dirNode
	top  *node
	name string
}

// inoOf goes by the session, so that the number outlasts a new title or a move.
func (d *projectDir) inoOf(page *history.Page) uint64 { return d.top.ino(page.Session(), 1) }

func (d *projectDir) Getattr(ctx context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	p, err := d.tree.history.Project(ctx, d.name)
	d.describeDir(out, p.Modified)
	return d.errno("stat", "", err)
}

func (d *projectDir) Readdir(ctx context.Context) (gofs.DirStream, syscall.Errno) {
	files, err := d.tree.history.Files(ctx, d.name)
	l := d.list(len(files))
	for _, f := range files {
		l.addIno(f.Name, fuse.S_IFREG, d.inoOf(f.Page))
	}
	return l.end(err)
}

func (d *projectDir) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	if isFinders(name) {
		return nil, syscall.ENOENT
	}
	page, err := d.tree.history.Lookup(ctx, d.name, name)
	if err != nil {
		return nil, d.errno("lookup", name, err)
	}
	f, ok := existing[*historyFile](&d.node, name)
	if !ok || f.page != page || !f.reusable() {
		f = &historyFile{page: page}
	}
	return d.attach(ctx, f, entry{mode: fuse.S_IFREG, ino: d.inoOf(page)}, out)
}

// historyFile is a session as Markdown.
type historyFile struct {
	liveFile
	page *history.Page
}

func (f *historyFile) Getattr(ctx context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	stamp, err := f.page.Stat(ctx)
	stamp.Mode &= 0o444
	f.describeStamp(out, stamp)
	return f.errno("stat", "", err)
}

func (f *historyFile) Setattr(context.Context, gofs.FileHandle, *fuse.SetAttrIn, *fuse.AttrOut) syscall.Errno {
	return f.errno("setattr", "", errReadOnly)
}

func (f *historyFile) Open(ctx context.Context, flags uint32) (gofs.FileHandle, uint32, syscall.Errno) {
	if isWriting(flags) || flags&syscall.O_TRUNC != 0 {
		return nil, 0, f.errno("open", "", errReadOnly)
	}
	reader, err := f.page.Open(ctx)
	if err != nil {
		return nil, 0, f.errno("open", "", err)
	}
	return &historyHandle{&f.node, reader}, f.opened(flags), 0
}

type historyHandle struct {
	node   *node
	reader *history.Handle
}

func (h *historyHandle) Read(ctx context.Context, dest []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	return h.node.read(transcript.ReaderAt(ctx, h.reader.Pread), dest, off)
}

func (h *historyHandle) Release(context.Context) syscall.Errno { return toErrno(h.reader.Close()) }
