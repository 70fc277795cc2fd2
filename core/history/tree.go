// Package history shows every agent's conversations as Markdown pages.
//
// A Tree finds the transcripts in sessions/ and files/, and gives each conversation a Page
// under a project and a readable name. core/conversation groups the files and turns their
// records into events, a renderer turns those into text, and core/internal/cache keeps the
// text between runs.
//
// It may import core/conversation, core/repo and the packages below them.
package history

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"agentfs/core/files"
	"agentfs/core/internal/cache"
	"agentfs/core/internal/wait"
	"agentfs/core/repo"
	"agentfs/core/store"
)

// Options say what a Tree shows, and how.
type Options struct {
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
	repo    *repo.Repo // nil for a page of a file outside any store
	cache   *cache.Cache
	log     *slog.Logger
	serving bool
	workers int // how many transcripts one call works on at once
	// storeFlag is what a command needs to find the store, or nil.
	storeFlag func() []string

	saving  sync.Mutex  // held while records are written
	unsaved sync.Map    // has the keys of pages that have changed or gone
	saveDue atomic.Bool // a timer will call save

	mu      wait.Mutex              // guards the rest
	pages   map[uint64]*Page        // by the key of their file's path; also of files that have no page
	created map[string]sessionFacts // by name
	// attachments is replaced, and not changed, by each walk.
	attachments []attachment
	names       names
	checked     time.Time
	changes     [3]uint64 // the engines' counters, when it was checked
	stale       bool      // a file has changed since names was made
}

// Open returns a store's tree. It reads nothing until it is asked.
func Open(r *repo.Repo, opts Options) *Tree {
	workers := min(runtime.GOMAXPROCS(0), maxRendering)
	if opts.Serving {
		workers = max(1, min(workers, runtime.NumCPU())-1)
	}
	return &Tree{
		repo: r, cache: cache.New(opts.CacheDir, r.Store.Path(), cacheVersion), log: r.Store.Log(), serving: opts.Serving, workers: workers,
		storeFlag: sync.OnceValue(func() []string { return storeFlag(r.Store) }),
	}
}

// withNames calls use under mu, with names that are at most store.RecheckAfter old.
// With exact they also show every change that this process has made.
func (t *Tree) withNames(ctx context.Context, exact bool, use func()) error {
	if err := t.mu.Acquire(ctx); err != nil {
		return err
	}
	defer t.mu.Unlock()
	version, err := t.repo.Sessions.Version()
	if err != nil {
		return err
	}
	changes := [3]uint64{version, t.repo.Sessions.Writes()}
	tree, err := t.repo.Files()
	if err == nil { // else the disk is full, and sessions still show
		changes[2] = tree.Changes()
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
	sources, err := t.walk(context.WithoutCancel(ctx), tree)
	loading.Wait()
	if err != nil {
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
				p.summary = r.Summary
				p.body.Store(r.Body)
				delete(saved, key)
			}
		}
		delete(t.pages, key)
		pages[key] = p
		if p.setSource(src) {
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
	return t.summarize(ctx, changed)
}

// setSource reports whether the summary must be brought up to date.
func (p *Page) setSource(src source) bool {
	if src.stamp != p.source.stamp || src.state != p.source.state || src.storedPath != p.source.storedPath {
		if c := p.Conversation(); c != nil { // an open page may have left the tree, and not be arranged again
			p.placed.Store(c.withSource(src))
		}
		p.tree.stale = true
	}
	p.source = src
	return !p.summary.Origin.current(src) && (src.state == 0 || p.failed != src.stamp)
}

// summarize brings the pages' summaries up to date. The caller holds mu.
func (t *Tree) summarize(ctx context.Context, pages []*Page) error {
	var stale atomic.Bool
	err := t.Parallel(ctx, len(pages), func(i int) error {
		p := pages[i]
		now, err := summarize(ctx, p.source, p.summary)
		switch {
		case errors.Is(err, syscall.EINTR):
			return err
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case errors.Is(err, syscall.EIO): // is tried again when the file changes, or by another process
			p.failed = p.source.stamp
		}
		// A command prints a conversation's Problem itself.
		if err != nil && (t.serving || now.Agent == "") && now.Problem != p.summary.Problem {
			t.log.Warn("cannot read a transcript", "path", p.source.path, "cause", err)
		}
		if now != p.summary {
			p.summary = now
			stale.Store(true)
			t.saveSoon(p.key)
		}
		return nil
	})
	t.stale = t.stale || stale.Load()
	return err
}

// recheck returns a page's conversation after a look at its own file only, so that
// ls -l does not look at every file for each.
func (t *Tree) recheck(ctx context.Context, p *Page) (*Conversation, error) {
	c := p.Conversation()
	stamp, err := c.source.stat(c.source)
	if err != nil { // moved or removed
		gone := c.source
		gone.state = 0
		return c.withSource(gone), nil
	}
	if stamp == c.source.stamp && c.source.state != 0 {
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
	return p.Conversation(), err
}
