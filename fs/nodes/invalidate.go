package nodes

import (
	"context"
	"runtime"
)

// Linux drops a file's pages when it learns of a new size or mtime. That leaves two
// gaps for a file that is open through the page cache:
//
//   - It sets the size first (fuse_change_attributes in fs/fuse/inode.c). Meanwhile
//     another thread can read the zeros that pad the old last page. So the pages are
//     dropped before the kernel hears that the file has grown.
//   - It misses a change that keeps both, as redact makes.
//
// No other file needs a notification, since its next open drops the pages. macFUSE's
// notifications are unreliable, and none is sent there.

// cachedPages describes what may be in the page cache of a fileNode.
type cachedPages struct {
	// valid is the offset before which no page has padding.
	valid int64
	// written is the size that open handles have reached through the page cache.
	written int64
	// reported is the state in the last reply. unsettled says that the file may have
	// changed again and kept that state.
	reported  fileInfo
	unsettled bool
	// resizing counts the SETATTR requests that are changing the size. The kernel
	// holds dirty pages back until they end, so dropping one would deadlock.
	resizing int
}

func (f *fileNode) canNotify() bool { return runtime.GOOS == "linux" && f.policy != cachePrivate }

func (f *fileNode) invalidateAttrs() { _ = f.NotifyContent(-1, 0) }

func (f *fileNode) invalidatePages() { _ = f.NotifyContent(0, 0) }

// staleHandle returns an open handle whose pages would be wrong once the kernel has
// heard of the state info, or nil, and whether that is because the file has grown.
func (f *fileNode) staleHandle(info fileInfo) (h *openFile, grown bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	p := &f.pages
	grown = info.Size > max(p.valid, p.written)
	looksUnchanged := info.Size == p.reported.Size && info.Modified == p.reported.Modified
	missed := looksUnchanged && (info != p.reported || p.unsettled) && info.Settled()
	if (grown || missed) && p.resizing == 0 && f.canNotify() {
		h = f.anyHandle((*openFile).isCached)
	}
	return h, grown
}

// refreshPages makes it safe to tell the kernel of the state info.
func (f *fileNode) refreshPages(ctx context.Context, info fileInfo) {
	settled := info.Settled()
	if h, _ := f.staleHandle(info); h != nil {
		f.invalidating.Lock()
		defer f.invalidating.Unlock()
		if h, grown := f.staleHandle(info); h != nil {
			f.invalidatePages()
			if grown {
				h.extendTo(ctx, info.Size)
			}
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pages.valid = max(f.pages.valid, info.Size)
	f.pages.reported, f.pages.unsettled = info, !settled
}

// extendTo sets the kernel's size of the file by storing its last byte. After a
// notification the kernel ignores the attributes in all replies that are under way
// (attr_version in fs/fuse/inode.c), so the read that asked would end at the old size.
func (h *openFile) extendTo(ctx context.Context, size int64) {
	var last [1]byte
	if count, _ := h.reader.Pread(ctx, last[:], size-1); count == 1 {
		_ = h.node.WriteCache(size-1, last[:])
	}
}

// pagesEndAt notes a short READ, which the kernel pads.
func (f *fileNode) pagesEndAt(end int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pages.valid = min(f.pages.valid, end)
}

// willGrowTo notes a change that the kernel itself applies to its pages.
func (f *fileNode) willGrowTo(size int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pages.written = max(f.pages.written, size)
}

// wroteDirectly must precede the reply to a direct WRITE, which moves the kernel's size.
func (f *fileNode) wroteDirectly() {
	if f.canNotify() && f.findHandle((*openFile).isCached) != nil {
		f.invalidating.Lock()
		defer f.invalidating.Unlock()
		f.invalidatePages()
	}
}

// beginResize is called before a SETATTR changes the size, and end after its Getattr.
func (f *fileNode) beginResize(size int64) (end func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pages.resizing++
	f.pages.valid, f.pages.written = min(f.pages.valid, size), size
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.pages.resizing--
		f.pages.written = min(f.pages.written, f.pages.valid)
	}
}
