package nodes

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync/atomic"
	"syscall"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/sessions"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// transcriptFile is session.jsonl, stored.jsonl, or a subagent's transcript.
type transcriptFile struct {
	liveFile
	transcript *sessions.Transcript
	asStored   bool
	// renamed is set once the kernel has this node under the name of a copy. ESTALE
	// makes it look that name up again.
	renamed atomic.Bool
}

var (
	_ gofs.NodeOpener    = (*transcriptFile)(nil)
	_ gofs.NodeSetattrer = (*transcriptFile)(nil)
)

// callersHandles returns the handles that the caller wrote through last. fstat
// and futimens name no handle, so this is how they find their own.
func (f *transcriptFile) callersHandles(ctx context.Context) []*transcriptHandle {
	if f.writers.Load() == 0 {
		return nil
	}
	return slices.DeleteFunc(f.tree.writers.list(), func(h *transcriptHandle) bool {
		return h.of.transcript != f.transcript || h.lastWriter.Load() != callerOf(ctx)
	})
}

func (f *transcriptFile) Getattr(ctx context.Context, fh gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	t := f.transcript
	if h, ok := fh.(*transcriptHandle); ok {
		t = h.session.Transcript()
	} else if f.renamed.Load() {
		return syscall.ESTALE
	}
	describe := t.Describe
	if f.asStored {
		describe = func(context.Context) (store.Stamp, error) { return t.StatStored() }
	}
	stamp, err := describe(ctx)
	for _, h := range f.callersHandles(ctx) {
		if size, editing := h.session.EditSize(); editing {
			stamp.Size = size
		}
	}
	f.describeStamp(out, stamp)
	f.protect(out)
	return f.errno("stat", "", err)
}

func (f *transcriptFile) Setattr(ctx context.Context, fh gofs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	var err error
	h, _ := fh.(*transcriptHandle)
	switch size, resize := in.GetSize(); {
	case f.renamed.Load() && fh == nil:
		return syscall.ESTALE
	case f.readOnly:
		err = errReadOnly
	case resize && h != nil && isWriting(h.flags):
		h.lastWriter.Store(callerOf(ctx))
		err = h.file.Ftruncate(ctx, int64(size))
	case resize:
		err = truncateBy(ctx, f.openToWrite, int64(size))
	default:
		// What is stored at close would undo the times that `cp -p` sets before it.
		for _, h := range f.callersHandles(ctx) {
			err = errors.Join(err, h.file.Commit(ctx))
		}
		err = errors.Join(err, applyAttrs(f.transcript, in))
	}
	if err != nil {
		return f.errno("setattr", "", err)
	}
	return f.Getattr(ctx, fh, out)
}

func (f *transcriptFile) openToWrite(ctx context.Context) (transcript.Handle, error) {
	return f.transcript.OpenHandle(ctx, os.O_WRONLY)
}

func (f *transcriptFile) Open(ctx context.Context, flags uint32) (gofs.FileHandle, uint32, syscall.Errno) {
	if f.renamed.Load() {
		return nil, 0, syscall.ESTALE
	}
	if f.readOnly && isWriting(flags) {
		return nil, 0, f.errno("open", "", errReadOnly)
	}
	file, err := f.transcript.OpenHandle(ctx, int(flags))
	if err != nil {
		return nil, 0, f.errno("open", "", err)
	}
	h := &transcriptHandle{handle: handle{node: &f.node, file: file, flags: flags, reopen: f.openToWrite}, of: f, session: file.(*sessions.Handle)}
	if isWriting(flags) {
		f.tree.writers.add(h)
	}
	return h, f.opened(flags), 0
}

// attachTranscript answers a lookup with f, or with the node that is f already.
func (n *node) attachTranscript(ctx context.Context, name string, f *transcriptFile, e entry, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	if old, ok := existing[*transcriptFile](n, name); ok && old.reusable() && !old.renamed.Load() && old.transcript == f.transcript && old.StableAttr().Ino == e.ino {
		f = old
	}
	return n.attach(ctx, f, e, out)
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

// transcriptHandle adds .status's counters, and what its node must know of it.
type transcriptHandle struct {
	handle
	of         *transcriptFile
	session    *sessions.Handle
	lastWriter atomic.Uint32 // a thread
}

func (h *transcriptHandle) Read(ctx context.Context, dest []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	if h.of.asStored {
		return h.node.read(transcript.ReaderAt(ctx, h.file.PreadText), dest, off)
	}
	result, errno := h.handle.Read(ctx, dest, off)
	if errno == 0 {
		h.node.tree.bytesRead.Add(int64(result.Size()))
	}
	return result, errno
}

func (h *transcriptHandle) Write(ctx context.Context, data []byte, off int64) (uint32, syscall.Errno) {
	if !isWriteback(ctx) {
		h.lastWriter.Store(callerOf(ctx))
	}
	n, errno := h.handle.Write(ctx, data, off)
	h.node.tree.bytesWritten.Add(int64(n))
	return n, errno
}

func (h *transcriptHandle) Release(ctx context.Context) syscall.Errno {
	h.node.tree.writers.remove(h)
	h.of.released(h.flags)
	return h.handle.Release(ctx)
}
