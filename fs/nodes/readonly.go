package nodes

import (
	"bytes"
	"context"
	"io"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/store"
)

// Everything that can only be read (pages, search results, JSON values, the trash,
// .status) is served by the node types in this file. To add such a view, write a
// dirSource or a fileSource, and return it in an item.

// item is what a name in a read-only directory stands for. Exactly one of dir,
// file and link is set.
type item struct {
	dir  dirSource
	file fileSource
	link *symlink
	// ino is the inode number. If it is 0, the number is derived from the name.
	ino uint64
	// cacheable lets the kernel cache the name, the attributes and the content.
	cacheable bool
}

// dirSource supplies a read-only directory.
type dirSource interface {
	modified(context.Context) (time.Time, error)
	list(context.Context, *listing) error
	find(ctx context.Context, name string) (item, error)
}

// fileSource supplies a read-only file.
type fileSource interface {
	stat(context.Context) (fileInfo, error)
	open(context.Context) (reader, error)
}

// reader is an open fileSource. Its stat describes the content that it reads.
type reader interface {
	stat(context.Context) (fileInfo, error)
	Pread(ctx context.Context, p []byte, off int64) (int, error)
	io.Closer
}

// fileInfo describes one state of a file. Equal values mean equal content.
type fileInfo struct {
	store.Stamp
	// version tells apart states that have the same stamp.
	version uint64
}

// attachItem answers a lookup of name with it.
func (n *node) attachItem(ctx context.Context, name string, it item, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	e := entry{ino: it.ino}
	if e.ino == 0 {
		e.ino = n.ino(name, 0)
	}
	switch {
	case it.link != nil:
		e.mode = fuse.S_IFLNK
		return n.attach(ctx, it.link, e, out)
	case it.dir != nil:
		d, ok := existing[*readOnlyDir](n, name)
		if !ok {
			d = &readOnlyDir{dirNode{readOnly: true}, it.dir, it.cacheable}
		}
		e.mode = fuse.S_IFDIR
		if it.cacheable {
			e.keep = store.RecheckAfter
		}
		return n.attach(ctx, d, e, out)
	}
	e.mode = fuse.S_IFREG
	return n.attach(ctx, &readOnlyFile{source: it.file}, e, out)
}

// readOnlyDir serves a dirSource. It keeps the first source that its name had.
type readOnlyDir struct {
	dirNode
	source    dirSource
	cacheable bool
}

func (d *readOnlyDir) Getattr(ctx context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	modified, err := d.source.modified(ctx)
	d.describeDir(out, modified)
	if d.cacheable {
		out.SetTimeout(store.RecheckAfter)
	}
	return d.errno("stat", "", err)
}

func (d *readOnlyDir) list(ctx context.Context, l *listing) error { return d.source.list(ctx, l) }

func (d *readOnlyDir) lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	it, err := d.source.find(ctx, name)
	if err != nil {
		return nil, d.errno("lookup", name, err)
	}
	return d.attachItem(ctx, name, it, out)
}

// unlistedDir is the part of a dirSource that lists nothing and has the store's time.
type unlistedDir struct{ tree *tree }

func (unlistedDir) list(context.Context, *listing) error { return nil }

func (d unlistedDir) modified(context.Context) (time.Time, error) {
	return d.tree.dirTime(d.tree.Store.Root(), ".")
}

// readOnlyFile serves a fileSource.
type readOnlyFile struct {
	liveFile
	source  fileSource
	handles set[*readOnlyHandle]
}

var (
	_ gofs.NodeOpener    = (*readOnlyFile)(nil)
	_ gofs.NodeSetattrer = (*readOnlyFile)(nil)
	_ gofs.FileReader    = (*readOnlyHandle)(nil)
	_ gofs.FileReleaser  = (*readOnlyHandle)(nil)
)

// Getattr describes what an open handle reads, if there is one. Later lookups get
// another node, so fstat and stat each give the size of their own content.
func (f *readOnlyFile) Getattr(ctx context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	stat := f.source.stat
	if open := f.handles.list(); len(open) > 0 {
		stat = open[0].reader.stat
	}
	info, err := stat(ctx)
	info.Mode &^= 0o222
	f.describeStamp(out, info.Stamp)
	return f.errno("stat", "", err)
}

func (f *readOnlyFile) Setattr(context.Context, gofs.FileHandle, *fuse.SetAttrIn, *fuse.AttrOut) syscall.Errno {
	return f.errno("setattr", "", errReadOnly)
}

func (f *readOnlyFile) Open(ctx context.Context, flags uint32) (gofs.FileHandle, uint32, syscall.Errno) {
	if isWriting(flags) || flags&syscall.O_TRUNC != 0 {
		return nil, 0, f.errno("open", "", errReadOnly)
	}
	r, err := f.source.open(ctx)
	if err != nil {
		return nil, 0, f.errno("open", "", err)
	}
	h := &readOnlyHandle{f, r}
	f.handles.add(h)
	fuseFlags := f.opened(flags)
	if _, sizeUnknown := f.source.(reservation); sizeUnknown {
		fuseFlags = fuse.FOPEN_DIRECT_IO
	}
	return h, fuseFlags, 0
}

type readOnlyHandle struct {
	file   *readOnlyFile
	reader reader
}

func (h *readOnlyHandle) Read(ctx context.Context, dest []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	count, err := h.reader.Pread(ctx, dest, off)
	return h.file.answerRead(dest[:count], err)
}

func (h *readOnlyHandle) Release(context.Context) syscall.Errno {
	h.file.handles.remove(h)
	return toErrno(h.reader.Close())
}

// generated is the fileSource of content that is made in memory. Each reader keeps
// the content that it opened.
type generated func(context.Context) (content []byte, modified time.Time, err error)

func (g generated) stat(ctx context.Context) (fileInfo, error) {
	content, modified, err := g(ctx)
	return generatedInfo(int64(len(content)), modified), err
}

func (g generated) open(ctx context.Context) (reader, error) {
	content, modified, err := g(ctx)
	return bytesReader{content, modified}, err
}

func generatedInfo(size int64, modified time.Time) fileInfo {
	return fileInfo{Stamp: store.Stamp{Size: size, Modified: modified.UnixNano(), Changed: modified.UnixNano(), Mode: 0o400}}
}

type bytesReader struct {
	content  []byte
	modified time.Time
}

func (r bytesReader) stat(context.Context) (fileInfo, error) {
	return generatedInfo(int64(len(r.content)), r.modified), nil
}

func (r bytesReader) Pread(_ context.Context, p []byte, off int64) (int, error) {
	return bytes.NewReader(r.content).ReadAt(p, off)
}

func (bytesReader) Close() error { return nil }

// symlink is a read-only symbolic link.
type symlink struct {
	node
	target   string
	modified time.Time
}

var _ gofs.NodeReadlinker = (*symlink)(nil)

func (l *symlink) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	l.describe(out, 0o777, int64(len(l.target)), l.modified)
	return 0
}

func (l *symlink) Readlink(context.Context) ([]byte, syscall.Errno) { return []byte(l.target), 0 }
