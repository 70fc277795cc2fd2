package nodes

import (
	"context"
	"os"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/files"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// openFlags bypasses the page cache, so that another mount's overwrite shows at
// once. Each write is stored when it returns, so FLUSH is needed only where it
// ends a run of appends that are known by their offset.
func (n *filesNode) openFlags() uint32 {
	if n.tree.cfg.Portable {
		return fuse.FOPEN_DIRECT_IO
	}
	return fuse.FOPEN_DIRECT_IO | fuse.FOPEN_NOFLUSH
}

// filesHandle adds the requests that only files/ answers.
type filesHandle struct {
	handle
	stored *files.File
}

var (
	_ gofs.NodeOpener    = (*filesNode)(nil)
	_ gofs.NodeFsyncer   = (*filesNode)(nil)
	_ gofs.FileLseeker   = (*filesHandle)(nil)
	_ gofs.FileAllocater = (*filesHandle)(nil)
)

func (n *filesNode) newHandle(f *files.File, flags uint32) *filesHandle {
	return &filesHandle{handle{node: &n.node, file: f, flags: flags, reopen: n.openToWrite}, f}
}

func (n *filesNode) openToWrite(ctx context.Context) (transcript.Handle, error) {
	f, err := n.stored.Open(ctx, os.O_WRONLY)
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (n *filesNode) Open(ctx context.Context, flags uint32) (gofs.FileHandle, uint32, syscall.Errno) {
	f, err := n.stored.Open(ctx, int(flags))
	if err != nil {
		return nil, 0, n.errno("open", "", retryable(err))
	}
	return n.newHandle(f, flags), n.openFlags(), 0
}

func (n *filesNode) Fsync(ctx context.Context, fh gofs.FileHandle, flags uint32) syscall.Errno {
	if h, ok := fh.(*filesHandle); ok {
		return h.Fsync(ctx, flags)
	}
	return n.errno("fsync", "", n.with(func(dir *files.Node) error { return dir.SyncDir(ctx) }))
}

// Read answers with the bytes before a damaged place. The next read fails there.
func (h *filesHandle) Read(ctx context.Context, dest []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	count, err := h.file.Pread(ctx, dest, off)
	if count > 0 {
		err = nil
	}
	return h.node.answerRead(dest[:count], err)
}

func (h *filesHandle) Lseek(ctx context.Context, off uint64, whence uint32) (uint64, syscall.Errno) {
	found, err := h.stored.Lseek(ctx, int64(off), int(whence))
	return uint64(found), toErrno(err) // ENXIO is an answer
}

func (h *filesHandle) Allocate(ctx context.Context, off, size uint64, mode uint32) syscall.Errno {
	const keepSize = 1 // FALLOC_FL_KEEP_SIZE
	var err error
	switch mode {
	case 0:
		err = h.stored.Fallocate(ctx, int64(off+size))
	case keepSize:
	default:
		err = store.Errorf(syscall.EOPNOTSUPP, "mode %#x is not supported", mode)
	}
	return h.node.errno("fallocate", "", err)
}
