package journal

import (
	"bytes"
	"errors"
	"io"
	"os"
	"runtime"
	"sort"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/klauspost/compress/zstd"

	"agentfs/core/store"
)

const (
	// frameSize is the most text in a frame. Larger ones compress better. But a read
	// decodes a whole frame.
	frameSize      = 3 << 19
	maxStoredFrame = frameSize + 4<<10
	// framesAhead is how many are decoded for a reader that goes straight on.
	framesAhead = 3
)

// frame is one zstd frame: its range of the stored file, and of the compressed text.
type frame struct{ at, size, textAt, textSize int64 }

// pack is the compressed text of one chain. It never changes.
type pack struct {
	frames []frame
	table  storedRecord
	// readTo is where the last read ended.
	readTo atomic.Int64
}

func (p *pack) count() int {
	if p == nil {
		return 0
	}
	return len(p.frames)
}

func (p *pack) textSize() int64 {
	last := p.frames[len(p.frames)-1]
	return last.textAt + last.textSize
}

func (p *pack) hasParity() bool { return p.table.BlobSize > 0 }

// storedSize counts the frames, their table and their parity.
func (p *pack) storedSize() int64 { return p.table.textEnd() - p.frames[0].at }

func (p *pack) ratio() float64 { return float64(p.textSize()) / float64(p.storedSize()) }

func (p *pack) frameAt(off int64) int {
	return sort.Search(len(p.frames), func(i int) bool { return p.frames[i].textAt+p.frames[i].textSize > off })
}

// frameEnd takes and returns an offset as textSource has them, below 0.
func (p *pack) frameEnd(stored int64) int64 {
	fr := p.frames[p.frameAt(stored+p.textSize())]
	return fr.textAt + fr.textSize - p.textSize()
}

// read fills dst from an offset in the compressed text.
func (p *pack) read(f *store.File, dst []byte, off int64) (n int, err error) {
	skipped := off - p.readTo.Swap(off+int64(len(dst)))
	sequential := off > 0 && skipped >= 0 && skipped <= referenceSize
	for i := p.frameAt(off); n < len(dst); i++ {
		if i == len(p.frames) {
			return n, io.EOF
		}
		for ahead := i + 1; sequential && ahead <= i+framesAhead && ahead < len(p.frames); ahead++ {
			decoded.prepare(f, &p.frames[ahead])
		}
		e := decoded.acquire(&p.frames[i])
		if err = decoded.fill(f, e); errors.Is(err, os.ErrClosed) { // the reader that prepared it has gone
			decoded.release(e)
			e = decoded.acquire(&p.frames[i])
			err = decoded.fill(f, e)
		}
		if err == nil {
			n += copy(dst[n:], e.text[off+int64(n)-e.frame.textAt:])
		}
		decoded.release(e)
		if err != nil {
			return n, err
		}
		if sequential && i > 0 { // its buffer is in the processor's cache, and can take the next frame
			decoded.forget(&p.frames[i-1])
		}
	}
	return n, nil
}

// frameBuffer has room for a frame in either form.
type frameBuffer [maxStoredFrame]byte

var frameBuffers = sync.Pool{New: func() any { return new(frameBuffer) }}

// workers is how many frames are encoded or decoded at a time.
func workers() int { return min(runtime.GOMAXPROCS(0), 4) }

// The limits make it refuse a frame that claims more than fits the buffer it is given.
var decoder = sync.OnceValue(func() *zstd.Decoder {
	d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(workers()), zstd.WithDecodeAllCapLimit(true), // fails only for a bad option
		zstd.WithDecoderMaxMemory(4*frameSize), zstd.WithDecoderLowmem(false))
	return d
})

// decode returns the frame's text, in buf. It reads the frame into what buf has beyond
// maxStoredFrame, if that is enough.
func (fr *frame) decode(f *store.File, buf []byte) ([]byte, error) {
	buf, stored := buf[:maxStoredFrame:maxStoredFrame], buf[maxStoredFrame:]
	if int64(len(stored)) < fr.size {
		more := frameBuffers.Get().(*frameBuffer)
		defer frameBuffers.Put(more)
		stored = more[:]
	}
	_, err := f.ReadAt(stored[:fr.size], fr.at)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	var head zstd.Header
	if err == nil && head.Decode(stored[:fr.size]) == nil && head.HasCheckSum {
		text, err := decoder().DecodeAll(stored[:fr.size], buf[:0])
		if err == nil && int64(len(text)) == fr.textSize {
			return text, nil
		}
	}
	return nil, store.Errorf(syscall.EIO, "it has a damaged frame of compressed text at stored offset %d"+repairAdvice, fr.at)
}

// Verify reads what Refresh does not: every frame, the table's second copy and the parity.
func (j *Journal) Verify(f *store.File) error {
	p := j.pack
	if p == nil {
		return nil
	}
	buf := frameBuffers.Get().(*frameBuffer)
	defer frameBuffers.Put(buf)
	for i := range p.frames {
		if _, err := p.frames[i].decode(f, buf[:]); err != nil {
			return err
		}
	}
	half := p.table.tableSize()
	data := make([]byte, skipSize+recordSize+2*half)
	if _, err := f.ReadAt(data, p.table.at-skipSize); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if tables := data[skipSize+recordSize:]; !bytes.Equal(tables[:half], tables[half:]) || !bytes.HasPrefix(data, skipHeader(p.table)) {
		return store.Errorf(syscall.EIO, "it has damage in the table of its compressed text, and still reads whole")
	}
	if !p.hasParity() {
		return nil
	}
	return verifyParity(f, parityRange{j.head.Salt, p.table.at, p.frames[0].at, p.table.textAt() + 2*half})
}
