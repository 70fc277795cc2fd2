package nodes

import (
	"bytes"
	"sync"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// macFUSE does not pass O_APPEND on. It sends each append at the size that it was
// last told, and a direct write does not advance that size, so a second append
// would land on the first. The portable settings therefore take a write at that
// size for an append, until the writer shows that it keeps an offset of its own.
// The cost is that a write over the start of the previous one, with no stat and
// no other write between, is appended too. So the rule holds only for transcripts,
// logs and spills. Other files are written through the page cache, which advances
// the size, and their handles ignore the mark.

// isAppend reports whether a WRITE's offset has been marked as that of an append.
func isAppend(off int64) bool { return off < 0 }

// sentOffset undoes that mark.
func sentOffset(off int64) int64 { return max(off, ^off) }

// appendOffsets are those at which the kernel may send an append to one file.
type appendOffsets struct {
	// told is the size in the last answer. used is the offset of the last append,
	// which outlasts a lookup, since that need not update the kernel's size.
	told, used int64
	// rest is where a write that the kernel had to split goes on.
	rest int64
	// unwritten says that nothing was written since the last open for writing.
	// truncating says that a truncation followed that open, as with >. Such a
	// writer seldom appends, so it may go back over a line that it has not finished.
	unwritten, truncating bool
}

const noOffset = -1

func (a *appendOffsets) forget() { a.told, a.used, a.rest = noOffset, noOffset, noOffset }

// take reports whether a write is an append. full says that it may have been split.
func (a *appendOffsets) take(off int64, size int, full, endsLine bool) bool {
	a.unwritten = false
	switch {
	case off == a.rest:
	case off == a.told || off == a.used:
		a.used = off
	case off > a.told:
		a.forget()
		return false
	default:
		return false
	}
	if a.rest = noOffset; full {
		a.rest = off + int64(size)
	} else if a.truncating && !endsLine {
		a.forget()
	}
	return true
}

type appendMarker struct {
	fuse.RawFileSystem
	maxWrite int

	mu    sync.Mutex // guards files
	files map[uint64]appendOffsets
}

// MarkAppends wraps the filesystem of a mount with the portable settings.
func MarkAppends(raw fuse.RawFileSystem, maxWrite int) fuse.RawFileSystem {
	return &appendMarker{RawFileSystem: raw, maxWrite: maxWrite, files: map[uint64]appendOffsets{}}
}

// change applies do to what is known of a file, if anything is.
func (m *appendMarker) change(node uint64, do func(*appendOffsets)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if a, ok := m.files[node]; ok {
		do(&a)
		m.files[node] = a
	}
}

func (m *appendMarker) tell(node uint64, attr *fuse.Attr, isLookup bool, status fuse.Status) fuse.Status {
	if status.Ok() && attr.Mode&syscall.S_IFMT == syscall.S_IFREG {
		m.mu.Lock()
		defer m.mu.Unlock()
		a, known := m.files[node]
		if !known || !isLookup {
			a.forget()
		}
		a.told = int64(attr.Size)
		m.files[node] = a
	}
	return status
}

func (m *appendMarker) Lookup(cancel <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	status := m.RawFileSystem.Lookup(cancel, in, name, out)
	return m.tell(out.NodeId, &out.Attr, true, status)
}

func (m *appendMarker) Create(cancel <-chan struct{}, in *fuse.CreateIn, name string, out *fuse.CreateOut) fuse.Status {
	status := m.RawFileSystem.Create(cancel, in, name, out)
	return m.tell(out.NodeId, &out.Attr, false, status)
}

func (m *appendMarker) Open(cancel <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	if isWriting(in.Flags) {
		m.change(in.NodeId, func(a *appendOffsets) { a.unwritten, a.truncating = true, false })
	}
	return m.RawFileSystem.Open(cancel, in, out)
}

func (m *appendMarker) GetAttr(cancel <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	return m.tell(in.NodeId, &out.Attr, false, m.RawFileSystem.GetAttr(cancel, in, out))
}

func (m *appendMarker) SetAttr(cancel <-chan struct{}, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	if size, ok := in.GetSize(); ok && size == 0 {
		m.change(in.NodeId, func(a *appendOffsets) { a.truncating = a.unwritten })
	}
	return m.tell(in.NodeId, &out.Attr, false, m.RawFileSystem.SetAttr(cancel, in, out))
}

// Fallocate moves the end of the file with no answer that has a size.
func (m *appendMarker) Fallocate(cancel <-chan struct{}, in *fuse.FallocateIn) fuse.Status {
	m.change(in.NodeId, (*appendOffsets).forget)
	return m.RawFileSystem.Fallocate(cancel, in)
}

// Flush, unlike Release, comes before the next open.
func (m *appendMarker) Flush(cancel <-chan struct{}, in *fuse.FlushIn) fuse.Status {
	m.change(in.NodeId, func(a *appendOffsets) { a.used = noOffset })
	return m.RawFileSystem.Flush(cancel, in)
}

func (m *appendMarker) Forget(node, lookups uint64) {
	m.mu.Lock()
	delete(m.files, node)
	m.mu.Unlock()
	m.RawFileSystem.Forget(node, lookups)
}

func (m *appendMarker) Writev(cancel <-chan struct{}, in *fuse.WriteIn, data [][]byte) (uint32, fuse.Status) {
	const largestPage = 64 << 10 // Linux splits at a page boundary of the caller's buffer
	endsLine := len(data) > 0 && bytes.HasSuffix(data[len(data)-1], []byte("\n"))
	if in.WriteFlags&fuse.WRITE_CACHE == 0 {
		m.change(in.NodeId, func(a *appendOffsets) {
			if a.take(int64(in.Offset), int(in.Size), int(in.Size) > m.maxWrite-largestPage, endsLine) {
				in.Offset = ^in.Offset
			}
		})
	}
	return m.RawFileSystem.Writev(cancel, in, data)
}
