// Package sessions finds, reads, writes, forks and moves a store's sessions.
//
// A Catalog lists the sessions. A session's Transcript is its JSONL file as
// programs see it: images are taken out to blobs on the way in, and put back on
// the way out. These are oh-my-pi's rules and layout; core/files keeps bytes exactly.
//
// It may import store, blobstore, transcript, trash, timestamp and core/internal.
package sessions

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"agentfs/core/blobstore"
	"agentfs/core/internal/wait"
	"agentfs/core/store"
)

// Catalog is the set of a store's sessions. It is safe for concurrent use. It
// sees at once what other agentfs processes do, and what other programs do
// within a quarter of a second.
type Catalog struct {
	store *store.Store
	dir   *store.Dir
	blobs *blobstore.Store
	// unlisted is set for the catalog of one file in the trash, which has no sessions to find.
	unlisted bool
	// trashed keeps the transcripts of the trash indexed between a stat and a read.
	trashed *lru.Cache[string, *Transcript]

	held   atomic.Int64 // bytes of unfinished lines
	writes atomic.Uint64
	warned warnings
	// version changes when a session comes, goes or moves.
	version  atomic.Uint64
	epoch    atomic.Int64 // the mtime of sessions/, which every agentfs process sets before a change
	renaming wait.Mutex   // taken after the store's lock and before any transcript

	mu      sync.Mutex // guards the rest; taken after the lock on sessions/
	byFile  map[string]*Session
	byID    map[string][]*Session // oldest first
	checked time.Time
}

// NewCatalog returns the catalog of st. It reads nothing until it is asked.
func NewCatalog(st *store.Store, blobs *blobstore.Store) *Catalog {
	trashed, _ := lru.New[string, *Transcript](64) // fails only for a size below 1
	return &Catalog{
		store: st, dir: st.Sessions(), blobs: blobs, trashed: trashed,
		byFile: map[string]*Session{}, byID: map[string][]*Session{},
	}
}

// Entry is a session under its unique name: its id or, where several have one
// id, <id>~2 and so on for the newer ones.
type Entry struct {
	Name string
	*Session
}

// List returns all sessions, the most recently created first.
func (c *Catalog) List() ([]Entry, error) {
	if err := c.refresh(false); err != nil {
		return nil, err
	}
	c.mu.Lock()
	entries := make([]Entry, 0, len(c.byID))
	for id := range c.byID {
		entries = c.appendEntries(entries, id)
	}
	c.mu.Unlock()
	slices.SortFunc(entries, func(a, b Entry) int {
		if byAge := b.created.Compare(a.created); byAge != 0 {
			return byAge
		}
		return cmp.Compare(b.Name, a.Name)
	})
	return entries, nil
}

// Version returns a number that changes when a session comes, goes or moves.
func (c *Catalog) Version() (uint64, error) {
	err := c.refresh(false)
	return c.version.Load(), err
}

// Writes returns a number that changes after each write to a transcript through
// this catalog.
func (c *Catalog) Writes() uint64 { return c.writes.Load() }

func (c *Catalog) appendEntries(entries []Entry, id string) []Entry {
	name, n := id, 1
	for i, s := range c.byID[id] {
		for i > 0 {
			n++
			name = id + "~" + strconv.Itoa(n)
			if c.byID[name] == nil {
				break
			}
		}
		entries = append(entries, Entry{name, s})
	}
	return entries
}

func (c *Catalog) find(name string) *Session {
	if same := c.byID[name]; same != nil {
		return same[0]
	}
	for _, e := range c.appendEntries(nil, name[:max(0, strings.LastIndexByte(name, '~'))]) {
		if e.Name == name {
			return e.Session
		}
	}
	return nil
}

// Get returns the session with exactly this name, or an error that matches ENOENT.
func (c *Catalog) Get(name string) (*Session, error) {
	if err := c.refresh(false); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.find(name); s != nil {
		return s, nil
	}
	return nil, store.Errorf(syscall.ENOENT, "no session %q", name)
}

// Resolve is Get for people: it also takes a unique start or end of a name.
func (c *Catalog) Resolve(short string) (Entry, error) {
	entries, err := c.List()
	if err != nil {
		return Entry{}, err
	}
	var matches []Entry
	for _, e := range entries {
		if e.Name == short {
			return e, nil
		}
		if short != "" && (strings.HasPrefix(e.Name, short) || strings.HasSuffix(e.Name, short)) {
			matches = append(matches, e)
		}
	}
	switch len(matches) {
	case 0:
		return Entry{}, store.Errorf(syscall.ENOENT, "no session %q", short)
	case 1:
		return matches[0], nil
	}
	const shown = 5
	var names []string
	for _, e := range matches[:min(shown, len(matches))] {
		names = append(names, e.Name)
	}
	if len(matches) > shown {
		names = append(names, fmt.Sprintf("and %d more", len(matches)-shown))
	}
	return Entry{}, store.Errorf(syscall.EINVAL, "%q is ambiguous: it matches %s", short, strings.Join(names, ", "))
}

// Unfinished returns the bytes that are held for lines with no LF yet.
func (c *Catalog) Unfinished() int64 { return c.held.Load() }
