package nodes

import (
	"context"
	"strings"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/history"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// pages returns the conversations, once followed directories have had a chance to be imported.
func (t *tree) pages(ctx context.Context) *history.Tree {
	if t.cfg.Observer != nil {
		t.cfg.Observer.HistoryUsed(ctx)
	}
	return t.history
}

// historyDir is history/, a project in it, or the subagents of a page. The kernel
// keeps none of the pages' names, since any write to a transcript may change one.
type historyDir struct {
	dirNode
	top  *node  // history/ itself
	path string // in the mount
}

var (
	_ gofs.NodeLookuper  = (*historyDir)(nil)
	_ gofs.NodeReaddirer = (*historyDir)(nil)
	_ gofs.NodeOpener    = (*historyFile)(nil)
	_ gofs.NodeSetattrer = (*historyFile)(nil)
	_ gofs.FileReader    = (*historyHandle)(nil)
	_ gofs.FileReleaser  = (*historyHandle)(nil)
)

func newHistoryDir(*tree) child {
	d := &historyDir{dirNode: dirNode{readOnly: true}, path: "history"}
	d.top = &d.node
	return d
}

// inoOf goes by the transcript, so that the number outlasts a new title or a move.
func (d *historyDir) inoOf(page *history.Page) uint64 { return d.top.ino(page.Transcript(), 1) }

func (d *historyDir) Getattr(ctx context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	if d.top == &d.node {
		return d.describeLike(out, d.tree.store.Sessions(), ".")
	}
	e, err := d.tree.history.Find(ctx, d.path)
	d.describeDir(out, e.Modified)
	return d.errno("stat", "", err)
}

func (d *historyDir) Readdir(ctx context.Context) (gofs.DirStream, syscall.Errno) {
	entries, err := d.tree.pages(ctx).List(ctx, d.path)
	l := d.list(len(entries))
	for _, e := range entries {
		if e.Page == nil {
			l.add(e.Name, fuse.S_IFDIR)
		} else {
			l.addIno(e.Name, fuse.S_IFREG, d.inoOf(e.Page))
		}
	}
	return l.end(err)
}

func (d *historyDir) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	if name == history.ImagesDir && d.top == &d.node {
		return d.fixed(ctx, name, fuse.S_IFDIR, func() child { return &imagesDir{dirNode{readOnly: true}} }, out)
	} else if strings.HasPrefix(name, ".") { // such as .git and .DS_Store, which tools look for everywhere
		return nil, syscall.ENOENT
	}
	e, err := d.tree.pages(ctx).Find(ctx, d.path+"/"+name)
	if err != nil {
		return nil, d.errno("lookup", name, err)
	}
	if e.Page == nil {
		dir, ok := existing[*historyDir](&d.node, name)
		if !ok {
			dir = &historyDir{dirNode{readOnly: true}, d.top, d.path + "/" + e.Name}
		}
		return d.attach(ctx, dir, entry{fuse.S_IFDIR, d.ino(e.Name, 0), store.RecheckAfter}, out)
	}
	f, ok := existing[*historyFile](&d.node, name)
	if !ok || f.page != e.Page || !f.reusable() {
		f = &historyFile{page: e.Page}
	}
	return d.attach(ctx, f, entry{mode: fuse.S_IFREG, ino: d.inoOf(e.Page)}, out)
}

// historyFile is a conversation as Markdown.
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
