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
	outputs sessionOutputs // is replaced, never changed
}

// sessionOutputs are the outputs of all sessions.
type sessionOutputs struct {
	// owners has each file name's folder. Of two with one name, it has the newer session's.
	owners map[string]Folder
	// anyFolder says that some session has an artifact directory.
	anyFolder bool
}

// NewOutputIndex returns the index of a store. It reads nothing until it is asked.
func NewOutputIndex(st *store.Store, catalog *sessions.Catalog) *OutputIndex {
	recent, _ := lru.New[documentKey, cachedDocument](cachedDocuments) // fails only for a size below 1
	return &OutputIndex{store: st, catalog: catalog, documents: documentCache{recent: recent}}
}

// Changed tells the index that this process has added, renamed or removed a file
// in a folder, so that it shows at once.
func (l *OutputIndex) Changed(f Folder) {
	if f.isArtifactDir() {
		l.changed.Store(true)
	}
}

// List returns the file names in the top-level agent/, each with its folder: those of
// own and, with allSessions, every session's outputs that those do not hide.
func (l *OutputIndex) List(own Folder, allSessions bool) (map[string]Folder, error) {
	holders := map[string]Folder{}
	if allSessions {
		outputs, err := l.index()
		if err != nil {
			return nil, err
		}
		maps.Copy(holders, outputs.owners)
	}
	names, err := own.Names(OutputsPart)
	for _, name := range names {
		holders[name] = own
	}
	return holders, err
}

// Find returns the folder with the file name: the shared one, else the newest
// session's.
func (l *OutputIndex) Find(name string) (Folder, bool, error) {
	if _, info, err := Shared(l.store).Find(Whole, name); err == nil && info.Mode().IsRegular() {
		return Shared(l.store), true, nil
	}
	outputs, err := l.index()
	f, ok := outputs.owners[name]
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

func (l *OutputIndex) index() (sessionOutputs, error) {
	version, err := l.catalog.Version()
	if err != nil {
		return sessionOutputs{}, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.changed.Swap(false) && version == l.version && time.Since(l.checked) < store.RecheckAfter {
		return l.outputs, nil
	}
	outputs, err := l.scan()
	if err != nil {
		l.changed.Store(true)
		return outputs, err
	}
	l.outputs, l.version, l.checked = outputs, version, time.Now()
	return outputs, nil
}

func (l *OutputIndex) scan() (sessionOutputs, error) {
	entries, err := l.catalog.List()
	owners, started, anyFolder := map[string]Folder{}, map[Folder]time.Time{}, false
	for _, e := range entries {
		f := Of(l.store, e.Session)
		names, err := f.outputCandidates()
		anyFolder = anyFolder || err == nil
		outputs := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !isOutput(name, names) })
		if len(outputs) == 0 {
			continue
		}
		header, _ := e.Header() // a copy of the session keeps its time
		started[f] = cmp.Or(header.Time, e.Created())
		for _, name := range outputs {
			if other, taken := owners[name]; !taken || started[f].After(started[other]) {
				owners[name] = f
			}
		}
	}
	maps.DeleteFunc(owners, func(name string, f Folder) bool { // a twin shows only beside its own output
		id, twin := strings.CutSuffix(name, twinSuffix)
		return twin && owners[id+outputSuffix] != f
	})
	return sessionOutputs{owners, anyFolder}, err
}
