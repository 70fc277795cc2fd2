package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/vmihailenco/msgpack/v5"

	"agentfs/core/conversation"
	"agentfs/core/internal/cache"
	"agentfs/core/internal/wait"
	"agentfs/core/store"
)

const (
	// A chunk ends at the first line after chunkSize of text, or four times that of the
	// transcript. Large chunks compress better, but the last one is rendered again after
	// each append, so a page that grows by little gets small ones.
	chunkSize      = 1 << 20
	smallChunkSize = 128 << 10
)

// Page is one conversation as text: a top that is made for each use, and a body
// that is kept in the cache. It is safe for concurrent use.
type Page struct {
	tree *Tree
	key  uint64

	// The tree's mu guards these.
	source  source
	summary summary
	failed  store.Stamp // of the file when it could not be read
	// related says that a change to the file may change another's conversation.
	related bool

	placed atomic.Pointer[Conversation]
	mu     wait.Mutex // held while body is being brought up to date
	body   atomic.Pointer[layout]
	shown  [views]atomic.Pointer[snapshot]
}

// layout says where the body of a page is, for one version of its transcript.
type layout struct {
	Origin  origin
	Setting uint64 // the hash of the setting
	Totals  totals
	Chunks  []chunk
	// Checkpoint is the position after the first Final chunks, which an append leaves alone.
	Checkpoint cache.Blob
	Final      int
	// Partial says that the rendering stopped before the end.
	Partial bool
	// damage is the read error that it stopped at. It is not saved, so another process tries again.
	damage error
}

func (l *layout) size(view View) int64 {
	if len(l.Chunks) == 0 {
		return 0
	}
	return l.Chunks[len(l.Chunks)-1].End[view]
}

// blobs yields all that the layout has in the cache. It may be nil.
func (l *layout) blobs(yield func(cache.Blob) bool) {
	if l == nil || l.Final > 0 && !yield(l.Checkpoint) {
		return
	}
	for _, c := range l.Chunks {
		if !yield(c.Blob) {
			return
		}
	}
}

func (l *layout) describes(c *Conversation) bool {
	return l != nil && l.Origin.current(c.source) && l.Setting == c.setting.hash() && (!l.Partial || l.damage != nil)
}

func (s setting) hash() uint64 {
	hash := conversation.Hash(s.format.Name) + s.others<<8 + uint64(s.depth)<<2
	for i, set := range [...]bool{s.subagent, s.skipCopied} {
		if set {
			hash ^= 1 << i
		}
	}
	return hash
}

// snapshot is one view of a page at one moment.
type snapshot struct {
	of   *Conversation
	view View
	top  string
	body *layout
}

// Info describes one view of a page.
type Info struct {
	// Stamp is the stored transcript's, with the Size of the view's text, and the last turn as Modified.
	store.Stamp
	// Version is a hash that changes whenever the text does.
	Version uint64
}

func (s snapshot) info() Info {
	info := Info{Stamp: s.of.source.stamp, Version: xxhash.Sum64String(s.top)}
	info.Modified = s.of.LastTurn.UnixNano()
	info.Size = int64(len(s.top)) + s.body.size(s.view)
	for _, c := range s.body.Chunks {
		info.Version ^= c.Blob.ID * uint64(2*c.End[Full]+1) // the odd factor keeps equal chunks from cancelling out
	}
	return info
}

// Conversation returns what the page shows, as of the tree's last listing. It returns nil
// if the page is nil, or its file is no conversation.
func (p *Page) Conversation() *Conversation {
	if p == nil {
		return nil
	}
	return p.placed.Load()
}

// Stat describes a view. It renders what was added since the last call.
func (p *Page) Stat(ctx context.Context, view View) (Info, error) {
	s, err := p.current(ctx, view, nil)
	if last := p.shown[view].Load(); errors.Is(err, fs.ErrNotExist) && last != nil { // it may still be open
		return last.info(), nil
	}
	if err != nil {
		return Info{}, err
	}
	return s.info(), nil
}

// CachedStat is Stat as of the tree's last listing, if that needs no rendering. It reads nothing.
func (p *Page) CachedStat(view View) (_ Info, ok bool) {
	c, body := p.Conversation(), p.body.Load()
	if !body.describes(c) {
		return Info{}, false
	}
	return p.snapshot(c, body, view).info(), true
}

// current returns a view as it is now. held, if not nil, is used once the transcript has lost its name.
func (p *Page) current(ctx context.Context, view View, held *openSource) (*snapshot, error) {
	c, err := p.tree.recheck(ctx, p)
	if err != nil {
		return nil, err
	}
	body, err := p.update(ctx, c, held)
	if err != nil {
		return nil, err
	}
	return p.snapshot(c, body, view), nil
}

func (p *Page) snapshot(c *Conversation, body *layout, view View) *snapshot {
	s := p.shown[view].Load()
	if s == nil || s.of != c || s.body != body {
		s = &snapshot{of: c, view: view, top: top(c, body, view), body: body}
		p.shown[view].Store(s)
	}
	return s
}

// update returns a body for c, and renders what is missing of it.
func (p *Page) update(ctx context.Context, c *Conversation, held *openSource) (*layout, error) {
	if body := p.body.Load(); body.describes(c) {
		return body, nil
	}
	if err := p.mu.Acquire(ctx); err != nil {
		return nil, err
	}
	defer p.mu.Unlock()
	old, keepIn := p.body.Load(), p.tree.cache
	if old.describes(c) {
		return old, nil
	}
	f, err := c.source.open(ctx)
	if errors.Is(err, fs.ErrNotExist) && held != nil {
		f, keepIn = *held, nil // removed text must not come back to the disk
	} else if err != nil {
		return nil, err
	} else {
		defer f.Close()
	}
	body, err := p.render(ctx, c, f, old, keepIn)
	if body != nil && body != old {
		p.replace(old, body)
	}
	return body, err
}

// outputs are renderers' buffers. Growing one anew for each page raises a first search's peak memory.
var outputs = sync.Pool{New: func() any { return new([]byte) }}

// render goes on from old if it can. If it is interrupted, it returns what it has with the error.
func (p *Page) render(ctx context.Context, c *Conversation, f openSource, old *layout, keepIn *cache.Cache) (*layout, error) {
	if old == nil || old.Setting != c.setting.hash() {
		old = new(layout)
	}
	now, grew, err := f.since(ctx, old.Origin)
	if removed := errors.Is(err, fs.ErrNotExist); removed && old.Setting != 0 && !old.Partial {
		return old, nil
	} else if removed { // only its open handle can still be asked
		now.Version.TextSize = unknownSize
	} else if err != nil {
		return nil, err
	}
	body := &layout{Origin: now, Setting: c.setting.hash()}
	if grew && now.Version.TextSize == old.Origin.Version.TextSize && now.Version.Checksum == old.Origin.Version.Checksum && !old.Partial {
		*body = *old
		body.Origin, body.Origin.State = now, c.source.state
		return body, nil
	}
	var from position
	if grew && old.Final > 0 && c.setting.format.Normalize == nil {
		if saved, ok := p.tree.cache.Get(old.Checkpoint, 0, new(cache.Buffer)); ok && msgpack.Unmarshal(saved, &from) == nil {
			body.Chunks, body.Checkpoint, body.Final = slices.Clip(old.Chunks[:old.Final]), old.Checkpoint, old.Final
		} else {
			from = position{}
		}
	}
	if err := wait.Until(ctx, p.tree.takeSlot); err != nil {
		return nil, err
	}
	defer p.tree.freeSlot()
	text, size, err := f.text(ctx, c.setting.format, now.Version.TextSize)
	if err != nil && !errors.Is(err, syscall.EFBIG) { // the listing has refused that one
		return nil, err
	}
	limit := chunkSize
	if grew && size-old.Origin.Version.TextSize < smallChunkSize && c.setting.format.Normalize == nil && !old.Partial {
		limit = smallChunkSize
	}
	r, out := newRenderer(c.setting, from), outputs.Get().(*[]byte)
	r.out[Full].text = (*out)[:0]
	defer func() {
		*out = r.out[Full].text
		if cap(*out) <= 2*chunkSize {
			outputs.Put(out)
		}
	}()
	err = c.renderParts(ctx, r, text, size, func(text io.ReaderAt, size int64) error {
		return body.extend(ctx, r, text, size, limit, func(parts ...[]byte) cache.Blob { return keepIn.Put(p.key, parts...) })
	})
	body.Partial = err != nil || body.damage != nil
	if err == nil {
		body.Origin.State = c.source.state
	}
	return body, err
}

// extend adds chunks of about limit bytes, from the renderer's position to the offset end.
func (l *layout) extend(ctx context.Context, r *renderer, text io.ReaderAt, end int64, limit int, put func(...[]byte) cache.Blob) (err error) {
	checkpoint, final, began := r.position, l.Final, time.Now()
	readErr := conversation.EachLine(text, r.Offset, end, func(line conversation.Line) bool {
		r.add(line)
		if line.Ended && (r.written() >= limit || r.Offset-checkpoint.Offset >= 4*int64(limit)) {
			l.addChunk(r, put)
			checkpoint, final, err = r.position, len(l.Chunks), interrupted(ctx, began)
		}
		return err == nil
	})
	err = cmp.Or(err, readErr)
	if errors.Is(err, syscall.EIO) || errors.Is(err, syscall.EFBIG) { // what came before is still worth showing
		r.gap(fmt.Sprintf("The lines after line %d of %s cannot be read", r.Lines, r.transcriptLink()))
		l.damage, err = err, nil
	}
	l.addChunk(r, put)
	l.Totals = r.Totals
	if final > l.Final && !r.severalFiles { // a checkpoint is a position in one file
		l.Checkpoint, l.Final = put(encode(checkpoint)), final
	}
	return err
}

// interrupted fails if long work should stop. Any signal ends a request's context,
// and programs do not expect EINTR from a file, so short work goes on.
func interrupted(ctx context.Context, began time.Time) error {
	if ctx.Err() != nil && time.Since(began) > 4*store.RecheckAfter {
		return fmt.Errorf("stopped rendering: %w", syscall.EINTR)
	}
	return nil
}

// replace makes body the page's, and deletes what only old had.
func (p *Page) replace(old, body *layout) {
	p.body.Store(body)
	kept := map[uint64]bool{}
	for b := range body.blobs {
		kept[b.ID] = true
	}
	for b := range old.blobs {
		if !kept[b.ID] {
			p.tree.cache.Remove(b)
		}
	}
	p.tree.saveSoon(p.key)
}

// discard makes the next update start again, since the cache has lost a part of body.
func (p *Page) discard(body *layout) {
	p.body.CompareAndSwap(body, &layout{Chunks: body.Chunks, Checkpoint: body.Checkpoint, Final: body.Final})
}
