package nodes

import (
	"bytes"
	"context"
	"io"
	"sync/atomic"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/store"
	"agentfs/core/trash"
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

type statFunc func(context.Context) (fileInfo, error)

// describedReader makes a reader of an open file that has no stat of its own.
type describedReader struct {
	trash.Reader
	describe statFunc
}

func (r describedReader) stat(ctx context.Context) (fileInfo, error) { return r.describe(ctx) }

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
	f, ok := existing[*readOnlyFile](n, name)
	if !ok || !f.mayKeep() || f.StableAttr().Ino != e.ino || !f.shows(ctx, it.file) {
		f = &readOnlyFile{source: it.file}
		f.policy = n.tree.policyOutsideFiles(it.cacheable)
		if _, sizeUnknown := it.file.(reservation); sizeUnknown {
			f.policy = cacheNever
		}
	}
	inode, errno := n.attach(ctx, f, e, out)
	out.SetEntryTimeout(out.AttrTimeout())
	return inode, errno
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

// lookupListed also gives a page that the kernel has not seen, if its size is known.
func (d *readOnlyDir) lookupListed(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	if pages, ok := d.source.(historyDir); ok && d.GetChild(name) == nil && pages.isRendered(ctx, name) {
		return d.Lookup(ctx, name, out)
	}
	return d.dirNode.lookupListed(ctx, name, out)
}

// unlistedDir is the part of a dirSource that lists nothing and has the store's time.
type unlistedDir struct{ tree *tree }

func (unlistedDir) list(context.Context, *listing) error { return nil }

func (d unlistedDir) modified(context.Context) (time.Time, error) {
	return d.tree.dirTime(d.tree.Store.Root(), ".")
}

// readOnlyFile serves a fileSource. Once its content has changed, lookups get another
// node, so fstat and stat each give the size of what they would read.
type readOnlyFile struct {
	fileNode
	source fileSource
	first  atomic.Pointer[fileInfo]
}

var (
	_ gofs.NodeOpener    = (*readOnlyFile)(nil)
	_ gofs.NodeSetattrer = (*readOnlyFile)(nil)
)

// shows reports whether source has the content that the node was made for.
func (f *readOnlyFile) shows(ctx context.Context, source fileSource) bool {
	info, err := source.stat(ctx)
	return err == nil && info == *f.first.Load()
}

// Getattr describes what an open handle reads, if there is one.
func (f *readOnlyFile) Getattr(ctx context.Context, fh gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	h, ok := fh.(*openFile)
	if !ok { // go-fuse passes none to Statx
		if h = f.borrowHandle((*openFile).isReader); h != nil {
			defer h.borrowers.Done()
		}
	}
	stat := f.source.stat
	if h != nil {
		stat = h.reader.stat
	}
	info, err := stat(ctx)
	if err != nil {
		return f.errno("stat", "", err)
	}
	f.first.CompareAndSwap(nil, &info)
	f.describeStamp(out, info.Stamp)
	out.Mode &^= 0o222
	out.SetTimeout(f.report(ctx, info))
	return 0
}

func (f *readOnlyFile) Setattr(context.Context, gofs.FileHandle, *fuse.SetAttrIn, *fuse.AttrOut) syscall.Errno {
	return f.errno("setattr", "", errReadOnly)
}

func (f *readOnlyFile) Open(ctx context.Context, flags uint32) (gofs.FileHandle, uint32, syscall.Errno) {
	if isWriting(flags) || flags&syscall.O_TRUNC != 0 {
		return nil, 0, f.errno("open", "", errReadOnly)
	}
	h := new(openFile)
	fuseFlags, errno := f.open(ctx, h, flags, func() (reader, error) { return f.source.open(ctx) })
	return h, fuseFlags, errno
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
