package history

import (
	"context"
	"io"
	"os"
	"sort"
	"sync/atomic"

	"agentfs/core/internal/wait"
	"agentfs/core/sessions"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

const (
	// chunkSize is how much is rendered at a time, stored or as text, and so the
	// distance between checkpoints.
	chunkSize  = 256 << 10
	readBuffer = 64 << 10
)

// Page is one session as text. It keeps checkpoints, not the text, and is safe
// for concurrent use.
type Page struct {
	session *sessions.Session
	slots   chan struct{}          // the tree's
	name    atomic.Pointer[string] // under sessions/, for links

	mu    wait.Mutex // guards index
	index index
}

// index describes the text of one version of the transcript.
type index struct {
	generation uint64 // changes unless the transcript only grew
	name       string
	version    transcript.Version
	marks      []position // checkpoints after the start
	settled    position   // after the last LF
	// These count the records of a line that has no LF yet.
	size   int64
	models models
}

// Session returns the session's unique name in its catalog.
func (p *Page) Session() string { return *p.name.Load() }

// Stat returns the stored file's stamp, with the Size of the text. It renders
// what was added since the last call.
func (p *Page) Stat(ctx context.Context) (store.Stamp, error) {
	x, err := p.current(ctx)
	if err != nil {
		return store.Stamp{}, err
	}
	stamp, err := p.session.Transcript().Describe(ctx)
	stamp.Size = x.size
	return stamp, err
}

// current returns an index that is up to date.
func (p *Page) current(ctx context.Context) (index, error) {
	if err := p.mu.Acquire(ctx); err != nil {
		return index{}, err
	}
	defer p.mu.Unlock()
	x, name, source := p.index, p.Session(), p.session.Transcript()
	version, err := source.Version(ctx)
	if err != nil || version == x.version && name == x.name {
		return x, err
	}
	if grew, err := source.OnlyGrew(ctx, x.version); err != nil {
		return x, err
	} else if !grew || name != x.name {
		x = index{generation: x.generation + 1}
	}
	h, err := source.OpenHandle(ctx, os.O_RDONLY)
	if err != nil {
		return x, err
	}
	defer h.Close()
	x.name, x.version = name, version
	if err = p.extend(&x, transcript.ReaderAt(ctx, h.PreadText)); err == nil {
		p.index = x
	}
	return x, err
}

// extend renders from the settled position to the end, and keeps no text.
func (p *Page) extend(x *index, stored io.ReaderAt) error {
	r := renderer{position: x.settled, session: x.name}
	for x.size, x.models = r.text, r.models; r.stored < x.version.TextSize; {
		before := r.stored
		settled, err := p.render(&r, stored, x.version.TextSize)
		if err != nil || r.stored == before { // cut short by another program
			return err
		}
		x.settled, x.size, x.models = settled, r.text, r.models
		if last := x.before(settled.text); settled.stored-last.stored >= chunkSize || settled.text-last.text >= chunkSize {
			x.marks = append(x.marks, settled)
		}
	}
	return nil
}

// render is renderer.render for one caller of a few at a time, which bounds memory.
func (p *Page) render(r *renderer, stored io.ReaderAt, end int64) (settled position, err error) {
	p.slots <- struct{}{}
	defer func() { <-p.slots }()
	return r.render(stored, end)
}

// render replaces p.out with the next chunk of text, and returns the position
// after its last LF.
func (p *renderer) render(stored io.ReaderAt, end int64) (settled position, err error) {
	lines := newLineReader(stored, p.stored, end, readBuffer)
	p.out, settled = p.out[:0], p.position
	for stop := p.stored + chunkSize; p.stored < stop && len(p.out) < chunkSize; {
		l, err := lines.next()
		if err != nil || l.size == 0 {
			return settled, err
		}
		if p.add(l); !l.ended {
			break
		}
		settled = p.position
	}
	return settled, nil
}

// before returns the last checkpoint at or before an offset in the text.
func (x *index) before(offset int64) position {
	if n := sort.Search(len(x.marks), func(i int) bool { return x.marks[i].text > offset }); n > 0 {
		return x.marks[n-1]
	}
	return position{}
}
