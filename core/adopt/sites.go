package adopt

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"agentfs/core/store"
)

// Kind says how a directory of this machine is tied to a store.
type Kind string

// The kinds of sites.
const (
	Linked   Kind = "link"     // a symbolic link leads into a mount's files/
	InPlace  Kind = "in-place" // the daemon mounts its tree on it
	Followed Kind = "followed" // it stays plain, and the daemon imports it
)

// Site is a directory of this machine that a store's daemon looks after.
type Site struct {
	// Path is absolute. Name is its name in files/. Agent is "" for any other directory.
	Path, Name, Agent string
	Kind              Kind
	// Mountpoint is where the link leads, or the mount that it was adopted through.
	Mountpoint string
}

// FallbackDir returns the plain directory that takes an adopted site's writes
// while the mount is down.
func (s Site) FallbackDir() string {
	if s.Kind == Linked {
		return filepath.Join(s.Mountpoint, "files", s.Name)
	}
	return s.Path
}

// Unmoved returns the directory with the files that an unfinished adopt --delete
// has yet to move, or "".
func (s Site) Unmoved() string {
	if at := (site{path: s.Path}); at.load() == nil && at.record.Phase == moving {
		return at.aside()
	}
	return ""
}

// MissingFrom reports whether the store is another than the one that the directory
// was adopted into, as when a mount has made a new one in the place of that.
func (s Site) MissingFrom(storeDir string) bool {
	at := site{path: s.Path}
	return at.load() == nil && at.record.Origin != "" && !at.hasOriginIn(storeDir)
}

// Sites returns this machine's adopted and followed directories of a store, by
// path. It sends no request to any mount. With an error, there may be more.
func Sites(storeDir string) ([]Site, error) {
	storeDir = realPath(storeDir)
	all, err := possibleSites()
	var sites []Site
	for _, e := range all {
		if adopted, ok := e.adoptedInto(storeDir); ok {
			if !slices.ContainsFunc(sites, func(s Site) bool { return s.Path == e.Path }) {
				sites = append(sites, adopted)
			}
		} else if e.Followed && e.Store == storeDir {
			sites = append(sites, Site{Path: e.Path, Name: e.Name, Agent: e.Agent, Kind: Followed})
		}
	}
	slices.SortFunc(sites, func(a, b Site) int { return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Name, b.Name)) })
	return sites, err
}

// possibleSites returns this machine's entries, and one for each agent's directory:
// the first release made no entries, and they may also have been lost.
func possibleSites() ([]entry, error) {
	all, err := entries()
	for _, dir := range foundDirs() {
		if s, err := findSite(dir.Path, func(string) bool { return false }); err == nil {
			all = append(all, entry{Path: s.path, Agent: dir.agent})
		}
	}
	return all, err
}

// LostLinks returns the paths that were adopted into a store behind a link which has
// been removed or replaced since. One that is followed now is not among them.
func LostLinks(storeDir string) (paths []string) {
	storeDir = realPath(storeDir)
	all, _ := possibleSites() // Sites reports the same errors
	for _, e := range all {
		followed := slices.ContainsFunc(all, func(other entry) bool { return other.Path == e.Path && other.Followed })
		if s := (site{path: e.Path}); !followed && s.load() == nil && s.hasLostLink() && s.belongsTo(storeDir) {
			paths = append(paths, e.Path)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func (s *site) hasLostLink() bool {
	_, leadsToStore := s.adopted("")
	return s.record.Phase == adopted && !leadsToStore
}

func (s *site) lostLinkNote() string {
	return fmt.Sprintf("%s was adopted before, and its link is gone: what it held then is in files/%s of the store %s", s.path, s.record.Name, s.record.Store)
}

func (e entry) adoptedInto(storeDir string) (Site, bool) {
	s := site{path: e.Path}
	if s.load() != nil {
		return Site{}, false
	}
	adopted, ok := s.adopted(e.Agent)
	return adopted, ok && s.belongsTo(storeDir)
}

// adopted describes the site, if its agent's writes go to a store.
func (s *site) adopted(agent string) (Site, bool) {
	r := s.record
	if r.Phase != adopted && r.Phase != moving {
		return Site{}, false
	}
	if target, err := os.Readlink(s.path); err == nil {
		mountpoint, name, ok := splitTarget(target)
		return Site{s.path, name, agent, Linked, mountpoint}, ok
	}
	return Site{s.path, r.Name, agent, InPlace, r.Mountpoint}, r.InPlace
}

// belongsTo reports whether the site was adopted into a store, also one that has
// been moved since.
func (s *site) belongsTo(storeDir string) bool {
	r := s.record
	if r.Store == storeDir || exists(r.Store) {
		return realPath(r.Store) == storeDir
	}
	return s.hasOriginIn(storeDir)
}

func (s *site) hasOriginIn(storeDir string) bool {
	st, err := store.Open(storeDir, store.Options{ReadOnly: true})
	if err != nil {
		return false
	}
	defer st.Close()
	origin, err := st.Origin(s.record.Name)
	return err == nil && origin.ID == s.record.Origin
}

// entryFor returns the entry under which the directory at path, which dir stands
// for, is merged into a store. That is the one it had before, or else the first
// name that is free or that it can join. An import keeps to the usual names,
// while an adoption also takes over a name that the user chose.
func entryFor(st *store.Store, dir Dir, path string, adopting bool) entry {
	e := entry{Store: realPath(st.Path()), Path: path, Name: dir.name, Agent: dir.agent}
	all, _ := entries()
	all = slices.DeleteFunc(all, func(other entry) bool { return other.Store != e.Store })
	sites, _ := Sites(e.Store)
	inUse := func(name string) bool {
		return slices.ContainsFunc(sites, func(s Site) bool { return s.Name == name && s.Path != path && s.Kind != Followed })
	}
	for _, renamed := range []bool{false, true} {
		for _, old := range all {
			if old.Path == path && old.Renamed == renamed && (adopting || !renamed) && !inUse(old.Name) {
				return old
			}
		}
	}
	taken := func(name string) bool {
		info, err := st.State().Lstat("files/" + name)
		if inUse(name) || err == nil && !info.IsDir() {
			return true
		}
		// An agent's name means the same on every machine. Any other may be a coincidence.
		return dir.agent == "" && (err == nil && !st.HasOrigin(name) ||
			slices.ContainsFunc(all, func(other entry) bool { return other.Name == name && !other.Renamed && exists(other.Path) }))
	}
	for n := 2; taken(e.Name); n++ {
		e.Name = dir.name + "-" + strconv.Itoa(n)
	}
	return e
}
