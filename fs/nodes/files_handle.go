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

// filesHandle adds the requests that only files/ answers.
type filesHandle struct{ handle }

func (h *filesHandle) stored() *files.File { return h.file.(*files.File) }

var (
	_ gofs.NodeOpener    = (*filesNode)(nil)
	_ gofs.NodeFsyncer   = (*filesNode)(nil)
	_ gofs.FileLseeker   = (*filesHandle)(nil)
	_ gofs.FileAllocater = (*filesHandle)(nil)
)

func (n *filesNode) openToWrite(ctx context.Context) (transcript.Handle, error) {
	return n.stored.Open(ctx, os.O_WRONLY)
}

func (n *filesNode) Open(ctx context.Context, flags uint32) (gofs.FileHandle, uint32, syscall.Errno) {
	if err := n.beforeOpen(ctx, "", flags); err != nil {
		return nil, 0, n.errno("open", "", err)
	}
	return n.openWith(ctx, flags, func() (transcript.Handle, error) { return n.stored.Open(ctx, int(flags)) })
}

func (n *filesNode) openWith(ctx context.Context, flags uint32, open func() (transcript.Handle, error)) (gofs.FileHandle, uint32, syscall.Errno) {
	h := &filesHandle{handle{flags: flags, reopen: n.openToWrite}}
	fuseFlags, errno := n.openEngine(ctx, &h.handle, open, func(ctx context.Context) (fileInfo, error) {
		info, err := h.stored().Stat(ctx)
		return filesInfo(info), err
	})
	// Each write is stored when it returns, so FLUSH is needed only where it ends a
	// run of appends that are known by their offset.
	if !n.tree.cfg.Portable {
		fuseFlags |= fuse.FOPEN_NOFLUSH
	}
	return h, fuseFlags, errno
}

func (n *filesNode) Fsync(ctx context.Context, fh gofs.FileHandle, flags uint32) syscall.Errno {
	if h, ok := fh.(*filesHandle); ok {
		return h.Fsync(ctx, flags)
	}
	return n.errno("fsync", "", n.with(func(dir *files.Node) error { return dir.SyncDir(ctx) }))
}

// Read keeps the reference to a missing blob out of later opens, since the blob can
// come back without a change to the file.
func (h *filesHandle) Read(ctx context.Context, dest []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	result, errno := h.handle.Read(ctx, dest, off)
	if len(h.stored().MissingBlobs()) > 0 {
		h.node.discardPages()
	}
	return result, errno
}

func (h *filesHandle) Lseek(ctx context.Context, off uint64, whence uint32) (uint64, syscall.Errno) {
	found, err := h.stored().Lseek(ctx, int64(off), int(whence))
	return uint64(found), toErrno(err) // ENXIO is an answer
}

func (h *filesHandle) Allocate(ctx context.Context, off, size uint64, mode uint32) syscall.Errno {
	const keepSize = 1 // FALLOC_FL_KEEP_SIZE
	var err error
	switch mode {
	case 0:
		h.node.willGrowTo(int64(off + size))
		err = h.stored().Fallocate(ctx, int64(off+size))
	case keepSize:
	default:
		err = store.Errorf(syscall.EOPNOTSUPP, "mode %#x is not supported", mode)
	}
	return h.node.errno("fallocate", "", err)
}
