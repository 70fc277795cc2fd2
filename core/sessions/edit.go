package sessions

import (
	"context"
	"io"
	"sync/atomic"
	"syscall"

	"agentfs/core/store"
	"agentfs/core/transcript"
)

// scratch is a handle's private copy of the transcript as it reads.
type scratch struct {
	file  *store.File
	size  atomic.Int64
	dirty bool
	// base is the version that the copy was made from.
	base transcript.Version
}

// edit gives the handle a scratch copy, and translates one of its offsets.
func (h *Handle) edit(ctx context.Context, off int64) (*scratch, int64, error) {
	if !h.writable {
		return nil, 0, store.Errorf(syscall.EBADF, "the transcript is open for reading")
	}
	off, err := h.own.presented(off)
	if s := h.editing.Load(); s != nil || err != nil {
		return s, off, err
	}
	if err := h.flushTail(ctx); err != nil {
		return nil, 0, err
	}
	s := new(scratch)
	s.base, err = h.Transcript().Version(ctx)
	size := s.base.Size
	if err == nil {
		err = checkGap(off, size)
	}
	if err == nil {
		s.file, err = h.Transcript().catalog.store.Scratch()
	}
	if err != nil {
		return nil, 0, err
	}
	if size, err = io.CopyBuffer(struct{ io.Writer }{s.file}, io.NewSectionReader(transcript.ReaderAt(ctx, h.readCommitted), 0, size), make([]byte, maxPiece)); err != nil {
		_ = s.file.Close()
		return nil, 0, err
	}
	s.size.Store(size)
	h.endStream(ctx)
	h.editing.Store(s)
	return s, off, nil
}

// checkGap refuses at once a hole that would read as a line over the limit.
func checkGap(off, size int64) error {
	if off-size > MaxLine {
		return errLineTooLong
	}
	return nil
}

func (s *scratch) writeAt(p []byte, off int64) (int, error) {
	if err := checkGap(off, s.size.Load()); err != nil {
		return 0, err
	}
	n, err := s.file.WriteAt(p, off)
	if n > 0 {
		s.size.Store(max(s.size.Load(), off+int64(n)))
		s.dirty = true
	}
	return n, err
}

func (s *scratch) commit(ctx context.Context, t *Transcript) error {
	if !s.dirty {
		return nil
	}
	base, err := t.Rewrite(ctx, s.base, io.NewSectionReader(s.file, 0, s.size.Load()))
	if err == nil {
		s.base, s.dirty = base, false
	}
	return err
}

func (h *Handle) dropScratch() {
	if s := h.editing.Swap(nil); s != nil {
		_ = s.file.Close()
	}
}

// EditSize returns the size of the handle's scratch copy, if it has one.
func (h *Handle) EditSize() (size int64, editing bool) {
	if s := h.editing.Load(); s != nil {
		return s.size.Load(), true
	}
	return 0, false
}

// Ftruncate sets the size. To 0 it acts at once; to any other it works on a
// scratch copy, which replaces the transcript at the next Commit.
func (h *Handle) Ftruncate(ctx context.Context, size int64) error {
	if err := h.mu.Acquire(ctx); err != nil {
		return err
	}
	defer h.mu.Unlock()
	if size == 0 && h.writable {
		if err := h.Transcript().truncate(ctx); err != nil {
			return err
		}
		h.endStream(ctx)
		h.dropScratch()
		h.own = ownOffsets{}
		return nil
	}
	if h.editing.Load() == nil {
		// cp and rsync end by truncating to what they wrote.
		if atEnd, err := h.isAppend(ctx, size); atEnd || err != nil {
			return err
		}
	}
	s, size, err := h.edit(ctx, size)
	if err == nil {
		err = checkGap(size, s.size.Load())
	}
	if err == nil {
		err = s.file.Truncate(size)
	}
	if err == nil {
		s.size.Store(size)
		s.dirty = true
	}
	return err
}
