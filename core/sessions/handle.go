package sessions

import (
	"cmp"
	"errors"
	"io"
	"math"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"agentfs/core/internal/extent"
	"agentfs/core/internal/persist"
	"agentfs/core/store"
)

// Handle is an open transcript. It collects its own writes and commits whole
// lines before WriteAt returns, so the lines of parallel handles never mix. It
// is safe for concurrent use.
type Handle struct {
	t        *Transcript
	reader   extent.Reader
	writable bool
	appends  bool

	// editing is set while the handle works on a scratch copy.
	editing atomic.Pointer[scratch]

	mu      sync.Mutex // guards the rest
	line    lineBuffer
	flushed int // how much of line is stored as a tail
	claim   claim
	own     ownOffsets
	refused refusal
	gap     error // why the start of the writer's current line was given up
}

// ownOffsets follows a writer that counts the bytes it wrote, which is more than
// a read gives once a rule has dropped or cut something.
type ownOffsets struct {
	streaming bool
	next      int64  // where its next write in order starts
	stats     uint64 // Transcript.stats at its last write
	// Offsets before intact are the same when read. Those from settled on are
	// shrink less. Those in between have no counterpart that is known.
	intact, settled, shrink int64
}

// Open opens the transcript. Of the flags of os.OpenFile it heeds the access
// mode, O_APPEND and O_TRUNC.
func (t *Transcript) Open(flag int) (*Handle, error) {
	h := &Handle{
		t: t, reader: extent.Reader{Blobs: t.catalog.blobs},
		writable: flag&(os.O_WRONLY|os.O_RDWR) != 0, appends: flag&os.O_APPEND != 0,
		line: lineBuffer{total: &t.catalog.held},
	}
	t.mu.Lock()
	var err error
	if t.file == nil || h.writable && !t.writable {
		err = t.open(access(h.writable))
	}
	if err == nil {
		t.handles++
		t.index.retryMissing(t.catalog)
	}
	t.mu.Unlock()
	if err != nil {
		return nil, err
	}
	if h.writable && flag&os.O_TRUNC != 0 {
		if err := t.empty(); err != nil {
			return nil, errors.Join(err, h.Close())
		}
	}
	return h, nil
}

// ReadAt reads the transcript with its images in place, as io.ReaderAt does.
func (h *Handle) ReadAt(p []byte, off int64) (int, error) {
	if h.writable {
		h.mu.Lock()
		defer h.mu.Unlock()
		if s := h.editing.Load(); s != nil {
			return s.file.ReadAt(p, off)
		}
		if err := h.flushTail(); err != nil { // a handle reads what it wrote
			return 0, err
		}
	}
	return committed{h}.ReadAt(p, off)
}

// ReadAhead prepares the bytes after the last read, for a caller that has nothing
// else to do and expects to read on. It may be called after Close.
func (h *Handle) ReadAhead() { h.reader.ReadAhead() }

// committed reads what every handle sees.
type committed struct{ h *Handle }

func (c committed) ReadAt(p []byte, off int64) (int, error) {
	n, err := c.h.t.readAt(&c.h.reader, p, off)
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

// Stored returns a reader of the bytes as they are on the disk, valid until Close.
func (h *Handle) Stored() io.ReaderAt { return storedReader{h.t} }

type storedReader struct{ t *Transcript }

func (r storedReader) ReadAt(p []byte, off int64) (n int, err error) {
	stamp, err := r.t.lock(forReading)
	if err != nil {
		return 0, err
	}
	defer r.t.unlock()
	return io.NewSectionReader(r.t.file, 0, stamp.Size).ReadAt(p, off)
}

// Write appends.
func (h *Handle) Write(p []byte) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if s := h.editing.Load(); s != nil {
		return s.writeAt(p, s.size.Load())
	}
	return h.stream(p)
}

// WriteAt appends if the handle has O_APPEND, if off is where its last write
// ended, or if off is the end of the file. Any other write goes to a scratch
// copy, which replaces the transcript at the next Flush.
func (h *Handle) WriteAt(p []byte, off int64) (int, error) {
	if h.appends {
		return h.Write(p)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.editing.Load() == nil {
		if ok, err := h.isAppend(off); err != nil {
			return 0, err
		} else if ok {
			return h.stream(p)
		}
	}
	s, off, err := h.edit(off)
	if err != nil {
		return 0, err
	}
	return s.writeAt(p, off)
}

func (h *Handle) isAppend(off int64) (bool, error) {
	if h.own.streaming && off == h.own.next {
		return true, nil
	}
	stamp, err := h.t.stat()
	// The size leaves out an unfinished line, so a write there could also be one
	// over that line's start. A writer that sought the end has asked for the size.
	if err != nil || off != stamp.Size || len(h.line.held) > h.flushed && h.own.stats == h.t.stats.Load() {
		return false, err
	}
	h.own = ownOffsets{streaming: true, next: off, intact: math.MaxInt64}
	return true, nil
}

func (h *Handle) stream(p []byte) (n int, err error) {
	if !h.writable {
		return 0, store.Errorf(syscall.EBADF, "the transcript is open for reading")
	}
	for piece := range slices.Chunk(p, maxPiece) {
		if h.refused.err != nil {
			h.resume(piece)
		}
		start := h.own.next - int64(len(h.line.held))
		if err := h.line.feed(piece, func(lines []byte) error { return h.commit(lines, start) }); err != nil {
			h.fail(err, piece)
			return n, err
		}
		n += len(piece)
		h.own.next += int64(len(piece))
	}
	h.line.guess.See(h.line.held)
	h.own.stats = h.t.stats.Load()
	return n, nil
}

// commit stores whole lines that start at the writer's offset start.
func (h *Handle) commit(lines []byte, start int64) error {
	err := h.checkStart(lines)
	if err != nil {
		return err
	}
	b := h.t.catalog.newBatch()
	defer b.end()
	b.guess = &h.line.guess
	var res persist.Result
	clean := false
	if h.claim.owner == "" {
		if res, err = b.persist(lines); err == nil {
			clean, err = h.t.appendClean(res)
		}
	}
	if err == nil && !clean {
		res, err = h.t.writeAroundTails(&h.claim, b, lines)
	}
	if err != nil {
		return err
	}
	h.flushed, h.gap = 0, nil
	h.own.note(start, len(lines), res)
	return nil
}

func (o *ownOffsets) note(start int64, size int, res persist.Result) {
	if res.Shrink != 0 {
		o.intact = min(o.intact, start+int64(res.Intact))
		o.settled, o.shrink = start+int64(size), o.shrink+int64(res.Shrink)
	}
}

// presented translates one of the writer's offsets.
func (o *ownOffsets) presented(off int64) (int64, error) {
	switch {
	case o.shrink == 0 || off <= o.intact:
		return off, nil
	case off >= o.settled:
		return off - o.shrink, nil
	}
	return 0, store.Errorf(syscall.EINVAL,
		"offset %d lies among lines that were stored shorter than this handle wrote them: open the file again to edit it", off)
}

// Flush makes everything that was written visible: an unfinished line as a
// provisional tail that the handle's next write goes on from, and a scratch copy
// in place of the transcript.
func (h *Handle) Flush() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.flush()
}

func (h *Handle) flush() error {
	if s := h.editing.Load(); s != nil {
		return s.commit(h.t)
	}
	return h.flushTail()
}

func (h *Handle) flushTail() error {
	line := h.line.held
	if len(line) == h.flushed {
		if h.flushed > 0 {
			h.t.renewClaim()
		}
		return nil
	}
	if err := cmp.Or(h.refused.err, h.checkStart(line)); err != nil {
		return err // no part of a refused line is stored
	}
	b := h.t.catalog.newBatch()
	defer b.end()
	if _, err := h.t.writeAroundTails(&h.claim, b, line); err != nil {
		return err
	}
	h.flushed = len(h.line.held)
	return nil
}

// Sync is Flush, and then waits until the transcript's blobs, their directory
// and the transcript are on the disk, in that order.
func (h *Handle) Sync() error {
	if err := h.Flush(); err != nil {
		return err
	}
	return h.t.sync()
}

// Close flushes, and leaves an unfinished line for the next writer to go on from.
func (h *Handle) Close() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	err := h.flush()
	h.endStream()
	h.dropScratch()
	h.reader.Close()

	t := h.t
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.handles--; t.handles == 0 {
		t.closeFile()
	}
	return err
}

func (h *Handle) endStream() {
	h.t.releaseClaim(&h.claim)
	h.line.reset()
	h.flushed, h.refused, h.gap = 0, refusal{}, nil
}
