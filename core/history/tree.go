// Package history shows every agent's conversations as Markdown, and searches them.
//
// A Tree finds the transcripts in sessions/ and files/, and gives each a Page under
// a project and a readable name. core/conversation turns their records into events,
// a renderer turns those into text, and internal/cache keeps the text between runs.
package history

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"agentfs/core/conversation"
	"agentfs/core/files"
	"agentfs/core/internal/cache"
	"agentfs/core/internal/wait"
	"agentfs/core/sessions"
	"agentfs/core/store"
)

// Options say what a Tree shows, and how.
type Options struct {
	Store    *store.Store
	Sessions *sessions.Catalog
	// Files returns the store's files/ tree. If it is nil, only sessions are shown.
	Files func() (*files.Tree, error)
	// CacheDir comes from the function of that name. With "" the text is kept in memory.
	CacheDir string
	// Serving is for a mount, which runs for long and must keep a processor free for writes.
	Serving bool
}

// CacheDir returns the directory of a store's cache, under $XDG_CACHE_HOME.
func CacheDir(storeDir string) string { return cache.Dir(storeDir) }

// Tree is history/: a store's conversations by project and name. It is safe for
// concurrent use.
type Tree struct {
	store       *store.Store
	catalog     *sessions.Catalog
	files       func() (*files.Tree, error)
	cache       *cache.Cache
	log         *slog.Logger
	serving     bool
	mountpoints func() ([]string, error)
	// workers is how many transcripts one call works on at once, and rendering counts those of all calls.
	workers   int
	rendering atomic.Int32
	unsaved   unsaved

	mu      wait.Mutex              // guards the rest
	pages   map[uint64]*Page        // by the key of their transcript's path; also of files that are no conversation
	created map[string]sessionFacts // by name
	others  map[string]source       // files that may be sidecars
	// codexNames are the threads' names by id, and codexIndexes the files that gave them.
	codexNames   map[string]conversation.CodexName
	codexIndexes []source
	// attachments is replaced, and not changed, by each walk.
	attachments []attachment
	names       names
	checked     time.Time
	changes     [3]uint64 // the engines' counters, when it was checked
	stale       bool      // a page's facts have changed since names was made
}

// Open returns a store's tree. It reads nothing until it is asked.
func Open(opts Options) *Tree {
	t := &Tree{store: opts.Store, catalog: opts.Sessions, files: opts.Files, serving: opts.Serving, log: slog.New(slog.DiscardHandler)}
	if t.workers = min(runtime.GOMAXPROCS(0), maxRendering); opts.Serving {
		t.workers = max(1, min(runtime.GOMAXPROCS(0), runtime.NumCPU(), maxRendering)-1)
	}
	if opts.Store != nil {
		t.cache, t.log = cache.New(opts.CacheDir, opts.Store.Path(), cacheVersion), opts.Store.Log()
	}
	return t
}

// maxRendering bounds the pages that are rendered at once, and so the memory.
const maxRendering = 4

func (t *Tree) takeSlot() (bool, error) {
	if t.rendering.Add(1) > maxRendering {
		t.freeSlot()
		return false, nil
	}
	return true, nil
}

func (t *Tree) freeSlot() { t.rendering.Add(-1) }

// withNames calls use under mu, with names that are at most store.RecheckAfter old.
// With exact they also show every change that this process has made.
func (t *Tree) withNames(ctx context.Context, exact bool, use func()) error {
	if err := t.mu.Acquire(ctx); err != nil {
		return err
	}
	defer t.mu.Unlock()
	version, err := t.catalog.Version()
	if err != nil {
		return err
	}
	changes, tree := [3]uint64{version, t.catalog.Writes()}, (*files.Tree)(nil)
	if t.files != nil {
		if tree, err = t.files(); err == nil { // else the disk is full, and sessions still show
			changes[2] = tree.Changes()
		}
	}
	if time.Since(t.checked) >= store.RecheckAfter || version != t.changes[0] || exact && changes != t.changes {
		if err := t.refresh(ctx, tree); err != nil {
			return err
		}
		t.checked, t.changes = time.Now(), changes
	}
	t.arrangeIfStale(ctx)
	use()
	return nil
}

// refresh looks at every file, and reads what is new.
func (t *Tree) refresh(ctx context.Context, tree *files.Tree) error {
	var saved map[uint64]*record
	var loading sync.WaitGroup
	if t.pages == nil {
		loading.Go(func() { saved = t.loadRecords() })
	}
	sources, indexes, err := t.walk(context.WithoutCancel(ctx), tree)
	if loading.Wait(); err != nil {
		return err
	}
	pages := make(map[uint64]*Page, len(sources))
	var changed []*Page
	for _, src := range sources {
		key := keyOf(src.path)
		p := t.pages[key]
		if p == nil {
			p, t.stale = &Page{tree: t, key: key}, true
			if r := saved[key]; r != nil {
				p.summary, p.sidecar = r.Summary, r.Sidecar
				p.body.Store(r.Body)
				delete(saved, key)
			}
		}
		delete(t.pages, key)
		if pages[key] = p; p.setSource(src) {
			changed = append(changed, p)
		}
	}
	for key, p := range t.pages {
		t.stale = true
		t.forget(key, p.body.Load())
	}
	for key, r := range saved {
		t.forget(key, r.Body)
	}
	t.pages = pages
	if err := t.summarize(ctx, changed); err != nil {
		return err
	}
	for _, p := range pages {
		t.stale = p.readSidecar(ctx) || t.stale
	}
	t.readCodexNames(ctx, indexes)
	t.names.date()
	return nil
}

// setSource reports whether the summary must be looked at again.
func (p *Page) setSource(src source) bool {
	if src.stamp != p.source.stamp || src.state != p.source.state || src.storedPath != p.source.storedPath {
		if c := p.conversation(); c != nil {
			p.placed.Store(c.withSource(src))
		}
		p.tree.stale = p.tree.stale || p.related
	}
	p.source = src
	return !p.summary.Origin.current(src) && (src.state == 0 || p.failed != src.stamp)
}

// summarize brings the pages' summaries up to date. The caller holds mu.
func (t *Tree) summarize(ctx context.Context, pages []*Page) error {
	var group errgroup.Group
	group.SetLimit(t.workers)
	var stale atomic.Bool
	began := time.Now()
	for _, p := range pages {
		group.Go(func() error {
			if err := interrupted(ctx, began); err != nil {
				return err
			}
			now, err := summarize(ctx, p.source, p.summary)
			switch {
			case errors.Is(err, syscall.EINTR):
				return err
			case errors.Is(err, fs.ErrNotExist):
				return nil
			case errors.Is(err, syscall.EIO): // is tried again when the file changes, or by another process
				p.failed = p.source.stamp
			}
			if err != nil && t.serving && now.Problem != p.summary.Problem { // a command prints the Problem itself
				t.log.Warn("cannot read a transcript", "path", p.source.path, "cause", err)
			}
			if p.setSummary(now) {
				stale.Store(true)
			}
			t.saveSoon(p.key)
			return nil
		})
	}
	err := group.Wait()
	t.stale = t.stale || stale.Load()
	return err
}

// setSummary reports whether the tree must be arranged again. It need not be for a new turn alone.
func (p *Page) setSummary(now summary) (stale bool) {
	old := p.summary
	p.summary, old.LastTurn = now, now.LastTurn
	if p.related || now.Agent != old.Agent || now.Facts != old.Facts || now.Title != old.Title || now.TitleRank != old.TitleRank || now.Problem != old.Problem {
		return true
	}
	if c := p.conversation(); c != nil {
		if last := cmp.Or(now.LastTurn, c.Modified).UTC(); !last.Equal(c.LastTurn) {
			later := *c
			later.LastTurn = last
			p.placed.Store(&later)
		}
	}
	return false
}

// recheck returns a page's conversation after a look at its own file only, so that
// ls -l does not look at every file for each.
func (t *Tree) recheck(ctx context.Context, p *Page) (*Conversation, error) {
	c := p.conversation()
	stamp, err := c.source.stat(c.source)
	if err != nil { // moved or removed
		unnamed := c.source
		unnamed.state = 0
		return c.withSource(unnamed), nil
	} else if stamp == c.source.stamp && c.source.state != 0 {
		return c, nil
	}
	if err := t.mu.Acquire(ctx); err != nil {
		return nil, err
	}
	defer t.mu.Unlock()
	if p.setSource(c.source.withStamp(stamp)) {
		err = t.summarize(ctx, []*Page{p})
	}
	t.arrangeIfStale(ctx)
	return p.conversation(), err
}
