package journal

import (
	"os"
	"runtime"
	"sync"
	"time"
	"unsafe"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sys/unix"

	"agentfs/core/store"
)

const (
	// cachedFrames bounds the decoded frames of all files together.
	cachedFrames = 20
	// cacheLife is how long they outlast the last read.
	cacheLife = 5 * time.Second

	hugePage = 2 << 20
)

// pageBuffer is one huge page, where the system has those. First touching 500
// small ones takes longer than decoding a frame into them. Its bytes last only as
// long as the pageBuffer is referred to.
type pageBuffer struct{ bytes []byte }

var pageBuffers sync.Pool

func newPageBuffer() (*pageBuffer, error) {
	if b, ok := pageBuffers.Get().(*pageBuffer); ok {
		return b, nil
	}
	mapped, err := unix.Mmap(-1, 0, 2*hugePage, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	aligned := -uintptr(unsafe.Pointer(&mapped[0])) % hugePage
	b := &pageBuffer{mapped[aligned : aligned+hugePage]}
	adviseHugePage(b.bytes)
	runtime.AddCleanup(b, func(mapped []byte) { _ = unix.Munmap(mapped) }, mapped)
	return b, nil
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
	buf  *pageBuffer
	text []byte
	err  error
}

var decoded = frameCache{slots: make(chan struct{}, workers())}

func (c *frameCache) acquire(fr *frame) *cachedFrame {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.used = true
	if c.entries == nil {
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
		e.buf, e.err = newPageBuffer()
		if e.err == nil {
			e.text, e.err = e.frame.decode(f, e.buf.bytes)
		}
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

func (c *frameCache) forget(fr *frame) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries != nil {
		c.entries.Remove(fr)
	}
}

func (c *frameCache) release(e *cachedFrame) {
	if e.err != nil { // its cause may pass
		c.forget(e.frame)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	e.drop()
}

func (e *cachedFrame) drop() {
	e.users--
	if e.users == 0 && e.buf != nil {
		pageBuffers.Put(e.buf)
	}
}
