package history

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/text/unicode/norm"

	"agentfs/core/agents"
	"agentfs/core/conversation"
	"agentfs/core/store"
)

// Entry is a name in the tree.
type Entry struct {
	Name string
	// Page is nil for a directory: a project, or the subagents of the page with its name.
	Page *Page
	// Modified is the latest turn of a directory's own pages. Only Find sets it.
	Modified time.Time
}

// names are the directories and pages by their paths in a mount.
type names struct {
	dirs  map[string][]Entry
	pages map[string]*Page
}

// lastTurn returns the latest of the pages among entries.
func lastTurn(entries []Entry) time.Time {
	last := time.Unix(0, 0)
	for _, e := range entries {
		if c := e.Page.Conversation(); c != nil && c.LastTurn.After(last) {
			last = c.LastTurn
		}
	}
	return last
}

// List returns a directory's entries by name. dir is its path in a mount, such as
// history or history/shop. One that has gone is empty. It renders nothing.
func (t *Tree) List(ctx context.Context, dir string) (entries []Entry, err error) {
	err = t.withNames(ctx, true, func() { entries = slices.Clone(t.names.dirs[dir]) })
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries, err
}

// Find returns the entry at a path in a mount, or an error that matches ENOENT.
func (t *Tree) Find(ctx context.Context, name string) (Entry, error) {
	name = norm.NFC.String(name)
	for _, exact := range []bool{false, true} {
		e, isDir := Entry{Name: path.Base(name)}, false
		err := t.withNames(ctx, exact, func() {
			if dir := t.names.dirs[name]; dir != nil {
				e.Modified, isDir = lastTurn(dir), true
			}
			e.Page = t.names.pages[name]
		})
		if err != nil || isDir {
			return e, err
		}
		if e.Page != nil {
			c, err := t.recheck(ctx, e.Page)
			if err != nil || c.Path == name && (exact || c == e.Page.Conversation()) {
				return e, err
			}
		}
	}
	return Entry{}, store.Errorf(syscall.ENOENT, "no %s", name)
}

// Conversations returns all of them, the most recently started first.
func (t *Tree) Conversations(ctx context.Context) (all []*Conversation, err error) {
	err = t.withNames(ctx, true, func() {
		for _, p := range t.names.pages {
			all = append(all, p.Conversation())
		}
	})
	slices.SortFunc(all, func(a, b *Conversation) int {
		return cmp.Or(b.Started.Compare(a.Started), strings.Compare(b.ID, a.ID), strings.Compare(a.Path, b.Path))
	})
	return all, err
}

// Resolve returns the conversation with an id, a start or an end of one that no other
// has, or a page's path in a mount. A session comes before any other conversation.
func (t *Tree) Resolve(ctx context.Context, name string) (*Conversation, error) {
	all, err := t.Conversations(ctx)
	if err != nil {
		return nil, err
	}
	partly := func(id string) bool {
		return name != "" && (strings.HasPrefix(id, name) || strings.HasSuffix(id, name))
	}
	for _, matches := range []func(*Conversation) bool{
		func(c *Conversation) bool { return c.Session && slices.Contains(c.Sessions(), name) },
		func(c *Conversation) bool {
			return c.ID == name || c.Path == name || slices.ContainsFunc(c.Files, func(f conversation.File) bool { return f.Path == name })
		},
		func(c *Conversation) bool { return c.Session && partly(c.ID) },
		func(c *Conversation) bool { return partly(c.shortID) || partly(c.agentID) },
	} {
		found := slices.DeleteFunc(slices.Clone(all), func(c *Conversation) bool { return !matches(c) })
		if len(found) == 1 {
			return found[0], nil
		} else if len(found) > 1 {
			return nil, ambiguous(name, found)
		}
	}
	return nil, store.Errorf(syscall.ENOENT, "no conversation %q", name)
}

func ambiguous(name string, found []*Conversation) error {
	const shown = 5
	var names []string
	for _, c := range found[:min(shown, len(found))] {
		if slices.ContainsFunc(found, func(other *Conversation) bool { return other != c && other.ID == c.ID }) {
			names = append(names, c.Path)
		} else {
			names = append(names, c.ID)
		}
	}
	if len(found) > shown {
		names = append(names, fmt.Sprintf("and %d more", len(found)-shown))
	}
	return store.Errorf(syscall.EINVAL, "%q is ambiguous: it matches %s", name, strings.Join(names, ", "))
}

// PageOf returns the page for any transcript file. That is the tree's own if the file
// is in the store, in a mount of it, or has been imported and not changed since.
// The tree may be nil.
func (t *Tree) PageOf(ctx context.Context, file string) (*Page, error) {
	info, err := os.Stat(file)
	if err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", file)
	}
	if file, err = filepath.Abs(file); err != nil {
		return nil, err
	}
	if t != nil {
		all, err := t.Conversations(ctx)
		if err != nil {
			return nil, err
		}
		end := "/" + filepath.Base(filepath.Dir(file)) + "/" + filepath.Base(file)
		for _, c := range all {
			if c.LastTurn.Equal(info.ModTime()) && strings.HasSuffix(c.Path, end) {
				return c.Page, nil
			}
			for _, part := range c.parts {
				src := part.source
				if src.stamp.Modified == info.ModTime().UnixNano() && (strings.HasSuffix(src.path, end) || strings.HasSuffix(src.storedPath, end)) {
					return c.Page, nil
				}
			}
		}
	}
	return lonePage(ctx, outsideSource(file, info))
}

// lonePage returns a page that is in no store's tree.
func lonePage(ctx context.Context, src source) (_ *Page, err error) {
	t := &Tree{}
	p := &Page{tree: t, key: keyOf(src.path), source: src}
	if p.summary, err = summarize(ctx, src, summary{}); err != nil {
		return nil, fmt.Errorf("%s: %w", src.path, err)
	}
	t.pages = map[uint64]*Page{p.key: p}
	t.arrangeIfStale(ctx)
	if p.Conversation() == nil {
		return nil, fmt.Errorf("%s is no conversation of %s", src.path, strings.Join(agents.Names(), ", "))
	}
	return p, nil
}
