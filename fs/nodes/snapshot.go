package nodes

import (
	"bytes"
	"context"
	"sync/atomic"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

// snapshot is a computed file at one moment.
type snapshot struct {
	size     int64
	modified time.Time
	content  func() ([]byte, error)
}

func snapshotOf(content []byte, modified time.Time) snapshot {
	return snapshot{int64(len(content)), modified, func() ([]byte, error) { return content, nil }}
}

// snapshotFile is a file whose readers each keep the content that they opened.
type snapshotFile struct {
	liveFile
	take func() (snapshot, error)
	// held is an open handle's snapshot. While there is one, lookups get another
	// node, so that fstat and stat each give the size of what they would read.
	held atomic.Pointer[snapshot]
}

var (
	_ gofs.NodeOpener    = (*snapshotFile)(nil)
	_ gofs.NodeSetattrer = (*snapshotFile)(nil)
	_ gofs.FileReader    = (*snapshotHandle)(nil)
	_ gofs.FileReleaser  = (*snapshotHandle)(nil)
)

func (n *node) attachSnapshot(ctx context.Context, name string, take func() (snapshot, error), out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	f, ok := existing[*snapshotFile](n, name)
	if !ok || !f.reusable() {
		f = &snapshotFile{take: take}
	}
	return n.attach(ctx, f, entry{mode: fuse.S_IFREG, ino: n.ino(name, 0)}, out)
}

func (f *snapshotFile) reusable() bool { return f.held.Load() == nil && f.liveFile.reusable() }

func (f *snapshotFile) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	s := f.held.Load()
	if s == nil {
		now, err := f.take()
		if err != nil {
			return f.errno("stat", "", err)
		}
		s = &now
	}
	f.describe(out, 0o400, s.size, s.modified)
	return 0
}

func (f *snapshotFile) Setattr(context.Context, gofs.FileHandle, *fuse.SetAttrIn, *fuse.AttrOut) syscall.Errno {
	return f.errno("setattr", "", errReadOnly)
}

func (f *snapshotFile) Open(_ context.Context, flags uint32) (gofs.FileHandle, uint32, syscall.Errno) {
	if isWriting(flags) {
		return nil, 0, f.errno("open", "", errReadOnly)
	}
	s, err := f.take()
	var content []byte
	if err == nil {
		content, err = s.content()
	}
	if err != nil {
		return nil, 0, f.errno("open", "", err)
	}
	f.held.Store(&s)
	return &snapshotHandle{f, &s, bytes.NewReader(content)}, f.opened(flags), 0
}

type snapshotHandle struct {
	file     *snapshotFile
	snapshot *snapshot
	content  *bytes.Reader
}

func (h *snapshotHandle) Read(_ context.Context, dest []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	return h.file.read(h.content, dest, off)
}

func (h *snapshotHandle) Release(context.Context) syscall.Errno {
	h.file.held.CompareAndSwap(h.snapshot, nil)
	return 0
}
