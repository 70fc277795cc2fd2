// Package history shows sessions as Markdown for people to read and search.
//
// A Library files each session under a project and a readable name, from the
// first lines alone. A Document is one session's text, which only grows while
// the session is appended to. Nothing here reads a blob.
package history

import (
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/text/unicode/norm"

	"agentfs/core/sessions"
	"agentfs/core/store"
)

const (
	// recheckAfter is how long names go without a look for other processes' writes.
	recheckAfter = 250 * time.Millisecond
	// renderers is how many stretches of text are rendered at once.
	renderers = 4
)

// Library is a catalog's sessions by project and name. It is safe for
// concurrent use.
type Library struct {
	catalog *sessions.Catalog
	slots   chan struct{}

	mu              sync.Mutex // guards the rest
	items           []*item    // oldest first
	shelves         map[string]*shelf
	checked         time.Time
	version, writes uint64 // the catalog's, when it was checked
}

// Project is the sessions of one working directory.
type Project struct {
	Name string
	// Modified is the latest mtime among its sessions.
	Modified time.Time
}

// File is a document under its name in a project.
type File struct {
	Name string
	*Document
}

type shelf struct {
	Project
	items map[string]*item
}

type item struct {
	doc   *Document
	stamp store.Stamp // of the file that head was read from
	doubt bool        // head must be read again whatever the stamp
	head  head
}

// New returns the library of a catalog. It reads nothing until it is asked.
func New(catalog *sessions.Catalog) *Library {
	return &Library{catalog: catalog, slots: make(chan struct{}, renderers)}
}

// Projects lists the projects by name.
func (l *Library) Projects() ([]Project, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.refresh(true); err != nil {
		return nil, err
	}
	var projects []Project
	for _, name := range slices.Sorted(maps.Keys(l.shelves)) {
		projects = append(projects, l.shelves[name].Project)
	}
	return projects, nil
}

// Project returns one project, or an error that matches ENOENT.
func (l *Library) Project(name string) (Project, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, exact := range []bool{false, true} {
		if err := l.refresh(exact); err != nil {
			return Project{}, err
		}
		if s := l.shelves[norm.NFC.String(name)]; s != nil {
			return s.Project, nil
		}
	}
	return Project{}, store.Errorf(syscall.ENOENT, "no project %q", name)
}

// Files lists a project's documents by name. It renders none of them.
func (l *Library) Files(project string) ([]File, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.refresh(true); err != nil {
		return nil, err
	}
	var files []File
	if s := l.shelves[project]; s != nil {
		for name, it := range s.items {
			files = append(files, File{name, it.doc})
		}
	}
	slices.SortFunc(files, func(a, b File) int { return strings.Compare(a.Name, b.Name) })
	return files, nil
}

// Lookup returns the document with a name, or an error that matches ENOENT.
func (l *Library) Lookup(project, name string) (*Document, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// A name that is found is checked against its own session only, so that ls -l
	// does not look at every session for each.
	for _, exact := range []bool{false, true} {
		if err := l.refresh(exact); err != nil {
			return nil, err
		}
		if s := l.shelves[project]; s != nil {
			if it := s.items[norm.NFC.String(name)]; it != nil {
				if exact || !it.update() {
					return it.doc, nil
				}
				l.shelve()
			}
		}
	}
	return nil, store.Errorf(syscall.ENOENT, "no session named %q in project %q", name, project)
}

// refresh brings the names up to date: with exact, also with every write that
// went through the catalog.
func (l *Library) refresh(exact bool) error {
	writes := l.catalog.Writes()
	version, err := l.catalog.Version()
	if err != nil {
		return err
	}
	changed := l.shelves == nil || version != l.version
	if !changed && time.Since(l.checked) < recheckAfter && (!exact || writes == l.writes) {
		return nil
	}
	if changed {
		if err := l.list(); err != nil {
			return err
		}
	}
	for _, it := range l.items {
		changed = it.update() || changed
	}
	if changed {
		l.shelve()
	}
	l.date()
	l.checked, l.version, l.writes = time.Now(), version, writes
	return nil
}

// list makes the items those of the catalog's sessions.
func (l *Library) list() error {
	entries, err := l.catalog.List()
	if err != nil {
		return err
	}
	known := make(map[*sessions.Session]*item, len(l.items))
	for _, it := range l.items {
		known[it.doc.session] = it
	}
	l.items = make([]*item, 0, len(entries))
	for _, e := range slices.Backward(entries) {
		it := known[e.Session]
		if it == nil {
			it = &item{doc: &Document{session: e.Session, slots: l.slots}}
		}
		it.doc.name.Store(&e.Name)
		l.items = append(l.items, it)
	}
	return nil
}

// update reads the head again if the file has changed, and reports whether the
// head has. A session that cannot be read keeps a name, and fails when opened.
func (it *item) update() bool {
	stamp, err := it.doc.session.Stat()
	if errors.Is(err, fs.ErrNotExist) || stamp == it.stamp && !it.doubt && it.head != (head{}) {
		return err != nil
	}
	old, recent := it.head, isRecent(stamp)
	it.head, err = readHead(it.doc.session, stamp.Size)
	it.stamp, it.doubt = stamp, recent || err != nil
	return it.head != old
}

// shelve gives out the names.
func (l *Library) shelve() {
	var cwds []string
	byCwd := map[string][]*item{}
	for _, it := range l.items {
		if it.head == (head{}) { // removed before it was read
			continue
		}
		if byCwd[it.head.cwd] == nil {
			cwds = append(cwds, it.head.cwd)
		}
		byCwd[it.head.cwd] = append(byCwd[it.head.cwd], it)
	}
	l.shelves = make(map[string]*shelf, len(cwds))
	for cwd, name := range projectNames(cwds) {
		s, next := &shelf{Project{Name: name}, map[string]*item{}}, map[string]int{}
		for _, it := range byCwd[cwd] {
			s.items[unique(next, fileStem(it.head, it.doc.session.ID()))+".md"] = it
		}
		l.shelves[name] = s
	}
	l.date()
}

func (l *Library) date() {
	for _, s := range l.shelves {
		var latest int64
		for _, it := range s.items {
			latest = max(latest, it.stamp.Modified)
		}
		s.Modified = time.Unix(0, latest)
	}
}
