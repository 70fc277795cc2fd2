package main

import (
	"context"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

// serveIdle mounts a filesystem that does no work, until it is unmounted. It
// shows what the kernel and go-fuse cost alone, with the direct I/O that a
// growing transcript needs. Its files have a size and no content.
func serveIdle(mountpoint string) error {
	second := time.Second
	server, err := fs.Mount(mountpoint, &idleDir{}, &fs.Options{
		MountOptions: fuse.MountOptions{MaxWrite: len(zeros), DisableXAttrs: true, DirectMount: true},
		EntryTimeout: &second,
	})
	if err != nil {
		return err
	}
	server.Wait()
	return nil
}

var zeros [1 << 20]byte

type idleDir struct{ fs.Inode }

type idleFile struct {
	fs.Inode
	size atomic.Int64
}

var (
	_ fs.NodeMkdirer   = (*idleDir)(nil)
	_ fs.NodeCreater   = (*idleDir)(nil)
	_ fs.NodeOpener    = (*idleFile)(nil)
	_ fs.NodeGetattrer = (*idleFile)(nil)
	_ fs.NodeSetattrer = (*idleFile)(nil)
	_ fs.NodeReader    = (*idleFile)(nil)
	_ fs.NodeWriter    = (*idleFile)(nil)
)

func (d *idleDir) Mkdir(ctx context.Context, _ string, _ uint32, _ *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return d.NewPersistentInode(ctx, &idleDir{}, fs.StableAttr{Mode: fuse.S_IFDIR}), 0
}

func (d *idleDir) Create(ctx context.Context, _ string, _, _ uint32, _ *fuse.EntryOut) (*fs.Inode, fs.FileHandle, uint32, syscall.Errno) {
	return d.NewPersistentInode(ctx, &idleFile{}, fs.StableAttr{}), nil, fuse.FOPEN_DIRECT_IO, 0
}

func (*idleFile) Open(context.Context, uint32) (fs.FileHandle, uint32, syscall.Errno) {
	return nil, fuse.FOPEN_DIRECT_IO, 0
}

func (f *idleFile) Getattr(_ context.Context, _ fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	out.Size = uint64(f.size.Load())
	return 0
}

func (f *idleFile) Setattr(ctx context.Context, h fs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	if size, ok := in.GetSize(); ok {
		f.size.Store(int64(size))
	}
	return f.Getattr(ctx, h, out)
}

func (f *idleFile) Read(_ context.Context, _ fs.FileHandle, dest []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	return fuse.ReadResultData(zeros[:max(0, min(int64(len(dest)), f.size.Load()-off))]), 0
}

// Write takes every write for an append, which is all that the benchmark does.
func (f *idleFile) Write(_ context.Context, _ fs.FileHandle, data []byte, _ int64) (uint32, syscall.Errno) {
	f.size.Add(int64(len(data)))
	return uint32(len(data)), 0
}
