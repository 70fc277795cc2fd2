package journal

import (
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"agentfs/core/store"
)

const (
	// cachedFrames bounds the decoded frames of all files together.
	cachedFrames = 20
	// cacheLife is how long they are kept after the last one was added.
	cacheLife = 5 * time.Second
)

var (
	frameCache, _ = lru.NewWithEvict(cachedFrames, func(_ *frame, e *cachedFrame) { e.recycle() }) // fails only for a size below 1
	cacheExpiry   = time.AfterFunc(cacheLife, frameCache.Purge)
	// decodeSlots has an element for each frame that is being decoded.
	decodeSlots = make(chan struct{}, workers())
)

// cachedFrame is a frame's text, decoded on first use. An error is not cached.
type cachedFrame struct {
	frame *frame

	mu   sync.Mutex // guards the rest
	buf  *frameBuffer
	text []byte // in buf, or nil
}

func cached(fr *frame) *cachedFrame {
	e, ok := frameCache.Get(fr)
	if !ok {
		e = &cachedFrame{frame: fr}
		frameCache.Add(fr, e)
		cacheExpiry.Reset(cacheLife)
	}
	return e
}

// read copies the frame's text from the offset off on.
func (e *cachedFrame) read(f *store.File, dst []byte, off int64) (_ int, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.text == nil {
		decodeSlots <- struct{}{}
		e.buf = frameBuffers.Get().(*frameBuffer)
		e.text, err = e.frame.decode(f, e.buf)
		<-decodeSlots
	}
	if err != nil {
		return 0, err
	}
	return copy(dst, e.text[off:]), nil
}

// recycle returns the buffer to the pool. As garbage, buffers would double the cache's memory.
func (e *cachedFrame) recycle() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.buf != nil {
		frameBuffers.Put(e.buf)
	}
	e.buf, e.text = nil, nil
}

// prefetch starts to decode a frame, unless it is cached or every slot is taken.
func prefetch(f *store.File, fr *frame) {
	if frameCache.Contains(fr) || len(decodeSlots) == cap(decodeSlots) {
		return
	}
	e := cached(fr)
	go func() {
		if frameCache.Contains(fr) { // the reader may have passed it before this goroutine ran
			_, _ = e.read(f, nil, 0) // the reader tries again, and reports the error
		}
	}()
}
