// Package history shows sessions as Markdown for people to read and search.
//
// A Tree files each session under a project and a readable name, from the
// first lines alone. A Page is one session's text, which only grows while
// the session is appended to. Nothing here reads a blob.
package history

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/text/unicode/norm"

	"agentfs/core/internal/wait"
	"agentfs/core/sessions"
	"agentfs/core/store"
)

// renderers is how many chunks of text are rendered at once.
const renderers = 4

// Tree is a catalog's sessions by project and name. It is safe for
// concurrent use.
type Tree struct {
	catalog *sessions.Catalog
	slots   chan struct{}

	mu              wait.Mutex // guards the rest
	items           []*item    // oldest first
	projects        map[string]*projectDir
	checked         time.Time
	version, writes uint64 // the catalog's, when it was checked
}

// Project is the sessions of one working directory.
type Project struct {
	Name string
	// Modified is the latest mtime among its sessions.
	Modified time.Time
}

// Entry is a page under its name in a project.
type Entry struct {
	Name string
	*Page
}

type projectDir struct {
	Project
	items map[string]*item
}

type item struct {
	page     *Page
	stamp    store.Stamp // of the file that head was read from, if it was settled
	modified int64
	head     head
}

// NewTree returns the tree of a catalog. It reads nothing until it is asked.
func NewTree(catalog *sessions.Catalog) *Tree {
	return &Tree{catalog: catalog, slots: make(chan struct{}, renderers)}
}

// Projects lists the projects by name.
func (t *Tree) Projects(ctx context.Context) ([]Project, error) {
	if err := t.mu.Acquire(ctx); err != nil {
		return nil, err
	}
	defer t.mu.Unlock()
	if err := t.refresh(ctx, true); err != nil {
		return nil, err
	}
	var projects []Project
	for _, name := range slices.Sorted(maps.Keys(t.projects)) {
		projects = append(projects, t.projects[name].Project)
	}
	return projects, nil
}

// Project returns one project, or an error that matches ENOENT.
func (t *Tree) Project(ctx context.Context, name string) (Project, error) {
	if err := t.mu.Acquire(ctx); err != nil {
		return Project{}, err
	}
	defer t.mu.Unlock()
	for _, exact := range []bool{false, true} {
		if err := t.refresh(ctx, exact); err != nil {
			return Project{}, err
		}
		if s := t.projects[norm.NFC.String(name)]; s != nil {
			return s.Project, nil
		}
	}
	return Project{}, store.Errorf(syscall.ENOENT, "no project %q", name)
}

// Files lists a project's pages by name. It renders none of them.
func (t *Tree) Files(ctx context.Context, project string) ([]Entry, error) {
	if err := t.mu.Acquire(ctx); err != nil {
		return nil, err
	}
	defer t.mu.Unlock()
	if err := t.refresh(ctx, true); err != nil {
		return nil, err
	}
	var files []Entry
	if s := t.projects[project]; s != nil {
		for name, it := range s.items {
			files = append(files, Entry{name, it.page})
		}
	}
	slices.SortFunc(files, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return files, nil
}

// Lookup returns the page with a name, or an error that matches ENOENT.
func (t *Tree) Lookup(ctx context.Context, project, name string) (*Page, error) {
	if err := t.mu.Acquire(ctx); err != nil {
		return nil, err
	}
	defer t.mu.Unlock()
	// A name that is found is checked against its own session only, so that ls -l
	// does not look at every session for each.
	for _, exact := range []bool{false, true} {
		if err := t.refresh(ctx, exact); err != nil {
			return nil, err
		}
		if s := t.projects[project]; s != nil {
			if it := s.items[norm.NFC.String(name)]; it != nil {
				if exact {
					return it.page, nil
				}
				if changed, err := it.update(ctx); err != nil || !changed {
					return it.page, err
				}
				t.assignNames()
			}
		}
	}
	return nil, store.Errorf(syscall.ENOENT, "no session named %q in project %q", name, project)
}

// refresh brings the names up to date: with exact, also with every write that
// went through the catalog.
func (t *Tree) refresh(ctx context.Context, exact bool) error {
	writes := t.catalog.Writes()
	version, err := t.catalog.Version()
	if err != nil {
		return err
	}
	changed := t.projects == nil || version != t.version
	if !changed && time.Since(t.checked) < store.RecheckAfter && (!exact || writes == t.writes) {
		return nil
	}
	if changed {
		if err := t.list(); err != nil {
			return err
		}
	}
	for _, it := range t.items {
		renamed, err := it.update(ctx)
		if err != nil {
			t.projects = nil
			return err
		}
		changed = changed || renamed
	}
	if changed {
		t.assignNames()
	}
	t.date()
	t.checked, t.version, t.writes = time.Now(), version, writes
	return nil
}

// list makes the items those of the catalog's sessions.
func (t *Tree) list() error {
	entries, err := t.catalog.List()
	if err != nil {
		return err
	}
	known := make(map[*sessions.Session]*item, len(t.items))
	for _, it := range t.items {
		known[it.page.session] = it
	}
	t.items = make([]*item, 0, len(entries))
	for _, e := range slices.Backward(entries) {
		it := known[e.Session]
		if it == nil {
			it = &item{page: &Page{session: e.Session, slots: t.slots}}
		}
		it.page.name.Store(&e.Name)
		t.items = append(t.items, it)
	}
	return nil
}

// update reads the head again if the file has changed, and reports whether the
// head has. A session that cannot be read keeps a name, and fails when opened.
func (it *item) update(ctx context.Context) (changed bool, _ error) {
	stamp, err := it.page.session.Stat()
	if errors.Is(err, fs.ErrNotExist) || err == nil && stamp == it.stamp {
		return err != nil, nil
	}
	old, settled := it.head, stamp.IfSettled()
	h, err := readHead(ctx, it.page.session)
	if errors.Is(err, syscall.EINTR) {
		return false, err
	} else if err != nil {
		settled = store.Stamp{}
	}
	it.head, it.stamp, it.modified = h, settled, stamp.Modified
	return h != old, nil
}

// assignNames gives out the names.
func (t *Tree) assignNames() {
	var cwds []string
	byCwd := map[string][]*item{}
	for _, it := range t.items {
		if it.head == (head{}) { // removed before it was read
			continue
		}
		if byCwd[it.head.cwd] == nil {
			cwds = append(cwds, it.head.cwd)
		}
		byCwd[it.head.cwd] = append(byCwd[it.head.cwd], it)
	}
	t.projects = make(map[string]*projectDir, len(cwds))
	for cwd, name := range projectNames(cwds) {
		s, next := &projectDir{Project{Name: name}, map[string]*item{}}, map[string]int{}
		for _, it := range byCwd[cwd] {
			s.items[unique(next, fileStem(it.head, it.page.session.ID()))+".md"] = it
		}
		t.projects[name] = s
	}
	t.date()
}

func (t *Tree) date() {
	for _, s := range t.projects {
		var latest int64
		for _, it := range s.items {
			latest = max(latest, it.modified)
		}
		s.Modified = time.Unix(0, latest)
	}
}
