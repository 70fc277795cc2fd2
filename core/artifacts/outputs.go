package artifacts

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"agentfs/core/sessions"
	"agentfs/core/store"
)

// OutputIndex finds outputs across sessions, and keeps parsed ones for extraction.
// It is safe for concurrent use.
type OutputIndex struct {
	store   *store.Store
	catalog *sessions.Catalog

	documents documentCache
	changed   atomic.Bool

	mu      sync.Mutex // guards the rest
	checked time.Time
	version uint64
	listed  map[*sessions.Session]listedOutputs
	owners  map[string]Folder // is replaced, never changed
}

type listedOutputs struct {
	dirs  map[string]store.Stamp // those that were listed
	names []string
	// started is the header's time, which a copy of the session keeps.
	started time.Time
}

// NewOutputIndex returns the index of a store. It reads nothing until it is asked.
func NewOutputIndex(st *store.Store, catalog *sessions.Catalog) *OutputIndex {
	recent, _ := lru.New[documentKey, cachedDocument](cachedDocuments) // fails only for a size below 1
	return &OutputIndex{store: st, catalog: catalog, documents: documentCache{recent: recent}}
}

// Changed tells the index that this process has added, renamed or removed an
// output, so that it shows at once.
func (l *OutputIndex) Changed() { l.changed.Store(true) }

// Outputs returns the file names of all sessions' outputs, each with its folder.
// Of two with one name, the newer session's is there.
func (l *OutputIndex) Outputs() (map[string]Folder, error) {
	owners, err := l.index()
	return maps.Clone(owners), err
}

// List returns the file names in the top-level agent/, each with its folder: those of
// own and, with allSessions, every session's outputs that those do not hide.
func (l *OutputIndex) List(own Folder, allSessions bool) (map[string]Folder, error) {
	holders := map[string]Folder{}
	if allSessions {
		owners, err := l.index()
		if err != nil {
			return nil, err
		}
		maps.Copy(holders, owners)
	}
	listed, err := own.List()
	for _, name := range listed.Outputs {
		holders[name] = own
	}
	for _, e := range listed.Others {
		if own.Session() == nil && e.Type.IsRegular() && !IsArtifact(e.Name) { // no artifacts/ shows these
			holders[e.Name] = own
		}
	}
	return holders, err
}

// Find returns the folder with the file name: the shared one, else the newest
// session's.
func (l *OutputIndex) Find(name string) (Folder, bool, error) {
	if _, info, err := Shared(l.store).Find(Whole, name); err == nil && info.Mode().IsRegular() {
		return Shared(l.store), true, nil
	}
	owners, err := l.index()
	f, ok := owners[name]
	return f, ok, err
}

// FindOutput is Find for an output's id.
func (l *OutputIndex) FindOutput(id string) (Folder, bool, error) {
	f, ok, err := l.Find(id + outputSuffix)
	if ok || err != nil {
		return f, ok, err
	}
	return l.Find(id + twinSuffix)
}

func (l *OutputIndex) index() (map[string]Folder, error) {
	version, err := l.catalog.Version()
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.changed.Swap(false) && version == l.version && time.Since(l.checked) < store.RecheckAfter {
		return l.owners, nil
	}
	entries, err := l.catalog.List()
	if err != nil {
		l.Changed()
		return nil, err
	}
	listed, owners := map[*sessions.Session]listedOutputs{}, map[string]Folder{}
	entries = slices.DeleteFunc(entries, func(e sessions.Entry) bool {
		outputs, ok := l.list(e.Session)
		if ok {
			listed[e.Session] = outputs
		}
		return !ok
	})
	slices.SortStableFunc(entries, func(a, b sessions.Entry) int { return listed[b.Session].started.Compare(listed[a.Session].started) })
	for _, e := range entries {
		f := Of(l.store, e.Session)
		for _, name := range slices.Backward(listed[e.Session].names) { // x.md before x.json
			id, twin := strings.CutSuffix(name, twinSuffix)
			if _, taken := owners[name]; !taken && (!twin || owners[id+outputSuffix] == f) {
				owners[name] = f
			}
		}
	}
	l.listed, l.owners, l.version, l.checked = listed, owners, version, time.Now()
	return owners, nil
}

func (l *OutputIndex) list(s *sessions.Session) (listedOutputs, bool) {
	if old := l.listed[s]; old.dirs != nil && l.unchanged(old.dirs) {
		return old, true
	}
	if _, err := l.store.Sessions().Stamp(strings.TrimSuffix(s.File(), transcriptSuffix)); err != nil {
		return listedOutputs{}, false // most sessions have none, and this is the quick way to tell
	}
	names, dirs, err := Of(l.store, s).outputCandidates()
	outputs := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !isOutput(name, names) })
	var header sessions.Header
	if len(outputs) > 0 {
		header, _ = s.Header()
	}
	return listedOutputs{dirs, outputs, cmp.Or(header.Time, s.Created())}, err == nil
}

func (l *OutputIndex) unchanged(dirs map[string]store.Stamp) bool {
	for name, old := range dirs {
		if now, err := l.store.Sessions().Stamp(name); err != nil || now != old {
			return false
		}
	}
	return true
}
