package nodes

import (
	"context"
	"os"
	"runtime"
)

// Linux drops a file's pages when it learns of a new size or mtime. That leaves two
// gaps for a file that is open through the page cache:
//
//   - It sets the size first (fuse_change_attributes in fs/fuse/inode.c). Meanwhile
//     another thread can read the zeros that pad the old last page. So that page is
//     dropped before the kernel hears that the file has grown.
//   - It misses a change that keeps both, as redact makes.
//
// No other file needs a notification, since its next open drops the pages. Send as few
// as possible: one waits for any READ of its pages, and cannot be killed meanwhile (see
// fs/killed_linux.go). macFUSE's notifications are unreliable, and none is sent there.

// cachedPages describes what may be in the page cache of a fileNode.
type cachedPages struct {
	// padded says that a page may have padding, from the offset paddedAt on.
	padded   bool
	paddedAt int64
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

func (p *cachedPages) padAt(end int64) {
	if !p.padded || end < p.paddedAt {
		p.padded, p.paddedAt = true, end
	}
}

// updatePages calls update under mu.
func (f *fileNode) updatePages(update func(*cachedPages)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	update(&f.pages)
}

// lockPages takes invalidating, and reports true, if a handle uses the page cache and
// a notification may be sent.
func (f *fileNode) lockPages() (locked bool) {
	f.updatePages(func(p *cachedPages) {
		locked = runtime.GOOS == "linux" && f.policy != cachePrivate && p.resizing == 0 && f.anyHandle((*openFile).isCached) != nil
	})
	if locked {
		f.invalidating.Lock()
		f.reading.Lock() // every READ that saw the old end has now noted its padding
		defer f.reading.Unlock()
	}
	return locked
}

// refreshPages makes it safe to tell the kernel of the state info.
func (f *fileNode) refreshPages(ctx context.Context, info fileInfo) {
	settled := info.Settled()
	locked := f.lockPages()
	var grown, missed bool
	f.updatePages(func(p *cachedPages) {
		looksUnchanged := info.Size == p.reported.Size && info.Modified == p.reported.Modified
		missed = looksUnchanged && settled && (info != p.reported || p.unsettled)
		grown = p.padded && info.Size > max(p.paddedAt, p.written)
		p.reported, p.unsettled = info, !settled
		if locked && (grown || missed) {
			p.padded = false
		}
		p.paddedAt = max(p.paddedAt, info.Size) // any page before that is dropped or up to date
	})
	if !locked {
		return
	}
	defer f.invalidating.Unlock()
	if grown || missed {
		_ = f.NotifyContent(0, 0) // fails if the kernel has forgotten the node
	}
	if grown {
		f.extendTo(ctx, info.Size)
	}
}

// extendTo sets the kernel's size of the file by storing its last byte. After a
// notification the kernel ignores the attributes in all replies that are under way
// (attr_version in fs/fuse/inode.c), so the read that asked would end at the old size.
func (f *fileNode) extendTo(ctx context.Context, size int64) {
	h := f.borrowHandle((*openFile).isCached)
	if h == nil {
		return
	}
	defer h.borrowers.Done()
	var last [1]byte
	if count, _ := h.reader.Pread(ctx, last[:], size-1); count == 1 {
		_ = f.WriteCache(size-1, last[:])
	}
	if size%int64(os.Getpagesize()) == 1 { // the kernel takes that byte for a whole last page
		f.updatePages(func(p *cachedPages) { p.padAt(size) })
	}
}

// willGrowTo notes a change that the kernel itself applies to its pages.
func (f *fileNode) willGrowTo(size int64) {
	f.updatePages(func(p *cachedPages) { p.written = max(p.written, size) })
}

// wroteDirectly must precede the reply to a direct WRITE, which moves the kernel's size.
func (f *fileNode) wroteDirectly() {
	if !f.lockPages() {
		return
	}
	defer f.invalidating.Unlock()
	var was cachedPages
	f.updatePages(func(p *cachedPages) { was, p.padded = *p, false })
	if was.padded {
		_ = f.NotifyContent(was.paddedAt, 0)
	}
}

// beginResize is called before a SETATTR changes the size, and end after its Getattr.
func (f *fileNode) beginResize(size int64) (end func()) {
	f.updatePages(func(p *cachedPages) { p.resizing, p.written = p.resizing+1, size })
	return func() {
		f.updatePages(func(p *cachedPages) { p.resizing, p.written = p.resizing-1, min(p.written, p.reported.Size) })
	}
}
