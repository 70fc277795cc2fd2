package nodes

import (
	"context"
	"os"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/sessions"
)

// storedFile is stored.jsonl: the session as it is on the disk.
type storedFile struct {
	liveFile
	transcript *sessions.Transcript
}

var (
	_ gofs.NodeOpener    = (*storedFile)(nil)
	_ gofs.NodeSetattrer = (*storedFile)(nil)
)

func (f *storedFile) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	stamp, err := f.transcript.StatStored()
	stamp.Mode &^= 0o222
	f.describeStamp(out, stamp)
	return f.errno("stat", "", err)
}

func (f *storedFile) Setattr(context.Context, gofs.FileHandle, *fuse.SetAttrIn, *fuse.AttrOut) syscall.Errno {
	return f.errno("setattr", "", errReadOnly)
}

func (f *storedFile) Open(_ context.Context, flags uint32) (gofs.FileHandle, uint32, syscall.Errno) {
	if isWriting(flags) {
		return nil, 0, f.errno("open", "", errReadOnly)
	}
	handle, err := f.transcript.Open(os.O_RDONLY)
	if err != nil {
		return nil, 0, f.errno("open", "", err)
	}
	return &storedHandle{&f.node, handle}, f.opened(flags), 0
}

type storedHandle struct {
	node   *node
	handle *sessions.Handle
}

func (h *storedHandle) Read(_ context.Context, dest []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	return h.node.read(h.handle.Stored(), dest, off)
}

func (h *storedHandle) Release(context.Context) syscall.Errno { return toErrno(h.handle.Close()) }
