package sessions

import (
	"bytes"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"agentfs/core/store"
)

const (
	// MaxLine is the longest line that can be written, without its LF.
	MaxLine = 256 << 20
	// MaxUnfinished bounds the memory of all lines that have no LF yet.
	MaxUnfinished = 512 << 20

	// maxPiece is the most that a lineBuffer takes at a time.
	maxPiece = 1 << 20
	// Past heapLine a line moves to its own mapping, which grows without copies
	// and goes back to the system the moment the line is done.
	heapLine = 4 << 20
)

var (
	errLineTooLong = store.Errorf(syscall.EFBIG, "a line is longer than the limit of %d MiB", MaxLine>>20)
	errTooMuchHeld = store.Errorf(syscall.ENOMEM, "unfinished lines have reached their limit of %d MiB together", MaxUnfinished>>20)
)

var lineBuffers = sync.Pool{New: func() any { return new([]byte) }}

// lineBuffer turns a stream of pieces into whole lines.
type lineBuffer struct {
	total  *atomic.Int64 // the catalog's count of held bytes
	held   []byte
	pooled *[]byte // where held came from, unless it is mapped
}

// feed takes at most maxPiece bytes, and passes the lines that they complete to
// commit. After an error the buffer is as it was.
func (b *lineBuffer) feed(p []byte, commit func(lines []byte) error) error {
	first, held := bytes.IndexByte(p, '\n'), len(b.held)
	lines, rest := p[:0], p
	if first >= 0 {
		n := lastLineStart(p)
		lines, rest = p[:n], p[n:]
	} else {
		first = len(p)
	}
	switch {
	case held+first > MaxLine:
		return errLineTooLong
	case len(rest) > 0 && b.total.Load()+int64(len(rest)) > MaxUnfinished:
		return errTooMuchHeld
	case len(lines) == 0:
		return b.add(rest)
	case held > 0:
		if err := b.add(lines); err != nil {
			return err
		}
		lines = b.held
	}
	if err := commit(lines); err != nil {
		b.resize(held)
		return err
	}
	b.reset()
	return b.add(rest)
}

func (b *lineBuffer) add(p []byte) error {
	switch {
	case len(p) == 0:
		return nil
	case b.held == nil:
		b.pooled = lineBuffers.Get().(*[]byte)
		b.held = (*b.pooled)[:0]
	case b.pooled != nil && len(b.held)+len(p) > heapLine:
		mapped, err := syscall.Mmap(-1, 0, MaxLine+maxPiece, syscall.PROT_NONE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
		if err != nil {
			return errNoMemory(err)
		}
		if err := makeWritable(mapped, len(b.held)+len(p)); err != nil {
			_ = syscall.Munmap(mapped)
			return err
		}
		mapped = append(mapped[:0], b.held...)
		b.release()
		b.held = mapped
	case b.pooled == nil:
		if err := makeWritable(b.held, len(b.held)+len(p)); err != nil {
			return err
		}
	}
	b.held = append(b.held, p...)
	b.total.Add(int64(len(p)))
	return nil
}

// makeWritable opens the start of a mapping for use. Only that part counts
// against a limit on the process's memory.
func makeWritable(mapped []byte, size int) error {
	if err := unix.Mprotect(mapped[:size], unix.PROT_READ|unix.PROT_WRITE); err != nil {
		return errNoMemory(err)
	}
	return nil
}

func errNoMemory(cause error) error {
	return store.Errorf(syscall.ENOMEM, "no memory for a long line: %v", cause)
}

func (b *lineBuffer) resize(n int) {
	b.total.Add(int64(n - len(b.held)))
	b.held = b.held[:n]
}

func (b *lineBuffer) reset() {
	b.resize(0)
	b.release()
}

func (b *lineBuffer) release() {
	if b.pooled != nil {
		*b.pooled = b.held
		lineBuffers.Put(b.pooled)
	} else if b.held != nil {
		_ = syscall.Munmap(b.held[:cap(b.held)])
	}
	b.held, b.pooled = nil, nil
}
