package nodes

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// A file can change without the kernel's knowledge: through another mount, a command,
// or an agent that writes to the store. Three files decide what the kernel may cache:
//
//   - lease.go lets it cache the name and the attributes of an idle file.
//   - This one chooses, at each open, between the page cache and direct I/O. An idle
//     file is read through the page cache, which is kept while the file is unchanged.
//   - invalidate.go keeps the pages of an open file right when that file changes.
//
// The portable settings grant no lease and keep no page between opens. Outside files/
// each lookup gets a node of its own unless a writer holds one, so a reader's pages
// are private. Direct I/O for readers would break mmap on macOS.

const (
	// idleAfter is how long a file must be unchanged to count as idle.
	idleAfter = time.Second
	// A file above largeFile is cached only from its second open. Filling the page
	// cache takes about three times the processor time of direct I/O.
	largeFile = 16 << 20
)

// cachePolicy says which handles of a file use the page cache.
type cachePolicy uint8

const (
	// cacheNever gives every handle direct I/O.
	cacheNever cachePolicy = iota
	// cacheIdle is for the readers of an idle file.
	cacheIdle
	// cacheAlways is for writers too, so that shared mmap works.
	cacheAlways
	// cachePrivate is for the readers of a node that no writer has opened.
	cachePrivate
)

// policyOutsideFiles returns the policy for a file that is not in files/.
func (t *tree) policyOutsideFiles(cacheable bool) cachePolicy {
	switch {
	case t.cfg.Portable:
		return cachePrivate
	case cacheable:
		return cacheIdle
	}
	return cacheNever
}

// fileNode is embedded in every file whose content can change.
type fileNode struct {
	node
	policy cachePolicy
	// rewritesLines is set for a session's transcript. See retireFromReaders.
	rewritesLines bool
	retired       atomic.Bool
	// invalidating is held while the kernel drops pages. That waits for READ, buffered
	// WRITE and truncating SETATTR requests, so those must not take it.
	invalidating sync.Mutex
	// reading is held shared during a READ for the page cache.
	reading sync.RWMutex

	mu      sync.Mutex // guards the rest
	handles []*openFile
	// lastWriter is when a writer last opened or closed the file.
	lastWriter time.Time
	lastOpened fileInfo
	lease      lease
	// kept is the state to which all cached pages belong, or zero.
	kept  fileInfo
	pages cachedPages
}

// openFile is an open fileNode. It is embedded in every handle, and answers READ and RELEASE.
type openFile struct {
	node   *fileNode
	reader reader
	writes bool
	// cached is final once decided is set, before the open is answered.
	cached, decided bool
	// opened is the state that the handle's pages belong to, or zero. node.mu guards it.
	opened fileInfo
	// borrowers counts the requests that use reader without naming the handle.
	borrowers sync.WaitGroup
}

func (h *openFile) isWriter() bool       { return h.writes }
func (h *openFile) isCached() bool       { return h.cached }
func (h *openFile) isDirectWriter() bool { return h.writes && !h.cached }
func (h *openFile) isReader() bool       { return !h.writes }

// anyHandle returns an open handle that matches, or nil. The caller holds mu.
func (f *fileNode) anyHandle(matches func(*openFile) bool) *openFile {
	if i := slices.IndexFunc(f.handles, matches); i >= 0 {
		return f.handles[i]
	}
	return nil
}

// findHandle is anyHandle for a caller that does not hold mu.
func (f *fileNode) findHandle(matches func(*openFile) bool) *openFile {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.anyHandle(matches)
}

// borrowHandle is findHandle for a caller that uses the handle's reader. That stays
// open until the caller has called borrowers.Done.
func (f *fileNode) borrowHandle(matches func(*openFile) bool) *openFile {
	f.mu.Lock()
	defer f.mu.Unlock()
	h := f.anyHandle(matches)
	if h != nil {
		h.borrowers.Add(1)
	}
	return h
}

// reusable reports whether a lookup may hand out this node again.
func (f *fileNode) reusable() bool {
	if f.tree.cfg.Portable {
		return f.findHandle((*openFile).isWriter) != nil
	}
	return !f.retired.Load()
}

// retireFromReaders leaves the node to those who read it through the page cache, if
// there are any, so that a writer's next lookup gets another. A session may store less
// than was written, and the kernel would pad their pages up to the size that it expects.
//
// The kernel keeps locks by node, so one that is locked, as by flock(1), stays in use.
// Its readers and writers then take turns.
func (f *fileNode) retireFromReaders() bool {
	if !f.rewritesLines || !f.mayKeep() || f.findHandle((*openFile).isCached) == nil || isLocked(f.StableAttr().Ino) {
		return false
	}
	f.retired.Store(true)
	return true
}

// mayKeep reports whether the kernel may ever cache the file between opens.
func (f *fileNode) mayKeep() bool { return f.policy != cacheNever && !f.tree.cfg.Portable }

// isIdle reports whether the file may be cached in the state info. The caller holds mu.
func (f *fileNode) isIdle(info fileInfo) bool {
	unchanged := info.Settled() && time.Since(time.Unix(0, info.Changed)).Abs() > idleAfter
	return f.mayKeep() && unchanged && time.Since(f.lastWriter) > idleAfter && f.anyHandle((*openFile).isWriter) == nil
}

// open answers an OPEN or a CREATE. It opens the file with openReader, sets h up,
// and returns the flags for the kernel.
func (f *fileNode) open(ctx context.Context, h *openFile, flags uint32, openReader func() (reader, error)) (uint32, syscall.Errno) {
	writes := isWriting(flags) || flags&syscall.O_TRUNC != 0
	isRetry := f.tree.retries.take(ctx)
	if writes {
		leased := f.expectWriter()
		if !isRetry && (f.retireFromReaders() || leased) {
			return 0, f.revokeLease(ctx)
		}
	}
	r, err := openReader()
	var info fileInfo
	if err == nil {
		f.register(h, r, writes, flags&syscall.O_APPEND != 0)
		if !writes && f.mayKeep() {
			info, err = r.stat(ctx)
		}
	}
	stale := !writes && !isRetry && f.leasedOtherThan(info)
	if h.node != nil && (err != nil || stale) {
		_ = h.Release(ctx)
	}
	switch {
	case stale && toErrno(err) != syscall.EINTR:
		return 0, f.revokeLease(ctx)
	case err != nil:
		return 0, f.errnoOrRetry(ctx, "open", err)
	}
	return f.chooseFlags(h, info), 0
}

// register adds a handle. One that may use the page cache counts as doing so from
// now on, so that no change after its stat goes unnoticed.
func (f *fileNode) register(h *openFile, r reader, writes, appends bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	*h = openFile{node: f, reader: r, writes: writes}
	switch {
	case f.policy == cacheAlways && writes:
		// The kernel would put an append into the page at the size that it knows, and
		// split it at the page's end, where another mount's append could come between.
		h.cached = !appends
	case f.policy == cacheAlways:
		// Each append makes the kernel discard the sizes that are on their way to it.
		h.cached = f.anyHandle((*openFile).isDirectWriter) == nil
	case f.policy == cacheIdle:
		h.cached = !writes
	case f.policy == cachePrivate:
		h.cached = !writes && f.lastWriter.IsZero()
	}
	f.handles = append(f.handles, h)
}

// chooseFlags decides for a handle. A reader has found the file in the state info.
func (f *fileNode) chooseFlags(h *openFile, info fileInfo) (flags uint32) {
	f.mu.Lock()
	defer f.mu.Unlock()
	// A reader that was opened earlier may have kept the content of that time.
	differs := func(other *openFile) bool { return other != h && other.cached && other.decided && other.opened != info }
	worthCaching := info.Size <= largeFile || f.lastOpened == info
	f.lastOpened = info
	if !h.writes && f.isIdle(info) && (f.policy == cacheAlways || worthCaching && f.anyHandle(differs) == nil) {
		h.opened = info
		if f.kept == info {
			flags |= fuse.FOPEN_KEEP_CACHE
			f.pages.padAt(info.Size)
		}
	} else if f.policy == cacheIdle {
		h.cached = false
	}
	h.decided = true
	if !h.cached {
		flags |= fuse.FOPEN_DIRECT_IO
	}
	if !h.writes && !f.tree.cfg.Portable {
		flags |= fuse.FOPEN_NOFLUSH
	}
	return flags
}

// discardPages makes the next open drop the page cache, though the file is unchanged.
func (f *fileNode) discardPages() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.kept = fileInfo{}
	for _, h := range f.handles {
		h.opened = fileInfo{}
	}
}

func (h *openFile) Read(ctx context.Context, dest []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	if h.cached {
		h.node.reading.RLock()
		defer h.node.reading.RUnlock()
	}
	count, err := h.reader.Pread(ctx, dest, off)
	if count < len(dest) && h.cached {
		h.node.updatePages(func(p *cachedPages) { p.padAt(off + int64(count)) })
	}
	// A direct reader gets the bytes before a damaged place, and the error from its
	// next read. The page cache would take a short reply for the end of the file.
	if count > 0 && !h.cached {
		err = nil
	}
	return h.node.answerRead(dest[:count], err)
}

func (h *openFile) Release(context.Context) syscall.Errno {
	f := h.node
	f.mu.Lock()
	f.handles = slices.DeleteFunc(f.handles, func(other *openFile) bool { return other == h })
	// The kernel drops old pages some time after the reply to OPEN. Only now is it
	// certain that they are gone.
	if h.opened != (fileInfo{}) {
		f.kept = h.opened
	}
	if h.writes {
		f.lastWriter = time.Now()
	}
	if f.anyHandle((*openFile).isWriter) == nil {
		f.pages.written = 0
	}
	f.mu.Unlock()
	h.borrowers.Wait()
	return toErrno(h.reader.Close()) // a writer's error was logged at the last FLUSH
}
