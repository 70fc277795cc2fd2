package sessions

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"agentfs/core/store"
)

// stalledAfter is how long a listing waits for the catalog's lock before it goes
// on without. A holder that is stuck on another machine must not block readers.
const stalledAfter = 2 * time.Second

// refresh brings the catalog up to date, with force also if it seems to be.
func (c *Catalog) refresh(force bool) error {
	c.mu.Lock()
	fresh := c.unlisted || !force && c.fresh()
	c.mu.Unlock()
	if fresh {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), stalledAfter)
	defer cancel()
	unlock, err := c.lock(ctx, force)
	switch {
	case err == nil:
		unlock()
	case errors.Is(err, syscall.EINTR):
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.scan()
	case errors.Is(err, fs.ErrNotExist) && c.store.ReadOnly():
		return nil
	}
	return err
}

func (c *Catalog) fresh() bool { return time.Since(c.checked) < store.RecheckAfter && !c.announced() }

// announced reports whether an agentfs process has begun a change since the last scan.
func (c *Catalog) announced() bool {
	top, err := c.dir.Stamp(".")
	return err != nil || top.Modified != c.epoch.Load()
}

// lock keeps every agentfs process from adding, removing and moving sessions,
// and leaves the catalog up to date. Reading and writing sessions goes on.
func (c *Catalog) lock(ctx context.Context, force bool) (unlock func(), err error) {
	unlockDir, err := c.dir.Lock(ctx, ".")
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	unlock = func() {
		c.mu.Unlock()
		unlockDir()
	}
	if force || !c.fresh() {
		if err := c.recoverMove(); err != nil {
			c.store.Log().Warn("cannot undo an interrupted move", "error", err)
		}
		if err := c.scan(); err != nil {
			unlock()
			return nil, err
		}
	}
	return unlock, nil
}

// announce makes other agentfs processes look again. Call it under the lock,
// before a change: then they also look if this process dies in the middle.
func (c *Catalog) announce() {
	// If it fails, they look within store.RecheckAfter anyway.
	_ = c.dir.Chtimes(".", time.Time{}, time.Now())
	if top, err := c.dir.Stamp("."); err == nil {
		c.epoch.Store(top.Modified)
	}
}

// scan compares the catalog with the disk. It takes a file that left one project and
// came to another for a move, so that whoever has the session open follows it.
func (c *Catalog) scan() error {
	top, err := c.dir.Stamp(".")
	if err != nil {
		return err
	}
	found, err := listSessions(c.dir)
	if err != nil {
		return err
	}
	for name, err := range found.unreadable {
		c.warned.warn(c.store.Log(), "project "+name, "cannot list a project's sessions", slog.String("project", name), slog.String("cause", err.Error()))
	}
	for _, name := range found.links {
		c.warned.warn(c.store.Log(), c.dir.Path(name), LinkAdvice, slog.String("path", c.dir.Path(name)))
	}
	gone := map[string][]*Session{} // by the file's base name
	for file, s := range c.byFile {
		if !found.files[file] && found.unreadable[path.Dir(file)] == nil {
			gone[path.Base(file)] = append(gone[path.Base(file)], s)
		}
	}
	for file := range found.files {
		switch base := path.Base(file); {
		case c.byFile[file] != nil:
		case len(gone[base]) > 0:
			c.relocate(gone[base][0], file)
			gone[base] = gone[base][1:]
		default:
			c.add(file)
		}
	}
	for _, sessions := range gone {
		for _, s := range sessions {
			c.forget(s)
		}
	}
	c.epoch.Store(top.Modified)
	c.checked = time.Now()
	return nil
}

func (c *Catalog) add(file string) *Session {
	s := c.newSession(file)
	s.base = strings.TrimSuffix(path.Base(file), fileSuffix)
	var dated bool
	s.id, s.created, dated = parseBase(s.base)
	if !dated {
		stamp, _ := c.dir.Stamp(s.File())
		s.created = time.Unix(0, stamp.Modified)
	}
	c.byFile[file] = s
	same := append(c.byID[s.id], s)
	slices.SortFunc(same, func(a, b *Session) int {
		return cmp.Or(a.created.Compare(b.created), cmp.Compare(a.File(), b.File()))
	})
	c.byID[s.id] = same
	c.version.Add(1)
	return s
}

// listed returns the Session that the catalog has for s's file. That is another
// one if the file was away for a while and s has been held since before.
func (c *Catalog) listed(s *Session) *Session {
	return cmp.Or(c.byFile[s.File()], s)
}

func (c *Catalog) relocate(held *Session, file string) {
	s := c.listed(held)
	delete(c.byFile, s.File())
	held.file.Store(&file)
	s.file.Store(&file)
	c.byFile[file] = s
	c.version.Add(1)
}

func (c *Catalog) forget(s *Session) {
	s = c.listed(s)
	delete(c.byFile, s.File())
	c.byID[s.id] = slices.DeleteFunc(c.byID[s.id], func(o *Session) bool { return o == s })
	if len(c.byID[s.id]) == 0 {
		delete(c.byID, s.id)
	}
	c.version.Add(1)
}
