package nodes

import (
	"sync/atomic"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// liveFile is a file that changes behind the kernel's back. Its attributes are
// never cached.
//
// A reader on the page cache gets NULs when a writer moves the size of the same
// kernel inode past what is committed, so on Linux every handle has direct I/O.
// On macOS that would break mmap. There each lookup gets a node of its own,
// unless a writer holds one, and a reader on a node that no writer has touched
// can safely use the page cache.
type liveFile struct {
	node
	readOnly bool
	writers  atomic.Int32
	written  atomic.Bool
}

// reusable reports whether a lookup may hand out this node again.
func (f *liveFile) reusable() bool { return !f.tree.cfg.Portable || f.writers.Load() > 0 }

// opened notes a new handle, and returns the flags for the kernel.
func (f *liveFile) opened(flags uint32) uint32 {
	switch {
	case isWriting(flags):
		f.written.Store(true)
		f.writers.Add(1)
		return fuse.FOPEN_DIRECT_IO
	case !f.tree.cfg.Portable:
		return fuse.FOPEN_DIRECT_IO | fuse.FOPEN_NOFLUSH
	case f.written.Load():
		return fuse.FOPEN_DIRECT_IO
	}
	return 0
}

// released undoes opened.
func (f *liveFile) released(flags uint32) {
	if isWriting(flags) {
		f.writers.Add(-1)
	}
}

// protect takes the write permissions from a read-only file's attributes.
func (f *liveFile) protect(out *fuse.AttrOut) {
	if f.readOnly {
		out.Mode &^= 0o222
	}
}
