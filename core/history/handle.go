package history

import (
	"context"
	"errors"
	"io"
	"sort"
	"strings"
	"sync"
	"syscall"

	"agentfs/core/internal/cache"
	"agentfs/core/internal/wait"
	"agentfs/core/store"
)

// buffers are shared, since grep opens one page after another.
var buffers = sync.Pool{New: func() any { return new(cache.Buffer) }}

// Handle is an open Page. It follows the transcript as that grows, is renamed or is
// removed, and is safe for concurrent use.
type Handle struct {
	page *Page
	view View
	file openSource // keeps the transcript readable

	mu wait.Mutex // guards the rest
	// top is the one that the page had when it was opened. The body stays at its offset after it,
	// also when the page gets a longer top, so that a follower sees no text twice.
	top   string
	buf   *cache.Buffer
	chunk uint64 // the id of the one in text
	text  []byte
}

// Open opens a view of the page.
func (p *Page) Open(ctx context.Context, view View) (*Handle, error) {
	f, err := p.Conversation().source.open(ctx)
	if err != nil {
		return nil, err
	}
	h := &Handle{page: p, view: view, file: f, buf: buffers.Get().(*cache.Buffer)}
	if _, err := h.current(ctx); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return h, nil
}

// current returns what the handle reads now. The caller holds mu.
func (h *Handle) current(ctx context.Context) (snapshot, error) {
	now, err := h.page.current(ctx, h.view, &h.file)
	if err != nil {
		return snapshot{}, err
	}
	// A top names the models once it has a body. Without one, no offset can move.
	noBody := !strings.Contains(h.top, "\n"+modelsLabel) || now.body.size(h.view) == 0
	if noBody || len(now.top) == len(h.top) {
		h.top = now.top
	}
	s := *now
	s.top = h.top
	return s, nil
}

// Stat describes the text that this handle reads.
func (h *Handle) Stat(ctx context.Context) (Info, error) {
	if err := h.mu.Acquire(ctx); err != nil {
		return Info{}, err
	}
	defer h.mu.Unlock()
	s, err := h.current(ctx)
	if err != nil {
		return Info{}, err
	}
	return s.info(), nil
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
func (h *Handle) Pread(ctx context.Context, p []byte, off int64) (n int, err error) {
	if err := h.mu.Acquire(ctx); err != nil {
		return 0, err
	}
	defer h.mu.Unlock()
	if off < 0 || h.buf == nil {
		return 0, store.Errorf(syscall.EINVAL, "the offset is negative, or the page is closed")
	}
	err = h.page.retryIfLost(func() (*layout, error) {
		s, err := h.current(ctx)
		if err == nil {
			n, err = h.read(s.body, p, off)
		}
		return s.body, err
	})
	return n, err
}

// read is Pread for one body.
func (h *Handle) read(body *layout, p []byte, off int64) (n int, err error) {
	n = copy(p, h.top[min(off, int64(len(h.top))):])
	for n < len(p) {
		at := off + int64(n-len(h.top))
		if at >= body.size(h.view) {
			return n, io.EOF
		}
		c := body.Chunks[sort.Search(len(body.Chunks), func(i int) bool { return body.Chunks[i].End[h.view] > at })]
		if h.chunk != c.Blob.ID {
			h.chunk = 0
			if h.text, err = c.part(h.page.tree.cache, int(h.view), h.buf); err != nil {
				return 0, err
			}
			h.chunk = c.Blob.ID
		}
		size := c.Size[h.view]
		n += copy(p[n:], h.text[size-int(c.End[h.view]-at):size])
	}
	return n, nil
}
