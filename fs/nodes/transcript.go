package nodes

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/sessions"
	"agentfs/core/transcript"
)

// transcriptFile is session.jsonl, stored.jsonl, or a subagent's transcript.
type transcriptFile struct {
	fileNode
	transcript         *sessions.Transcript
	readOnly, asStored bool
	// renamed is set once the kernel has this node under the name of a copy. ESTALE
	// makes Linux look that name up again. With the portable settings no name is cached.
	renamed atomic.Bool
	turns   turns
}

var (
	_ gofs.NodeOpener    = (*transcriptFile)(nil)
	_ gofs.NodeSetattrer = (*transcriptFile)(nil)
)

func (t *tree) newTranscriptFile(of *sessions.Transcript) *transcriptFile {
	f := &transcriptFile{transcript: of}
	f.policy, f.rewritesLines = t.policyOutsideFiles(true), true
	return f
}

// replacedContent returns what an open handle still reads of a transcript that has
// been removed or replaced since, or nil.
func (f *transcriptFile) replacedContent() (old *sessions.Transcript) {
	f.findHandle(func(h *openFile) bool {
		if t := h.reader.(describedReader).Reader.(*sessions.Handle).Transcript(); t != f.transcript {
			old = t
		}
		return old != nil
	})
	return old
}

// callersHandles returns the handles that the caller wrote through last. fstat
// and futimens name no handle, so this is how they find their own.
func (f *transcriptFile) callersHandles(ctx context.Context) []*transcriptHandle {
	if f.findHandle((*openFile).isWriter) == nil {
		return nil
	}
	return slices.DeleteFunc(f.tree.writers.list(), func(h *transcriptHandle) bool {
		return h.of.transcript != f.transcript || h.lastWriter.Load() != callerOf(ctx)
	})
}

func (f *transcriptFile) stat(ctx context.Context, t *sessions.Transcript) (info fileInfo, err error) {
	if f.asStored {
		info.Stamp, err = t.StatStored()
	} else {
		info.Stamp, err = t.Describe(ctx)
	}
	return info, err
}

func (f *transcriptFile) Getattr(ctx context.Context, fh gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	h, isOpen := fh.(*transcriptHandle)
	if !isOpen && f.renamed.Load() {
		return f.tree.retries.ask(ctx)
	}
	if isOpen && h.cached {
		f.turns.read(callerOf(ctx))
	}
	shown := func() *sessions.Transcript {
		if isOpen {
			return h.session().Transcript()
		}
		return cmp.Or(f.replacedContent(), f.transcript)
	}
	t := shown()
	info, err := f.stat(ctx, t)
	if now := shown(); now != t { // that look has found the file replaced
		info, err = f.stat(ctx, now)
	}
	if err != nil {
		return f.errno("stat", "", err)
	}
	for _, h := range f.callersHandles(ctx) {
		if size, editing := h.session().EditSize(); editing {
			info.Size = size
		}
	}
	f.describeStamp(out, info.Stamp)
	if f.readOnly {
		out.Mode &^= 0o222
	}
	out.SetTimeout(f.report(ctx, info))
	return 0
}

func (f *transcriptFile) Setattr(ctx context.Context, fh gofs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	if f.renamed.Load() && fh == nil {
		return f.tree.retries.ask(ctx)
	}
	return f.setattr(ctx, fh, in, out, func() (err error) {
		h, _ := fh.(*transcriptHandle)
		switch size, resize := in.GetSize(); {
		case f.readOnly:
			return errReadOnly
		case resize && h != nil && isWriting(h.flags):
			h.lastWriter.Store(callerOf(ctx))
			return h.file.Ftruncate(ctx, int64(size))
		case resize:
			return truncateBy(ctx, f.openToWrite, int64(size))
		}
		// What is stored at close would undo the times that `cp -p` sets before it.
		for _, h := range f.callersHandles(ctx) {
			err = errors.Join(err, h.file.Commit(ctx))
		}
		return errors.Join(err, applyAttrs(f.transcript, in))
	})
}

func (f *transcriptFile) openToWrite(ctx context.Context) (transcript.Handle, error) {
	return f.transcript.Open(ctx, os.O_WRONLY)
}

func (f *transcriptFile) Open(ctx context.Context, flags uint32) (gofs.FileHandle, uint32, syscall.Errno) {
	if f.renamed.Load() {
		return nil, 0, f.tree.retries.ask(ctx)
	}
	if f.readOnly && isWriting(flags) {
		return nil, 0, f.errno("open", "", errReadOnly)
	}
	h := &transcriptHandle{handle: handle{flags: flags, reopen: f.openToWrite}, of: f}
	open := func() (transcript.Handle, error) { return f.transcript.Open(ctx, int(flags)) }
	stat := func(ctx context.Context) (fileInfo, error) { return f.stat(ctx, h.session().Transcript()) }
	fuseFlags, errno := f.openEngine(ctx, &h.handle, open, stat)
	if errno == 0 && isWriting(flags) {
		f.tree.writers.add(h)
	}
	return h, fuseFlags, errno
}

// attachTranscript answers a lookup with f, or with the node that is f already.
func (n *node) attachTranscript(ctx context.Context, name string, f *transcriptFile, e entry, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	old, ok := existing[*transcriptFile](n, name)
	if ok && old.reusable() && !old.renamed.Load() && old.transcript == f.transcript && old.StableAttr().Ino == e.ino {
		inode, errno := n.attach(ctx, old, e, out)
		if old.replacedContent() == nil {
			return inode, errno
		}
	}
	if ok && old.retired.Load() { // a writer is coming
		f.lastWriter = time.Now()
	}
	return n.attach(ctx, f, e, out)
}

// openNew answers a CREATE with a transcript. The entry is not kept, because the
// name may stand for another.
func (n *node) openNew(ctx context.Context, t *sessions.Transcript, ino uint64, flags uint32, out *fuse.EntryOut) (*gofs.Inode, gofs.FileHandle, uint32, syscall.Errno) {
	f := n.tree.newTranscriptFile(t)
	f.lastWriter = time.Now() // under a lease the open would be refused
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
	lastWriter atomic.Uint32 // a thread
}

func (h *transcriptHandle) session() *sessions.Handle { return h.file.(*sessions.Handle) }

func (h *transcriptHandle) Read(ctx context.Context, dest []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	if h.of.asStored {
		return h.node.read(transcript.ReaderAt(ctx, h.session().PreadText), dest, off)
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
		if h.node.findHandle((*openFile).isCached) != nil {
			h.of.turns.write(callerOf(ctx))
		}
	}
	n, errno := h.handle.Write(ctx, data, off)
	h.node.tree.bytesWritten.Add(int64(n))
	return n, errno
}

func (h *transcriptHandle) Flush(ctx context.Context) syscall.Errno {
	h.of.turns.end(callerOf(ctx))
	return h.handle.Flush(ctx)
}

func (h *transcriptHandle) Release(ctx context.Context) syscall.Errno {
	h.node.tree.writers.remove(h)
	return h.handle.Release(ctx)
}
