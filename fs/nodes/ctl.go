package nodes

import (
	"context"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/sessions"
)

// ctlFile takes one command in each write, and reads as empty.
type ctlFile struct {
	node
	session *sessions.Session
}

var (
	_ gofs.NodeOpener    = (*ctlFile)(nil)
	_ gofs.NodeReader    = (*ctlFile)(nil)
	_ gofs.NodeWriter    = (*ctlFile)(nil)
	_ gofs.NodeSetattrer = (*ctlFile)(nil)
	_ gofs.NodeFsyncer   = (*ctlFile)(nil)
)

func (f *ctlFile) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	f.describe(out, 0o600, 0, f.session.Created())
	return 0
}

func (f *ctlFile) Setattr(ctx context.Context, fh gofs.FileHandle, _ *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	return f.Getattr(ctx, fh, out)
}

func (*ctlFile) Open(context.Context, uint32) (gofs.FileHandle, uint32, syscall.Errno) {
	return nil, fuse.FOPEN_DIRECT_IO, 0
}

func (*ctlFile) Read(context.Context, gofs.FileHandle, []byte, int64) (fuse.ReadResult, syscall.Errno) {
	return fuse.ReadResultData(nil), 0
}

func (*ctlFile) Fsync(context.Context, gofs.FileHandle, uint32) syscall.Errno { return 0 }

func (f *ctlFile) Write(ctx context.Context, _ gofs.FileHandle, data []byte, _ int64) (uint32, syscall.Errno) {
	if err := f.session.Run(ctx, string(data)); err != nil {
		return 0, f.errno("command", "", err)
	}
	return uint32(len(data)), 0
}
