package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"syscall"
	"time"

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

	// maxRendering bounds the pages that are rendered at once, and so the memory.
	maxRendering = 4
)

// rendering has an element for each page that is being rendered.
var rendering = make(chan struct{}, maxRendering)

// layout says where the body of a page is, for one version of its transcript.
type layout struct {
	Origin  origin
	Setting uint64 // the hash of the setting
	Totals  totals
	Chunks  []chunk
	// Final counts the chunks that an append leaves alone. The last of them has a checkpoint.
	Final int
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

// blobIDs returns what the layout, which may be nil, has in the cache.
func (l *layout) blobIDs() map[uint64]bool {
	if l == nil {
		return nil
	}
	ids := map[uint64]bool{}
	for _, c := range l.Chunks {
		ids[c.Blob.ID] = true
	}
	return ids
}

// describes reports whether the layout, which may be nil, is up to date for c.
func (l *layout) describes(c *Conversation) bool {
	return l != nil && l.Origin.current(c.source) && l.Setting == c.setting.hash() && (!l.Partial || l.damage != nil)
}

// checkpoint returns the position after the Final chunks, if the cache has it.
func (l *layout) checkpoint(from *cache.Cache) (at position, ok bool) {
	if l.Final == 0 {
		return position{}, false
	}
	saved, err := l.Chunks[l.Final-1].part(from, checkpointPart, new(cache.Buffer))
	if err != nil || msgpack.Unmarshal(saved, &at) != nil {
		return position{}, false
	}
	return at, true
}

// render continues old if it can. If it is interrupted, it returns what it has with the error.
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
	if err := wait.For(ctx, func() { rendering <- struct{}{} }, func() { <-rendering }); err != nil {
		return nil, err
	}
	defer func() { <-rendering }()
	text, size, err := f.text(ctx, c.setting.format, now.Version.TextSize)
	if err != nil && !errors.Is(err, syscall.EFBIG) { // the listing has refused that one
		return nil, err
	}
	from, limit := position{}, chunkSize
	if grew && c.setting.format.Normalize == nil {
		if at, ok := old.checkpoint(p.tree.cache); ok {
			from, body.Chunks, body.Final = at, slices.Clip(old.Chunks[:old.Final]), old.Final
		}
		if size-old.Origin.Version.TextSize < smallChunkSize && !old.Partial {
			limit = smallChunkSize
		}
	}
	r := newRenderer(c.setting, from)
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
	chunkStart, span, began := r.Offset, 4*int64(limit), time.Now()
	readErr := conversation.EachLine(text, r.Offset, end, func(line conversation.Line) bool {
		r.add(line)
		if !line.Ended || r.written() < limit && r.Offset-chunkStart < span {
			return true
		}
		chunkStart, err = r.Offset, interrupted(ctx, began)
		// A checkpoint grows with the transcript, so only a chunk that may be the last whole
		// one gets it. It is a position in one file.
		var checkpoint []byte
		if (err != nil || end-r.Offset <= span) && !r.severalFiles {
			checkpoint, l.Final = encode(r.position), len(l.Chunks)+1
		}
		l.addChunk(r, checkpoint, put)
		return err == nil
	})
	err = cmp.Or(err, readErr)
	if errors.Is(err, syscall.EIO) || errors.Is(err, syscall.EFBIG) { // what came before is still worth showing
		r.gap(fmt.Sprintf("The lines after line %d of %s cannot be read", r.Lines, r.transcriptLink()))
		l.damage, err = err, nil
	}
	l.addChunk(r, nil, put)
	l.Totals = r.Totals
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
