package nodes

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/sessions"
)

// transcriptFile is session.jsonl, or a subagent's transcript.
type transcriptFile struct {
	liveFile
	transcript *sessions.Transcript
	readOnly   bool
	// renamed is set once the kernel has this node under a backup's name. ESTALE
	// makes it look that name up again.
	renamed atomic.Bool
}

var (
	_ gofs.NodeOpener    = (*transcriptFile)(nil)
	_ gofs.NodeSetattrer = (*transcriptFile)(nil)
	_ gofs.FileReader    = (*transcriptHandle)(nil)
	_ gofs.FileWriter    = (*transcriptHandle)(nil)
	_ gofs.FileFlusher   = (*transcriptHandle)(nil)
	_ gofs.FileFsyncer   = (*transcriptHandle)(nil)
	_ gofs.FileReleaser  = (*transcriptHandle)(nil)
)

// callersHandles returns the handles that the caller wrote through last. fstat
// and futimens name no handle, so this is how they find their own.
func (f *transcriptFile) callersHandles(ctx context.Context) []*transcriptHandle {
	if f.writers.Load() == 0 {
		return nil
	}
	caller := callerOf(ctx)
	return f.tree.transcripts.handles(f.transcript, func(h *transcriptHandle) bool { return h.writer.Load() == caller && isWriting(h.flags) })
}

func (f *transcriptFile) Getattr(ctx context.Context, fh gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	if f.renamed.Load() && fh == nil {
		return syscall.ESTALE
	}
	t := f.transcript
	if h, ok := fh.(*transcriptHandle); ok {
		t = h.source()
	}
	stamp, err := t.Stat()
	if err != nil {
		return f.errno("stat", "", err)
	}
	for _, h := range f.callersHandles(ctx) {
		if size, editing := h.handle.EditSize(); editing {
			stamp.Size = size
		}
	}
	if f.readOnly {
		stamp.Mode &^= 0o222
	}
	f.describeStamp(out, stamp)
	return 0
}

func (f *transcriptFile) Setattr(ctx context.Context, fh gofs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	if f.renamed.Load() && fh == nil {
		return syscall.ESTALE
	}
	if f.readOnly {
		return f.errno("setattr", "", errReadOnly)
	}
	var err error
	if size, ok := in.GetSize(); ok {
		err = f.truncate(ctx, fh, int64(size))
	} else {
		// What is stored at close would undo the times that `cp -p` sets before it.
		for _, h := range f.callersHandles(ctx) {
			err = errors.Join(err, h.handle.Flush())
		}
		err = errors.Join(err, applyAttrs(f.transcript, in))
	}
	if err != nil {
		return f.errno("setattr", "", err)
	}
	return f.Getattr(ctx, fh, out)
}

func (f *transcriptFile) truncate(ctx context.Context, fh gofs.FileHandle, size int64) error {
	if h, ok := fh.(*transcriptHandle); ok && isWriting(h.flags) {
		h.writer.Store(callerOf(ctx))
		return h.handle.Truncate(size)
	}
	h, err := f.transcript.Open(os.O_WRONLY)
	if err != nil {
		return err
	}
	return errors.Join(h.Truncate(size), h.Close())
}

func (f *transcriptFile) Open(_ context.Context, flags uint32) (gofs.FileHandle, uint32, syscall.Errno) {
	if f.renamed.Load() {
		return nil, 0, syscall.ESTALE
	}
	if f.readOnly && isWriting(flags) {
		return nil, 0, f.errno("open", "", errReadOnly)
	}
	handle, err := f.transcript.Open(int(flags))
	if err != nil {
		return nil, 0, f.errno("open", "", err)
	}
	h := &transcriptHandle{file: f, transcript: f.transcript, handle: handle, flags: flags}
	f.tree.transcripts.add(h)
	return h, f.opened(flags), 0
}

// openNew answers a CREATE with a transcript. The entry is not kept, because the
// name may stand for another.
func (n *node) openNew(ctx context.Context, f *transcriptFile, ino uint64, flags uint32, out *fuse.EntryOut) (*gofs.Inode, gofs.FileHandle, uint32, syscall.Errno) {
	inode, errno := n.attach(ctx, f, entry{mode: fuse.S_IFREG, ino: ino}, out)
	if errno != 0 {
		return nil, nil, 0, errno
	}
	h, fuseFlags, errno := f.Open(ctx, flags)
	return inode, h, fuseFlags, errno
}

type transcriptHandle struct {
	file       *transcriptFile
	transcript *sessions.Transcript
	flags      uint32
	writer     atomic.Uint32 // the thread that wrote last
	// mapped takes the pages of a shared mapping if handle would append them.
	mapped atomic.Pointer[sessions.Handle]

	mu       sync.RWMutex // guards the rest, which change only for a reader
	handle   *sessions.Handle
	detached *sessions.Transcript
}

// source returns the transcript that the handle reads.
func (h *transcriptHandle) source() *sessions.Transcript {
	h.mu.RLock()
	defer h.mu.RUnlock()
	if h.detached != nil {
		return h.detached
	}
	return h.transcript
}

// detach keeps a reader with today's content.
func (h *transcriptHandle) detach() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.detached != nil || h.handle == nil {
		return nil
	}
	detached, handle, err := h.transcript.Detach()
	if err != nil {
		return err
	}
	old := h.handle
	h.detached, h.handle = detached, handle
	return old.Close()
}

func (h *transcriptHandle) Read(_ context.Context, dest []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	result, errno := h.file.read(h.handle, dest, off)
	if errno == 0 {
		h.file.tree.bytesRead.Add(int64(result.Size()))
	}
	return result, errno
}

func (h *transcriptHandle) Write(ctx context.Context, data []byte, off int64) (uint32, syscall.Errno) {
	if isWriteback(ctx) && h.flags&syscall.O_APPEND != 0 {
		return h.file.wrote(h.writeMapped(data, off))
	}
	h.writer.Store(callerOf(ctx))
	n, err := h.handle.WriteAt(data, off)
	h.file.tree.bytesWritten.Add(int64(n))
	return h.file.wrote(n, err)
}

func (h *transcriptHandle) writeMapped(data []byte, off int64) (int, error) {
	if h.mapped.Load() == nil {
		handle, err := h.transcript.Open(os.O_WRONLY)
		if err != nil {
			return 0, err
		}
		if !h.mapped.CompareAndSwap(nil, handle) {
			_ = handle.Close()
		}
	}
	return h.mapped.Load().WriteAt(data, off)
}

// each calls do with the session handles that this one stands for.
func (h *transcriptHandle) each(do func(*sessions.Handle) error) error {
	if mapped := h.mapped.Load(); mapped != nil {
		return errors.Join(do(mapped), do(h.handle))
	}
	return do(h.handle)
}

func (h *transcriptHandle) Flush(context.Context) syscall.Errno {
	if !isWriting(h.flags) {
		return 0
	}
	return h.file.errno("close", "", h.each((*sessions.Handle).Flush))
}

func (h *transcriptHandle) Fsync(context.Context, uint32) syscall.Errno {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.file.errno("fsync", "", h.each((*sessions.Handle).Sync))
}

func (h *transcriptHandle) Release(context.Context) syscall.Errno {
	h.file.tree.transcripts.remove(h)
	h.file.released(h.flags)
	h.mu.Lock()
	defer h.mu.Unlock()
	err := h.each((*sessions.Handle).Close) // its cause was logged at the last FLUSH
	if !isWriting(h.flags) {
		h.handle = nil
	}
	return toErrno(err)
}
