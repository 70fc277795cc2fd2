package sessions

import (
	"cmp"
	"context"
	"io"
	"math"
	"os"
	"slices"
	"sync/atomic"
	"syscall"

	"agentfs/core/internal/extent"
	"agentfs/core/internal/persist"
	"agentfs/core/internal/wait"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// Handle is an open transcript. It collects its own writes and commits whole
// lines before Pwrite returns, so the lines of parallel handles never mix. It
// is safe for concurrent use.
type Handle struct {
	// transcript changes only for a reader whose file is removed.
	transcript atomic.Pointer[Transcript]
	reader     extent.Reader
	writable   bool
	appends    bool

	// editing is set while the handle works on a scratch copy.
	editing atomic.Pointer[scratch]

	mu      wait.Mutex // guards the rest
	line    lineBuffer
	flushed int // how much of line is stored as a tail
	claim   claim
	own     ownOffsets
	refused refusal
	gap     error // why the start of the writer's current line was given up
}

// ownOffsets maps a writer's file offsets to a reader's. They differ once a key has
// been dropped or a string cut, because the writer counts the bytes that it wrote.
type ownOffsets struct {
	streaming bool
	next      int64  // where its next write in order starts
	stats     uint64 // Transcript.stats at its last write
	// Offsets before intact are the same when read. Those from settled on are
	// shrink less. Those in between have no counterpart that is known.
	intact, settled, shrink int64
}

// OpenReader implements transcript.Source and transcript.Stored.
func (t *Transcript) OpenReader(ctx context.Context) (transcript.Reader, error) {
	h, err := t.Open(ctx, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	return h, nil
}

// Open heeds the access mode, O_APPEND and O_TRUNC of os.OpenFile.
func (t *Transcript) Open(ctx context.Context, flag int) (*Handle, error) {
	h := &Handle{
		reader:   extent.Reader{Blobs: t.catalog.blobs},
		writable: flag&(os.O_WRONLY|os.O_RDWR) != 0, appends: flag&os.O_APPEND != 0,
		line: lineBuffer{total: &t.catalog.held},
	}
	h.transcript.Store(t)
	err := t.mu.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	t.followIfLeft()
	if h.writable && (t.file == nil || !t.writable) {
		err = t.open(forWriting)
	} else if t.file == nil {
		err = t.open(forReading)
	}
	if err == nil {
		if t.handles == nil {
			t.handles = map[*Handle]struct{}{}
		}
		t.handles[h] = struct{}{}
		t.index.retryMissing(t.catalog)
	}
	t.mu.Unlock()
	if err == nil && h.writable && flag&os.O_TRUNC != 0 {
		if err = t.truncate(ctx); err != nil {
			_ = h.Close()
		}
	}
	if err != nil {
		return nil, err
	}
	return h, nil
}

// Transcript returns the transcript that the handle reads.
func (h *Handle) Transcript() *Transcript { return h.transcript.Load() }

// Pread implements transcript.Handle.
func (h *Handle) Pread(ctx context.Context, p []byte, off int64) (int, error) {
	if h.writable {
		if err := h.mu.Acquire(ctx); err != nil {
			return 0, err
		}
		defer h.mu.Unlock()
		if s := h.editing.Load(); s != nil {
			return s.file.ReadAt(p, off)
		}
		if err := h.flushTail(ctx); err != nil { // a handle reads what it wrote
			return 0, err
		}
	}
	return h.readCommitted(ctx, p, off)
}

// readCommitted reads what every handle sees.
func (h *Handle) readCommitted(ctx context.Context, p []byte, off int64) (int, error) {
	return h.read(p, func(t *Transcript) (int, error) { return t.readAt(ctx, &h.reader, p, off) })
}

// PreadText implements transcript.Reader. It gives the bytes as they are on the disk.
func (h *Handle) PreadText(ctx context.Context, p []byte, off int64) (int, error) {
	return h.read(p, func(t *Transcript) (int, error) {
		if _, err := t.lock(ctx, forReading); err != nil {
			return 0, err
		}
		defer t.unlock()
		return t.file.ReadAt(p, off)
	})
}

// read fills p by calling from. It retries if that call found the file removed, and
// so moved the handle to a transcript of its own.
func (h *Handle) read(p []byte, from func(*Transcript) (int, error)) (int, error) {
	for {
		t := h.Transcript()
		if n, err := from(t); t == h.Transcript() {
			return endIfShort(p)(n, err)
		}
	}
}

// endIfShort adds the error that io.ReaderAt asks for to a read of p.
func endIfShort(p []byte) func(int, error) (int, error) {
	return func(n int, err error) (int, error) {
		if err == nil && n < len(p) {
			err = io.EOF
		}
		return n, err
	}
}

// Append writes at the end.
func (h *Handle) Append(ctx context.Context, p []byte) (int, error) {
	if err := h.mu.Acquire(ctx); err != nil {
		return 0, err
	}
	defer h.mu.Unlock()
	if s := h.editing.Load(); s != nil {
		return s.writeAt(p, s.size.Load())
	}
	return h.stream(ctx, p)
}

// Pwrite appends if the handle has O_APPEND, if off is where its last write
// ended, or if off is End or the end of the file. Any other write goes to a scratch
// copy, which replaces the transcript at the next Commit.
func (h *Handle) Pwrite(ctx context.Context, p []byte, off int64) (int, error) {
	if h.appends || off == transcript.End && h.editing.Load() != nil {
		return h.Append(ctx, p)
	}
	if err := h.mu.Acquire(ctx); err != nil {
		return 0, err
	}
	defer h.mu.Unlock()
	if h.editing.Load() == nil {
		if ok, err := h.isAppend(ctx, off); err != nil {
			return 0, err
		} else if ok {
			return h.stream(ctx, p)
		}
	}
	s, off, err := h.edit(ctx, off)
	if err != nil {
		return 0, err
	}
	return s.writeAt(p, off)
}

func (h *Handle) isAppend(ctx context.Context, off int64) (bool, error) {
	if h.own.streaming && (off == h.own.next || off == transcript.End) {
		return true, nil
	}
	stamp, err := h.Transcript().describe(ctx)
	if err == nil && off == transcript.End {
		h.own = ownOffsets{streaming: true, next: stamp.Size, intact: math.MaxInt64}
		return true, nil
	}
	// The size leaves out an unfinished line, so a write there could also be one
	// over that line's start. A writer that sought the end has asked for the size.
	if err != nil || off != stamp.Size || len(h.line.held) > h.flushed && h.own.stats == h.Transcript().stats.Load() {
		return false, err
	}
	h.own = ownOffsets{streaming: true, next: off, intact: math.MaxInt64}
	return true, nil
}

func (h *Handle) stream(ctx context.Context, p []byte) (n int, err error) {
	if !h.writable {
		return 0, store.Errorf(syscall.EBADF, "the transcript is open for reading")
	}
	for piece := range slices.Chunk(p, maxPiece) {
		if h.refused.err != nil {
			h.resume(piece)
		}
		start := h.own.next - int64(len(h.line.held))
		if err := h.line.feed(piece, func(lines []byte) error { return h.commit(ctx, lines, start) }); err != nil {
			h.fail(err, piece)
			return n, err
		}
		n += len(piece)
		h.own.next += int64(len(piece))
	}
	h.own.stats = h.Transcript().stats.Load()
	return n, nil
}

// commit stores whole lines that start at the writer's offset start.
func (h *Handle) commit(ctx context.Context, lines []byte, start int64) error {
	err := h.checkStart(lines)
	if err != nil {
		return err
	}
	if mayHoldHeader(lines) {
		defer h.Transcript().joinProject(ctx)
	}
	b := h.Transcript().newBatch(ctx)
	defer b.end()
	var res persist.Result
	clean := false
	if h.claim.owner == "" {
		if res, err = b.persist(lines); err == nil {
			clean, err = h.Transcript().appendClean(b, res)
		}
	}
	if err == nil && !clean {
		res, err = h.Transcript().writeAroundTails(&h.claim, b, lines)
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

// Commit makes everything that was written visible: an unfinished line as a
// provisional tail that the handle's next write goes on from, and a scratch copy
// in place of the transcript.
func (h *Handle) Commit(ctx context.Context) error {
	if err := h.mu.Acquire(ctx); err != nil {
		return err
	}
	defer h.mu.Unlock()
	defer h.Transcript().settleTruncation(ctx, false)
	return h.flush(ctx)
}

func (h *Handle) flush(ctx context.Context) error {
	if s := h.editing.Load(); s != nil {
		return s.commit(ctx, h.Transcript())
	}
	return h.flushTail(ctx)
}

func (h *Handle) flushTail(ctx context.Context) error {
	line := h.line.held
	if len(line) == h.flushed {
		if h.flushed > 0 {
			h.Transcript().renewClaim()
		}
		return nil
	}
	if err := cmp.Or(h.refused.err, h.checkStart(line)); err != nil {
		return err // no part of a refused line is stored
	}
	if mayHoldHeader(line) {
		defer h.Transcript().joinProject(ctx)
	}
	b := h.Transcript().newBatch(ctx)
	defer b.end()
	if _, err := h.Transcript().writeAroundTails(&h.claim, b, line); err != nil {
		return err
	}
	h.flushed = len(h.line.held)
	return nil
}

// Fsync is Commit, and then waits until the transcript's blobs, their directory,
// the transcript and its name are on the disk, in that order.
func (h *Handle) Fsync(ctx context.Context) error {
	t := h.Transcript()
	if err := h.Commit(ctx); err != nil {
		return err
	}
	if err := h.mu.Acquire(ctx); err != nil {
		return err
	}
	err := t.markSynced(ctx, &h.claim)
	h.mu.Unlock()
	if err != nil {
		return err
	}
	if err := t.syncBlobs(ctx); err != nil {
		return err
	}
	return ignoreMissing(t.atName(t.catalog.dir.SyncUp))
}

// Close flushes, and leaves an unfinished line for the next writer to go on from.
func (h *Handle) Close() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	err := h.flush(context.Background())
	h.endStream(context.Background())
	h.dropScratch()
	h.reader.Close()

	for closed := false; !closed; {
		t := h.Transcript()
		t.mu.Lock()
		delete(t.handles, h)
		if len(t.handles) == 0 {
			t.closeFile()
		}
		closed = t == h.Transcript()
		t.mu.Unlock()
	}
	if h.writable {
		h.Transcript().settleTruncation(context.Background(), true)
	}
	return err
}

func (h *Handle) endStream(ctx context.Context) {
	h.Transcript().releaseClaim(ctx, &h.claim)
	h.line.reset()
	h.flushed, h.refused, h.gap = 0, refusal{}, nil
}
