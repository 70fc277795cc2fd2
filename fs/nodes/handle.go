package nodes

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/files"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// commitTimeout bounds a FLUSH's wait for a lock. The one that a dying process
// sends cannot be interrupted. RELEASE stores what is left.
const commitTimeout = 5 * time.Second

// handle is an open file of any engine: a transcript, an artifact or a file in files/.
type handle struct {
	openFile
	file  transcript.Handle
	flags uint32
	// reopen opens the same file to write at offsets. It is needed only with O_APPEND.
	reopen func(context.Context) (transcript.Handle, error)

	mu sync.Mutex // guards mapped
	// mapped takes the pages of a shared mapping, which file would append.
	mapped transcript.Handle
}

var (
	_ gofs.FileReader   = (*handle)(nil)
	_ gofs.FileWriter   = (*handle)(nil)
	_ gofs.FileFlusher  = (*handle)(nil)
	_ gofs.FileFsyncer  = (*handle)(nil)
	_ gofs.FileReleaser = (*handle)(nil)
)

// openEngine is fileNode.open for an engine's file.
func (f *fileNode) openEngine(ctx context.Context, h *handle, open func() (transcript.Handle, error), stat statFunc) (uint32, syscall.Errno) {
	return f.open(ctx, &h.openFile, h.flags, func() (_ reader, err error) {
		h.file, err = open()
		return describedReader{h.file, stat}, err
	})
}

// growsByAppends reports whether a file is a transcript or a log, by its name.
func growsByAppends(name string) bool {
	return files.IsTranscriptName(name) || slices.Contains(strings.Split(name, "."), "log")
}

func (h *handle) Write(ctx context.Context, data []byte, off int64) (uint32, syscall.Errno) {
	file, err := h.writer(ctx)
	if err != nil {
		return h.node.wrote(0, err)
	}
	if isAppend(off) && h.node.policy != cacheAlways {
		off = transcript.End
	} else {
		off = sentOffset(off)
	}
	if h.cached {
		h.node.willGrowTo(off + int64(len(data)))
	}
	count, err := file.Pwrite(ctx, data, off)
	if count > 0 && !h.cached && !isWriteback(ctx) {
		h.node.wroteDirectly()
	}
	if err == nil && isSynchronous(h.flags) && !h.cached {
		if err = file.Fsync(ctx); errors.Is(err, syscall.EINTR) { // which would say that nothing was written
			err = store.Errorf(syscall.EIO, "it was written, and interrupted before it was synced")
		}
		if err != nil {
			count = 0
		}
	}
	return h.node.wrote(count, err)
}

// isSynchronous reports whether each write must be synced. With direct I/O the
// kernel leaves that to the daemon.
func isSynchronous(flags uint32) bool { return flags&(syscall.O_SYNC|syscall.O_DSYNC) != 0 }

func (h *handle) writer(ctx context.Context) (transcript.Handle, error) {
	if h.flags&syscall.O_APPEND == 0 || !isWriteback(ctx) {
		return h.file, nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.mapped == nil {
		mapped, err := h.reopen(ctx)
		if err != nil {
			return nil, err
		}
		h.mapped = mapped
	}
	return h.mapped, nil
}

// each calls do with the engine's handles that this one stands for.
func (h *handle) each(do func(transcript.Handle) error) (err error) {
	h.mu.Lock()
	mapped := h.mapped
	h.mu.Unlock()
	if mapped != nil {
		err = do(mapped)
	}
	return errors.Join(err, do(h.file))
}

func (h *handle) Flush(ctx context.Context) syscall.Errno {
	if !isWriting(h.flags) {
		return 0
	}
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	return h.node.errno("close", "", h.each(func(file transcript.Handle) error { return file.Commit(ctx) }))
}

func (h *handle) Fsync(ctx context.Context, _ uint32) syscall.Errno {
	return h.node.errno("fsync", "", h.each(func(file transcript.Handle) error { return file.Fsync(ctx) }))
}

func (h *handle) Release(ctx context.Context) syscall.Errno {
	if h.mapped != nil {
		_ = h.mapped.Close() // any error was logged at the last FLUSH
	}
	return h.openFile.Release(ctx)
}

// truncateBy answers a SETATTR of the size that names no handle.
func truncateBy(ctx context.Context, open func(context.Context) (transcript.Handle, error), size int64) error {
	file, err := open(ctx)
	if err != nil {
		return err
	}
	return errors.Join(file.Ftruncate(ctx, size), file.Commit(ctx), file.Close())
}

// read answers a READ from r.
func (n *node) read(r io.ReaderAt, dest []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	count, err := r.ReadAt(dest, off)
	return n.answerRead(dest[:count], err)
}

func (n *node) answerRead(data []byte, err error) (fuse.ReadResult, syscall.Errno) {
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, n.errno("read", "", err)
	}
	return fuse.ReadResultData(data), 0
}

// wrote answers a WRITE. After a short one the caller learns of the error from
// its next.
func (n *node) wrote(count int, err error) (uint32, syscall.Errno) {
	if count > 0 {
		return uint32(count), 0
	}
	return 0, n.errno("write", "", err)
}
