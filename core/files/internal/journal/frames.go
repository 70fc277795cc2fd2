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
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/klauspost/compress/zstd"

	"agentfs/core/store"
)

const (
	// frameSize is the most text in a frame. Larger ones compress better. But a read
	// decodes a whole frame, and one wrong bit costs one.
	frameSize      = 3 << 19
	maxStoredFrame = frameSize + 4<<10
	// cachedFrames bounds the decoded frames of all files together.
	cachedFrames = 24
	// cacheLife is how long they outlast the last read.
	cacheLife = 5 * time.Second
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

// storedSize counts the frames and their table.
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
		if decoded.release(e); err != nil {
			return n, err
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

// decode returns the frame's text, in buf. With a textSize of 0, any will do.
func (fr *frame) decode(f *store.File, buf *frameBuffer) ([]byte, error) {
	stored := frameBuffers.Get().(*frameBuffer)
	defer frameBuffers.Put(stored)
	_, err := f.ReadAt(stored[:fr.size], fr.at)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	var head zstd.Header
	if err == nil && head.Decode(stored[:fr.size]) == nil && head.HasCheckSum {
		text, err := decoder().DecodeAll(stored[:fr.size], buf[:0])
		if err == nil && (fr.textSize == 0 || int64(len(text)) == fr.textSize) {
			return text, nil
		}
	}
	return nil, store.Errorf(syscall.EIO, "%s has a damaged frame of compressed text at stored offset %d", f.Name(), fr.at)
}

// Verify reads what Refresh does not: every frame, and the table's second copy.
func (j *Journal) Verify(f *store.File) error {
	p := j.pack
	if p == nil {
		return nil
	}
	buf := frameBuffers.Get().(*frameBuffer)
	defer frameBuffers.Put(buf)
	for i := range p.frames {
		if _, err := p.frames[i].decode(f, buf); err != nil {
			return err
		}
	}
	data, half := make([]byte, skipSize+recordSize+p.table.Text), p.table.Text/2
	if _, err := f.ReadAt(data, p.table.at-skipSize); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if tables := data[skipSize+recordSize:]; !bytes.Equal(tables[:half], tables[half:]) || !bytes.HasPrefix(data, skipHeader(p.table)) {
		return store.Errorf(syscall.EIO, "%s has damage in the table of its compressed text, and still reads whole", f.Name())
	}
	return nil
}

// frameCache holds decoded frames. It reuses their buffers, since as garbage they
// would double the memory that it takes.
type frameCache struct {
	mu      sync.Mutex // guards entries, used and each entry's users
	entries *simplelru.LRU[*frame, *cachedFrame]
	used    bool // since expire last looked
	// slots has an element for each frame that is being decoded.
	slots chan struct{}
}

type cachedFrame struct {
	frame *frame
	users int // the cache is one

	once sync.Once
	buf  *frameBuffer
	text []byte
	err  error
}

var decoded = frameCache{slots: make(chan struct{}, workers())}

func (c *frameCache) acquire(fr *frame) *cachedFrame {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.used = true; c.entries == nil {
		c.entries, _ = simplelru.NewLRU(cachedFrames, func(_ *frame, e *cachedFrame) { e.drop() }) // fails only for a size below 1
		time.AfterFunc(cacheLife, c.expire)
	}
	e, ok := c.entries.Get(fr)
	if !ok {
		e = &cachedFrame{frame: fr, users: 1}
		c.entries.Add(fr, e)
	}
	e.users++
	return e
}

func (c *frameCache) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.used {
		c.used = false
		time.AfterFunc(cacheLife, c.expire)
		return
	}
	c.entries.Purge()
	c.entries = nil
}

func (c *frameCache) fill(f *store.File, e *cachedFrame) error {
	e.once.Do(func() {
		c.slots <- struct{}{}
		defer func() { <-c.slots }()
		e.buf = frameBuffers.Get().(*frameBuffer)
		e.text, e.err = e.frame.decode(f, e.buf)
	})
	return e.err
}

// prepare starts to decode a frame, unless it is known or every slot is taken.
func (c *frameCache) prepare(f *store.File, fr *frame) {
	c.mu.Lock()
	needless := c.entries == nil || c.entries.Contains(fr) || len(c.slots) == cap(c.slots)
	c.mu.Unlock()
	if !needless {
		e := c.acquire(fr)
		go func() {
			_ = c.fill(f, e) // the read itself will report it
			c.release(e)
		}()
	}
}

func (c *frameCache) release(e *cachedFrame) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.err != nil && c.entries != nil { // its cause may pass
		c.entries.Remove(e.frame)
	}
	e.drop()
}

func (e *cachedFrame) drop() {
	if e.users--; e.users == 0 && e.buf != nil {
		frameBuffers.Put(e.buf)
	}
}
