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

// project is a directory of sessions, or with the name "." sessions/ itself.
type project struct {
	stamp    store.Stamp // zero if it must be listed again
	sessions map[string]*Session
	subdirs  []string
}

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
	unlock = func() { c.mu.Unlock(); unlockDir() }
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

// changes are the differences between the disk and the catalog.
type changes struct {
	gone  map[string][]*Session // by base name
	added [][2]string           // project and base name
}

func (c *Catalog) scan() error {
	top, err := c.dir.Stamp(".")
	if err != nil {
		return err
	}
	diff := changes{gone: map[string][]*Session{}}
	if err := c.scanProject(".", &diff); err != nil {
		return err
	}
	present := map[string]bool{".": true}
	for _, name := range c.projects["."].subdirs {
		err := c.scanProject(name, &diff)
		present[name] = !errors.Is(err, fs.ErrNotExist)
		if err != nil && present[name] {
			c.warned.warn(c.store.Log(), "project "+name, "cannot list a project's sessions", slog.String("project", name), slog.String("cause", err.Error()))
		}
	}
	for name, p := range c.projects {
		if !present[name] {
			for base, s := range p.sessions {
				diff.gone[base] = append(diff.gone[base], s)
			}
		}
	}
	c.apply(diff)
	for name := range c.projects {
		if !present[name] {
			delete(c.projects, name)
		}
	}
	c.epoch.Store(top.Modified)
	c.checked = time.Now()
	return nil
}

func (c *Catalog) project(name string) *project {
	if c.projects[name] == nil {
		c.projects[name] = &project{sessions: map[string]*Session{}}
	}
	return c.projects[name]
}

func (c *Catalog) scanProject(name string, diff *changes) error {
	p := c.project(name)
	stamp, err := c.dir.Stamp(name)
	if err != nil || stamp == p.stamp {
		return err
	}
	stamp = stamp.IfSettled()
	entries, err := c.dir.ReadDir(name)
	if err != nil {
		return err
	}
	found := make(map[string]bool, len(entries))
	for _, e := range entries {
		if base, ok := strings.CutSuffix(e.Name, fileSuffix); ok && e.Type.IsRegular() && e.Name[0] != '.' {
			found[base] = true
			if p.sessions[base] == nil {
				diff.added = append(diff.added, [2]string{name, base})
			}
		} else if hidesSessions(c.dir, path.Join(name, e.Name), e.Type) {
			link := c.dir.Path(path.Join(name, e.Name))
			c.warned.warn(c.store.Log(), link, LinkAdvice, slog.String("path", link))
		}
	}
	for base, s := range p.sessions {
		if !found[base] {
			diff.gone[base] = append(diff.gone[base], s)
		}
	}
	p.stamp, p.subdirs = stamp, nil
	for _, e := range entries {
		if name != "." || !e.Type.IsDir() || store.IsTemp(e.Name) {
			continue
		}
		// The artifact directory of a session at the top is no project.
		if _, _, dated := parseBase(e.Name); !dated && !found[e.Name] {
			p.subdirs = append(p.subdirs, e.Name)
		}
	}
	return nil
}

// apply takes a file that left one project and came to another for a move, so
// that whoever has the session open follows it.
func (c *Catalog) apply(diff changes) {
	for _, added := range diff.added {
		name, base := added[0], added[1]
		if from := diff.gone[base]; len(from) > 0 {
			c.relocate(from[0], name)
			diff.gone[base] = from[1:]
		} else {
			c.add(name, base)
		}
	}
	for _, gone := range diff.gone {
		for _, s := range gone {
			c.forget(s)
		}
	}
}

func (c *Catalog) add(projectName, base string) *Session {
	s := &Session{catalog: c, base: base}
	s.setProject(projectName)
	var dated bool
	s.id, s.created, dated = parseBase(base)
	if !dated {
		stamp, _ := c.dir.Stamp(s.File())
		s.created = time.Unix(0, stamp.Modified)
	}
	c.project(projectName).sessions[base] = s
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
	return cmp.Or(c.project(s.project()).sessions[s.base], s)
}

func (c *Catalog) relocate(held *Session, projectName string) {
	s := c.listed(held)
	delete(c.project(s.project()).sessions, s.base)
	held.setProject(projectName)
	s.setProject(projectName)
	c.project(projectName).sessions[s.base] = s
	c.version.Add(1)
}

func (c *Catalog) forget(s *Session) {
	s = c.listed(s)
	delete(c.project(s.project()).sessions, s.base)
	c.byID[s.id] = slices.DeleteFunc(c.byID[s.id], func(o *Session) bool { return o == s })
	if len(c.byID[s.id]) == 0 {
		delete(c.byID, s.id)
	}
	c.version.Add(1)
}
