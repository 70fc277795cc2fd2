package history

import (
	"context"
	"io"
	"math"
	"sort"
	"strings"
	"sync"
	"syscall"

	"agentfs/core/internal/cache"
	"agentfs/core/internal/wait"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

var errLost = store.Errorf(syscall.EIO, "the page's text keeps being removed from the cache while it is read")

// buffers are shared, since grep opens one page after another.
var buffers = sync.Pool{New: func() any { return new(cache.Buffer) }}

// Handle is an open Page. It follows the transcript as that grows, is renamed or is
// removed, and is safe for concurrent use.
type Handle struct {
	page *Page
	file openSource // keeps the transcript readable

	mu wait.Mutex // guards the rest
	// top is the one that the reader has seen. The body stays at its offset after it,
	// also when the page gets a longer top, so that a follower sees no text twice.
	top   string
	buf   *cache.Buffer
	chunk uint64 // the id of the one in text
	text  []byte
}

// Open opens the page. It renders nothing yet.
func (p *Page) Open(ctx context.Context) (*Handle, error) {
	f, err := p.conversation().source.open(ctx)
	if err != nil {
		return nil, err
	}
	return &Handle{page: p, file: f, buf: buffers.Get().(*cache.Buffer)}, nil
}

// Close releases the transcript. It must be the last call.
func (h *Handle) Close() error {
	if h.buf != nil && len(h.text) <= 2*chunkSize {
		buffers.Put(h.buf)
	}
	h.buf, h.chunk, h.text = nil, 0, nil
	return h.file.Close()
}

// Pread reads the text, as io.ReaderAt does.
func (h *Handle) Pread(ctx context.Context, p []byte, off int64) (int, error) {
	if err := h.mu.Acquire(ctx); err != nil {
		return 0, err
	}
	defer h.mu.Unlock()
	if off < 0 || h.buf == nil {
		return 0, store.Errorf(syscall.EINVAL, "the offset is negative, or the page is closed")
	}
	for range 8 {
		v, err := h.page.current(ctx, &h.file)
		if err != nil {
			return 0, err
		}
		// Until it has the models, a top only grows.
		if off == 0 || len(v.top) == len(h.top) || !strings.Contains(h.top, "\n"+modelsLabel) {
			h.top = v.top
		}
		if n, ok := h.read(v.body, p, off); ok && n < len(p) {
			return n, io.EOF
		} else if ok {
			return n, nil
		}
		h.page.discard(v.body)
	}
	return 0, errLost
}

// read fails if the cache has lost a chunk.
func (h *Handle) read(body *layout, p []byte, off int64) (n int, ok bool) {
	n = copy(p, h.top[min(off, int64(len(h.top))):])
	for at := off + int64(n-len(h.top)); n < len(p) && at < body.size(); at = off + int64(n-len(h.top)) {
		c := body.Chunks[sort.Search(len(body.Chunks), func(i int) bool { return body.Chunks[i].End > at })]
		if h.chunk != c.Blob.ID {
			h.chunk = 0
			if h.text, _, ok = c.read(h.page.tree.cache, h.buf); !ok {
				return 0, false
			}
			h.chunk = c.Blob.ID
		}
		n += copy(p[n:], h.text[c.Size-int(c.End-at):])
	}
	return n, true
}

// Print writes the page to w.
func (p *Page) Print(ctx context.Context, w io.Writer) error {
	h, err := p.Open(ctx)
	if err != nil {
		return err
	}
	defer h.Close()
	_, err = io.Copy(w, io.NewSectionReader(transcript.ReaderAt(ctx, h.Pread), 0, math.MaxInt64))
	return err
}
