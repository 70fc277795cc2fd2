package history

import (
	"context"
	"errors"
	"io"
	"math"
	"os"
	"sort"
	"syscall"

	"agentfs/core/internal/wait"
	"agentfs/core/sessions"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

var errChanged = store.Errorf(syscall.EIO, "the session keeps being rewritten while it is read")

// Handle is an open Page. It follows the session as that grows, is renamed
// or is removed, and is safe for concurrent use.
type Handle struct {
	page   *Page
	handle transcript.Handle

	mu         wait.Mutex // guards the rest
	generation uint64
	text       []byte // one chunk, of whole lines only unless version is current
	start      int64  // of text
	next       position
	version    transcript.Version
}

// Open opens the page. It renders nothing yet.
func (p *Page) Open(ctx context.Context) (*Handle, error) {
	h, err := p.session.Transcript().OpenHandle(ctx, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	return &Handle{page: p, handle: h}, nil
}

// Close releases the session's file.
func (r *Handle) Close() error { return r.handle.Close() }

// Pread reads the text, as io.ReaderAt does.
func (r *Handle) Pread(ctx context.Context, p []byte, off int64) (n int, err error) {
	if off < 0 {
		return 0, store.Errorf(syscall.EINVAL, "negative offset")
	}
	if err := r.mu.Acquire(ctx); err != nil {
		return 0, err
	}
	defer r.mu.Unlock()
	for range 8 {
		var x index
		if x, err = r.page.current(ctx); err != nil {
			return 0, err
		}
		if n, err = r.read(ctx, &x, p, off); !errors.Is(err, errChanged) {
			x.models.fill(p[:n], off)
			break
		}
		r.page.discard(x.generation)
	}
	return n, err
}

func (r *Handle) read(ctx context.Context, x *index, p []byte, off int64) (n int, err error) {
	if r.generation != x.generation {
		r.generation, r.text, r.start, r.next = x.generation, nil, 0, position{}
	} else if r.version != x.version {
		r.text = r.text[:r.next.text-r.start]
	}
	r.version = x.version
	for n < len(p) {
		at := off + int64(n)
		if at >= x.size {
			return n, io.EOF
		}
		if at >= r.start && at < r.start+int64(len(r.text)) {
			n += copy(p[n:], r.text[at-r.start:])
		} else if err := r.fill(ctx, x, at); err != nil {
			return 0, err
		}
	}
	return n, nil
}

// fill renders a chunk at or before the offset at. It goes on from the last
// one if it can, so a follower pays only for new lines.
func (r *Handle) fill(ctx context.Context, x *index, at int64) error {
	from := x.before(at)
	for _, known := range []position{r.next, x.settled} {
		if known.text <= at && known.stored > from.stored {
			from = known
		}
	}
	goal := position{stored: x.version.TextSize, text: x.size}
	if i := sort.Search(len(x.marks), func(i int) bool { return x.marks[i].stored > from.stored }); i < len(x.marks) {
		goal = x.marks[i]
	}
	p := renderer{position: from, session: x.name}
	if cap(r.text) <= 4*chunkSize {
		p.out = r.text
	}
	settled, err := r.page.render(&p, transcript.ReaderAt(ctx, r.handle.PreadText), goal.stored)
	r.text, r.start, r.next = p.out, from.text, settled
	// A change since the version was taken shows here.
	if err == nil && (p.stored == from.stored || p.text > goal.text ||
		p.stored == goal.stored && p.text != goal.text || p.stored < goal.stored && p.stored != settled.stored) {
		err = errChanged
	}
	if err != nil {
		r.generation = 0
	}
	return err
}

// discard drops an index that has proved wrong.
func (p *Page) discard(generation uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.index.generation == generation {
		p.index = index{generation: generation + 1}
	}
}

// Print writes a session's text to w.
func Print(ctx context.Context, w io.Writer, e sessions.Entry) error {
	p := &Page{session: e.Session, slots: make(chan struct{}, 1)}
	p.name.Store(&e.Name)
	h, err := p.Open(ctx)
	if err != nil {
		return err
	}
	defer h.Close()
	_, err = io.Copy(w, io.NewSectionReader(transcript.ReaderAt(ctx, h.Pread), 0, math.MaxInt64))
	return err
}
