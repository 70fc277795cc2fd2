package nodes

import (
	"context"
	"io/fs"
	"sync/atomic"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/blobstore"
)

// uploadFile is a new file in blobs/. Only its handle reaches it.
type uploadFile struct {
	node
	upload *blobstore.Upload
}

var (
	_ gofs.NodeSetattrer = (*uploadFile)(nil)
	_ gofs.FileWriter    = (*uploadHandle)(nil)
	_ gofs.FileFlusher   = (*uploadHandle)(nil)
	_ gofs.FileFsyncer   = (*uploadHandle)(nil)
	_ gofs.FileReleaser  = (*uploadHandle)(nil)
)

func (f *uploadFile) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	size, err := f.upload.Size()
	if err != nil {
		return syscall.ENOENT
	}
	f.describe(out, 0o600, size, time.Now())
	return 0
}

func (f *uploadFile) Setattr(ctx context.Context, fh gofs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	if size, ok := in.GetSize(); ok {
		if err := f.upload.Truncate(int64(size)); err != nil {
			return f.errno("truncate", "", err)
		}
	}
	return f.Getattr(ctx, fh, out)
}

type uploadHandle struct {
	node     *node
	blobs    *blobstore.Store
	upload   *blobstore.Upload
	rewrites *blobFile // nil for a new file
	stored   atomic.Pointer[storedUpload]
}

// storedUpload is what an upload published last.
type storedUpload struct {
	hash blobstore.Hash
	size int64
	at   time.Time
}

// hasJustStored reports whether the caller has written the blob a moment ago.
func (t *tree) hasJustStored(ctx context.Context, hash blobstore.Hash) bool {
	h, ok := t.copies.get(copyKey{thread: callerOf(ctx), name: hash.String()}).made.(*uploadHandle)
	return ok && time.Since(h.stored.Load().at) < copiedFor
}

// openStored opens what the upload has published, for a reader of n.
func (h *uploadHandle) openStored(n *node) (gofs.FileHandle, uint32, syscall.Errno) {
	s := h.stored.Load()
	if s == nil {
		return nil, 0, syscall.ENOENT
	}
	file, err := h.blobs.Open(s.hash)
	if err != nil {
		return nil, 0, n.errno("open", "", err)
	}
	return &blobHandle{n, file}, fuse.FOPEN_DIRECT_IO, 0
}

func (h *uploadHandle) describeCopied(n *node, out *fuse.AttrOut) error {
	s := h.stored.Load()
	if s == nil { // it is still being written
		size, _ := h.upload.Size()
		s = &storedUpload{size: size, at: time.Now()}
	}
	n.describe(out, 0o600, s.size, s.at)
	return nil
}

// A blob is shared, so it takes no one writer's mode or times.
func (*uploadHandle) Chmod(fs.FileMode) error      { return nil }
func (*uploadHandle) Chtimes(_, _ time.Time) error { return nil }

func (h *uploadHandle) Read(_ context.Context, dest []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	return h.node.read(h.upload, dest, off)
}

func (h *uploadHandle) Write(_ context.Context, data []byte, off int64) (uint32, syscall.Errno) {
	return h.node.wrote(h.upload.WriteAt(data, sentOffset(off)))
}

// Flush publishes, since it is the last request that close waits for.
func (h *uploadHandle) Flush(ctx context.Context) syscall.Errno {
	hash, err := h.upload.Publish()
	size, _ := h.upload.Size()
	if err == nil {
		h.stored.Store(&storedUpload{hash, size, time.Now()})
		h.node.tree.copies.set(copyKey{thread: callerOf(ctx), name: hash.String()}, copyState{made: h})
	}
	if size == 0 && toErrno(err) == syscall.EINVAL {
		return syscall.EINVAL // a shell's redirection closes once before the content comes: not worth a line
	}
	return h.node.errno("close", "", err)
}

func (h *uploadHandle) Fsync(context.Context, uint32) syscall.Errno {
	hash, err := h.upload.Publish()
	if err == nil {
		err = h.blobs.Sync([]blobstore.Hash{hash})
	}
	return h.node.errno("fsync", "", err)
}

func (h *uploadHandle) Release(context.Context) syscall.Errno {
	if h.rewrites != nil {
		h.rewrites.uploads.Add(-1)
	}
	return toErrno(h.upload.Close())
}
