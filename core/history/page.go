package history

import (
	"context"
	"errors"
	"io/fs"
	"sync/atomic"
	"syscall"

	"github.com/cespare/xxhash/v2"

	"agentfs/core/internal/wait"
	"agentfs/core/store"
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

	placed atomic.Pointer[Conversation]
	mu     wait.Mutex // held while body is being brought up to date
	body   atomic.Pointer[layout]
	shown  [views]atomic.Pointer[snapshot]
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

// IsRendered reports whether Stat has nothing to render, as of the tree's last listing.
func (p *Page) IsRendered() bool { return p.body.Load().describes(p.Conversation()) }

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
	s := p.shown[view].Load()
	if s == nil || s.of != c || s.body != body {
		s = &snapshot{of: c, view: view, top: top(c, body, view), body: body}
		p.shown[view].Store(s)
	}
	return s, nil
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
		p.body.Store(body)
		p.tree.removeChunks(old, body)
		p.tree.saveSoon(p.key)
	}
	return body, err
}

// errLost says that the cache no longer has a chunk.
var errLost = store.Errorf(syscall.EIO, "the page's text keeps being removed from the cache while it is read")

// retryIfLost calls read, and again whenever that fails with errLost. read must bring the
// page up to date, and return the body that it has used.
func (p *Page) retryIfLost(read func() (*layout, error)) error {
	const maxAttempts = 8
	for attempt := 1; ; attempt++ {
		body, err := read()
		if !errors.Is(err, errLost) || attempt == maxAttempts {
			return err
		}
		// This describes nothing, so the next update starts again and removes the old chunks.
		p.body.CompareAndSwap(body, &layout{Chunks: body.Chunks})
	}
}
