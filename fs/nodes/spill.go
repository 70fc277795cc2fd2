package nodes

import (
	"bytes"
	"context"
	"os"
	"path"
	"strings"
	"syscall"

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
	_ gofs.NodeLookuper  = (*spillDir)(nil)
	_ gofs.NodeReaddirer = (*spillDir)(nil)
	_ gofs.NodeOpener    = (*spillFile)(nil)
	_ gofs.FileWriter    = (*spillHandle)(nil)
	_ gofs.FileFsyncer   = (*spillHandle)(nil)
	_ gofs.FileReleaser  = (*spillHandle)(nil)
)

func (d *spillDir) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	d.describeDir(out, d.session.Created())
	out.SetTimeout(briefly)
	return 0
}

func (d *spillDir) Readdir(context.Context) (gofs.DirStream, syscall.Errno) {
	return d.list(0).end(nil)
}

// latest returns a function that shows the latest run under a name.
func (d *spillDir) latest(name string, show func(sink.Summary) []byte) func() (snapshot, error) {
	return func() (snapshot, error) {
		r := d.tree.spills.latest(spillKey{d.session, name})
		if r == nil {
			return snapshot{}, syscall.ENOENT
		}
		return snapshotOf(show(r.Summary()), r.modified()), nil
	}
}

func (d *spillDir) newFile(name string) *spillFile {
	f := &spillFile{key: spillKey{d.session, name}}
	f.take = d.latest(name, sink.Summary.Text)
	return f
}

func (d *spillDir) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	if run, ok := strings.CutSuffix(name, summarySuffix); ok {
		return d.attachSnapshot(ctx, name, d.latest(run, sink.Summary.JSON), out)
	}
	f, ok := existing[*spillFile](&d.node, name)
	if !ok || !f.reusable() {
		f = d.newFile(name)
	}
	return d.attach(ctx, f, entry{mode: fuse.S_IFREG, ino: d.ino(name, 0)}, out)
}

func (d *spillDir) Create(ctx context.Context, name string, flags, _ uint32, out *fuse.EntryOut) (*gofs.Inode, gofs.FileHandle, uint32, syscall.Errno) {
	if isFinders(name) {
		return nil, nil, 0, d.errno("create", name, errFinder)
	}
	if strings.HasSuffix(name, summarySuffix) {
		return nil, nil, 0, d.errno("create", name, store.Errorf(syscall.EINVAL, "a name that ends in .json is a run's summary"))
	}
	f := d.newFile(name)
	h := f.start(d.tree, flags)
	inode, errno := d.attach(ctx, f, entry{mode: fuse.S_IFREG, ino: d.ino(name, 0)}, out)
	if errno != 0 {
		d.tree.spills.leave(h.run)
		return nil, nil, 0, errno
	}
	return inode, h, f.opened(h.flags), 0
}

// Unlink forgets a result. Its artifact stays.
func (d *spillDir) Unlink(_ context.Context, name string) syscall.Errno {
	if strings.HasSuffix(name, summarySuffix) {
		return d.errno("unlink", name, errReadOnly)
	}
	d.tree.spills.forget(spillKey{d.session, name})
	return 0
}

// spillFile is spill/<tool>: writing it is a run, and reading gives the latest.
type spillFile struct {
	snapshotFile
	key spillKey
}

func (f *spillFile) Getattr(ctx context.Context, fh gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	errno := f.snapshotFile.Getattr(ctx, fh, out)
	if h, ok := fh.(*spillHandle); ok && errno == syscall.ENOENT { // unlinked while it runs
		f.describe(out, 0, 0, h.run.modified())
		errno = 0
	}
	out.Mode = 0o600
	return errno
}

// Setattr ignores truncation: each run has an output of its own anyway.
func (f *spillFile) Setattr(ctx context.Context, fh gofs.FileHandle, _ *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	return f.Getattr(ctx, fh, out)
}

func (f *spillFile) Open(ctx context.Context, flags uint32) (gofs.FileHandle, uint32, syscall.Errno) {
	if !isWriting(flags) {
		return f.snapshotFile.Open(ctx, flags)
	}
	return f.start(f.tree, flags), f.opened(flags), 0
}

func (f *spillFile) start(t *tree, flags uint32) *spillHandle {
	tool, _, _ := strings.Cut(f.key.name, "@")
	open := artifactOpener(t, f.key.session, tool)
	return &spillHandle{f, t.spills.join(f.key, flags&syscall.O_APPEND != 0, open), flags | syscall.O_WRONLY}
}

func artifactOpener(t *tree, s *sessions.Session, tool string) sink.Opener {
	const flag = os.O_WRONLY | os.O_APPEND
	folder := artifacts.Of(t.store, s)
	var made artifacts.Allocation // guarded by the sink's lock
	return func(id string) (string, sink.Artifact, error) {
		var err error
		if id == "" {
			made, err = folder.Allocate(artifacts.ForTool(tool), flag)
		} else if dir, name, locateErr := folder.Locate(false); locateErr != nil {
			err = locateErr
		} else {
			made.File, err = dir.OpenFile(path.Join(name, made.Name), flag)
		}
		if err != nil {
			t.log.Warn("a tool's full output is not saved", "session", s.ID(), "tool", tool, "cause", err)
			return "", nil, err
		}
		return made.Number, made.File, nil
	}
}

type spillHandle struct {
	file  *spillFile
	run   *spillRun
	flags uint32
}

func (h *spillHandle) Read(_ context.Context, dest []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	return h.file.read(bytes.NewReader(h.run.Summary().Text()), dest, off)
}

func (h *spillHandle) Write(_ context.Context, data []byte, _ int64) (uint32, syscall.Errno) {
	h.run.touch()
	return h.file.wrote(h.run.Write(data))
}

func (h *spillHandle) Fsync(context.Context, uint32) syscall.Errno {
	err := h.run.Sync()
	if err == nil {
		err = h.file.view(artifacts.Of(h.file.tree.store, h.file.key.session)).sync()
	}
	return h.file.errno("fsync", "", err)
}

func (h *spillHandle) Release(context.Context) syscall.Errno {
	h.file.released(h.flags)
	h.file.tree.spills.leave(h.run)
	return 0
}
