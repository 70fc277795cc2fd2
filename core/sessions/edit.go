package sessions

import (
	"io"
	"sync/atomic"
	"syscall"

	"agentfs/core/store"
)

// scratch is a handle's private copy of the transcript as it reads.
type scratch struct {
	file  *store.File
	size  atomic.Int64
	dirty bool
	// base is the state of the stored file that the copy stands for.
	base version
}

// edit gives the handle a scratch copy, and translates one of its offsets.
func (h *Handle) edit(off int64) (*scratch, int64, error) {
	if !h.writable {
		return nil, 0, store.Errorf(syscall.EBADF, "the transcript is open for reading")
	}
	off, err := h.own.presented(off)
	if s := h.editing.Load(); s != nil || err != nil {
		return s, off, err
	}
	if err := h.flushTail(); err != nil {
		return nil, 0, err
	}
	s := new(scratch)
	var size int64
	err = h.t.view(func() error {
		x := &h.t.index
		s.base, size = version{x.stamp.Inode, x.stamp.Size, x.whole}, x.Size(x.stamp.Size)
		return nil
	})
	if err == nil {
		err = checkGap(off, size)
	}
	if err == nil {
		s.file, err = h.t.catalog.store.Scratch()
	}
	if err != nil {
		return nil, 0, err
	}
	if size, err = io.CopyBuffer(struct{ io.Writer }{s.file}, io.NewSectionReader(committed{h}, 0, size), make([]byte, maxPiece)); err != nil {
		_ = s.file.Close()
		return nil, 0, err
	}
	s.size.Store(size)
	h.endStream()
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

func (s *scratch) commit(t *Transcript) error {
	if !s.dirty {
		return nil
	}
	base, err := t.replace(io.NewSectionReader(s.file, 0, s.size.Load()), &s.base)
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

// Truncate sets the size. To 0 it acts at once; to any other it works on a
// scratch copy, which replaces the transcript at the next Flush.
func (h *Handle) Truncate(size int64) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if size == 0 && h.writable {
		if err := h.t.empty(); err != nil {
			return err
		}
		h.endStream()
		h.dropScratch()
		h.own = ownOffsets{}
		return nil
	}
	if h.editing.Load() == nil {
		// cp and rsync end by truncating to what they wrote.
		if atEnd, err := h.isAppend(size); atEnd || err != nil {
			return err
		}
	}
	s, size, err := h.edit(size)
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
