package nodes

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/artifacts"
	"agentfs/core/sessions"
	"agentfs/core/sink"
	"agentfs/core/store"
)

const summarySuffix = ".json"

// spillDir is a session's spill/. It lists nothing.
type spillDir struct {
	dirNode
	session *sessions.Session
}

var (
	_ gofs.NodeOpener   = (*spillFile)(nil)
	_ gofs.FileWriter   = (*spillHandle)(nil)
	_ gofs.FileFsyncer  = (*spillHandle)(nil)
	_ gofs.FileReleaser = (*spillHandle)(nil)
)

func (d *spillDir) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	d.describeDir(out, d.session.Created())
	out.SetTimeout(store.RecheckAfter)
	return 0
}

func (d *spillDir) folder() artifacts.Folder { return artifacts.Of(d.tree.Store, d.session) }

// runName is a name among all sessions' runs. Two sessions may have one id.
func (d *spillDir) runName(name string) string {
	return fmt.Sprintf("%p/%s/%s", d.session, d.session.ID(), name)
}

// latest shows the latest run under a name.
func (d *spillDir) latest(name string, show func(sink.Summary) []byte) generated {
	return func(context.Context) ([]byte, time.Time, error) {
		r := d.tree.spills.Latest(d.runName(name))
		if r == nil {
			return nil, time.Time{}, syscall.ENOENT
		}
		return show(r.Summary()), r.Modified(), nil
	}
}

func (d *spillDir) newFile(name string) *spillFile {
	f := &spillFile{dir: d, name: name}
	f.policy = d.tree.policyOutsideFiles(false)
	f.source = d.latest(name, sink.Summary.Text)
	return f
}

func (d *spillDir) lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	if run, ok := strings.CutSuffix(name, summarySuffix); ok {
		return d.attachItem(ctx, name, item{file: d.latest(run, sink.Summary.JSON)}, out)
	}
	f, ok := existing[*spillFile](&d.node, name)
	if !ok || !f.reusable() || f.findHandle((*openFile).isReader) != nil {
		f = d.newFile(name)
	}
	return d.attach(ctx, f, entry{mode: fuse.S_IFREG, ino: d.ino(name, 0)}, out)
}

func (d *spillDir) create(ctx context.Context, name string, flags uint32, out *fuse.EntryOut) (*gofs.Inode, gofs.FileHandle, uint32, syscall.Errno) {
	if strings.HasSuffix(name, summarySuffix) {
		return nil, nil, 0, d.errno("create", name, store.Errorf(syscall.EINVAL, "a name that ends in .json is a run's summary"))
	}
	f := d.newFile(name)
	h := &spillHandle{file: f, flags: flags | syscall.O_WRONLY}
	h.join(flags&syscall.O_APPEND != 0)
	inode, errno := d.attach(ctx, f, entry{mode: fuse.S_IFREG, ino: d.ino(name, 0)}, out)
	if errno != 0 {
		d.tree.spills.Leave(h.run)
		return nil, nil, 0, errno
	}
	return inode, h, f.openWriter(h), 0
}

// unlink forgets a result. Its artifact stays.
func (d *spillDir) unlink(_ context.Context, name string) error {
	if strings.HasSuffix(name, summarySuffix) {
		return errReadOnly
	}
	d.tree.spills.Forget(d.runName(name))
	return nil
}

// spillFile is spill/<tool>: writing it is a run, and reading gives the latest.
type spillFile struct {
	readOnlyFile
	dir  *spillDir
	name string
	// undecided are the writers that have no run yet. macFUSE passes on neither
	// O_APPEND nor O_TRUNC, so > shows only by the truncation that follows the open,
	// and >> by a first write at the end.
	undecided set[*spillHandle]
}

func (f *spillFile) Getattr(ctx context.Context, fh gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	errno := f.readOnlyFile.Getattr(ctx, fh, out)
	if h, ok := fh.(*spillHandle); ok && errno == syscall.ENOENT { // unlinked while it runs
		f.describe(out, 0, 0, h.join(false).Modified())
		errno = 0
	}
	out.Mode = 0o600
	return errno
}

// Setattr truncates nothing: each run has an output of its own anyway.
func (f *spillFile) Setattr(ctx context.Context, fh gofs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	if _, truncates := in.GetSize(); truncates {
		for _, h := range f.undecided.list() {
			h.join(false)
		}
	}
	return f.Getattr(ctx, fh, out)
}

func (f *spillFile) Open(ctx context.Context, flags uint32) (gofs.FileHandle, uint32, syscall.Errno) {
	if !isWriting(flags) {
		return f.readOnlyFile.Open(ctx, flags)
	}
	h := &spillHandle{file: f, flags: flags}
	if appends := flags&syscall.O_APPEND != 0; appends || !f.tree.cfg.Portable {
		h.join(appends)
	} else {
		f.undecided.add(h)
	}
	return h, f.openWriter(h), 0
}

func (f *spillFile) openWriter(h *spillHandle) uint32 {
	f.expectWriter()
	f.register(&h.openFile, bytesReader{}, true, false)
	return fuse.FOPEN_DIRECT_IO
}

type spillHandle struct {
	openFile
	file  *spillFile
	flags uint32

	joined sync.Once
	run    *sink.Run
}

// join returns the handle's run. The first call starts one or, with resume, goes
// on with the latest.
func (h *spillHandle) join(resume bool) *sink.Run {
	h.joined.Do(func() {
		f := h.file
		tool, _, _ := strings.Cut(f.name, "@")
		h.run = f.dir.tree.spills.Join(f.dir.runName(f.name), resume, f.dir.folder().Spill(tool))
		f.undecided.remove(h)
	})
	return h.run
}

func (h *spillHandle) Read(_ context.Context, dest []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	return h.file.read(bytes.NewReader(h.join(false).Summary().Text()), dest, off)
}

func (h *spillHandle) Write(ctx context.Context, data []byte, off int64) (uint32, syscall.Errno) {
	count, errno := h.file.wrote(h.join(sentOffset(off) > 0).Write(data))
	if errno == 0 && isSynchronous(h.flags) {
		errno = h.Fsync(ctx, 0)
	}
	return count, errno
}

func (h *spillHandle) Fsync(context.Context, uint32) syscall.Errno {
	err := h.join(true).Sync()
	if err == nil {
		err = h.file.dir.folder().Sync()
	}
	return h.file.errno("fsync", "", err)
}

func (h *spillHandle) Release(ctx context.Context) syscall.Errno {
	h.file.undecided.remove(h)
	h.joined.Do(func() {}) // waits for a join that is under way, and prevents a later one
	if h.run != nil {
		h.file.tree.spills.Leave(h.run)
	}
	return h.openFile.Release(ctx)
}
