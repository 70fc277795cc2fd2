package adopt

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"agentfs/core/agents"
	"agentfs/core/store"
)

// Kind says how a directory of this machine is tied to a store.
type Kind string

// The kinds of sources.
const (
	Linked   Kind = "link"     // a symbolic link leads into a mount's files/
	InPlace  Kind = "in-place" // the daemon mounts its tree on it
	Followed Kind = "followed" // it stays plain, and the daemon imports it
)

// Source is a directory of this machine that a store's daemon looks after.
type Source struct {
	// Path is absolute. Name is its name in files/, or "" for oh-my-pi's sessions.
	// Agent is "" for any other directory.
	Path, Name, Agent string
	Kind              Kind
	// Mountpoint is where the link leads, or the mount that it was adopted through.
	Mountpoint string
}

func (s Source) entry(storeDir string) agents.RegistryEntry {
	return agents.RegistryEntry{Store: store.RealPath(storeDir), Path: s.Path, Name: s.Name, Agent: s.Agent}
}

// covered returns the directory that a mount covers to serve an adopted source, and
// the fallback's path in it.
func (s Source) covered() (dir, fallback string) {
	if s.Kind == Linked {
		return s.Mountpoint, "files/" + s.Name
	}
	return s.Path, "."
}

// FallbackDir returns the plain directory that takes an adopted source's writes
// while the mount is down.
func (s Source) FallbackDir() string { return filepath.Join(s.covered()) }

// Unmoved returns the directory with the files that an unfinished adopt --delete
// has yet to move, or "".
func (s Source) Unmoved() string {
	if state, _ := loadState(s.Path); state.Phase == moving {
		return state.asidePath()
	}
	return ""
}

// MissingFrom reports whether the store is another than the one that the directory
// was adopted into, as when a mount has made a new one in the place of that.
func (s Source) MissingFrom(storeDir string) bool {
	state, _ := loadState(s.Path)
	return state.Origin != "" && !state.hasOriginIn(storeDir)
}

// Sources returns this machine's adopted and followed directories of a store, by
// path. It sends no request to a mount of this process. With an error, there may be more.
func Sources(storeDir string) ([]Source, error) {
	sources, _, err := List(storeDir)
	return sources, err
}

// List is Sources, and also returns the paths that were adopted into the store but
// no longer lead there: their link, or their parent, has been removed or replaced.
func List(storeDir string) (sources []Source, lost []string, _ error) {
	storeDir = store.RealPath(storeDir)
	all, err := agents.Registry()
	// The first release made no entries, and they may also have been lost.
	for _, dir := range adoptableDirs() {
		if state, err := findState(dir.Path, func(string) Mount { return Mount{} }); err == nil {
			all = append(all, dir.entryAt("", state.path))
		}
	}
	listed := func(path string) bool {
		return slices.ContainsFunc(sources, func(s Source) bool { return s.Path == path })
	}
	for _, e := range all {
		state, _ := loadState(e.Path) // adopt and restore report a damaged one
		source, connected := state.source(e.Agent)
		ours := state.Phase != notAdopted && state.belongsTo(storeDir)
		switch {
		case ours && connected && !listed(e.Path):
			sources = append(sources, source)
		case ours && connected:
		case e.Followed && e.Store == storeDir && isOhMyPi(e):
			sources = append(sources, Source{Path: e.Path, Agent: e.Agent, Kind: Followed})
		case e.Followed && e.Store == storeDir:
			sources = append(sources, Source{Path: e.Path, Name: e.Name, Agent: e.Agent, Kind: Followed})
		case ours && state.isLost():
			lost = append(lost, e.Path)
		}
	}
	slices.SortFunc(sources, func(a, b Source) int { return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Name, b.Name)) })
	slices.Sort(lost)
	return sources, slices.DeleteFunc(slices.Compact(lost), listed), err
}

// source describes the directory, and reports whether its agent's writes go to a store.
func (s *AdoptionState) source(agent string) (_ Source, connected bool) {
	if s.Phase != adopted && s.Phase != moving {
		return Source{}, false
	}
	if target := linkTarget(s.path); target != "" {
		mountpoint, name, ok := splitTarget(target)
		return Source{s.path, name, agent, Linked, mountpoint}, ok
	}
	return Source{s.path, s.Name, agent, InPlace, s.Mountpoint}, s.InPlace && exists(s.parent())
}

func (s *AdoptionState) isInPlace() bool {
	source, connected := s.source("")
	return connected && source.Kind == InPlace
}

// holdsOriginal reports whether the directory is a plain one, and no fallback.
func (s *AdoptionState) holdsOriginal() bool { return !s.isInPlace() && isDir(s.path) }

func (s *AdoptionState) isLost() bool {
	_, connected := s.source("")
	return s.Phase == adopted && !connected
}

func (s *AdoptionState) lostLinkNote() string {
	return fmt.Sprintf("%s was adopted before, and its link is gone: what it held then is in files/%s of the store %s", s.path, s.Name, s.Store)
}

// belongsTo reports whether the directory was adopted into a store, also one that
// has been moved since.
func (s *AdoptionState) belongsTo(storeDir string) bool {
	if s.Store == storeDir || exists(s.Store) {
		return store.RealPath(s.Store) == storeDir
	}
	return s.hasOriginIn(storeDir)
}

func (s *AdoptionState) hasOriginIn(storeDir string) bool {
	st, err := store.Open(storeDir, store.Options{ReadOnly: true})
	if err != nil {
		return false
	}
	defer st.Close()
	origin, err := st.Origin(s.Name)
	return err == nil && origin.ID == s.Origin
}

// Copies returns this machine's plain copies of what a store holds: the originals
// that adopt has set aside, and the sources that are followed.
func Copies(storeDir string) (paths []string) {
	sources, _ := Sources(storeDir) // those that it could read
	for _, s := range sources {
		if s.Kind == Followed {
			paths = append(paths, s.Path)
			continue
		}
		entries, _ := os.ReadDir(filepath.Dir(s.Path))
		for _, e := range entries {
			if strings.HasPrefix(e.Name(), filepath.Base(s.Path)+originalSuffix) {
				paths = append(paths, filepath.Join(filepath.Dir(s.Path), e.Name()))
			}
		}
	}
	return paths
}
