package sessions

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"agentfs/core/store"
)

// listing is what sessions/ holds. All names are relative to it.
type listing struct {
	files      map[string]bool  // the sessions' own transcripts
	links      []string         // see Links
	unreadable map[string]error // projects that could not be listed
}

func listSessions(dir *store.Dir) (*listing, error) {
	l := &listing{files: map[string]bool{}, unreadable: map[string]error{}}
	top, err := l.addProject(dir, ".")
	for _, e := range top {
		// The artifact directory of a session at the top is no project.
		if !e.Type.IsDir() || store.IsTemp(e.Name) || IsArtifactDir(e.Name) || l.files[e.Name+fileSuffix] {
			continue
		}
		if _, err := l.addProject(dir, e.Name); ignoreMissing(err) != nil {
			l.unreadable[e.Name] = err
		}
	}
	return l, err
}

func (l *listing) addProject(dir *store.Dir, project string) ([]store.Entry, error) {
	entries, err := dir.ReadDir(project)
	for _, e := range entries {
		name := path.Join(project, e.Name)
		if e.Type.IsRegular() && strings.HasSuffix(name, fileSuffix) && e.Name[0] != '.' {
			l.files[name] = true
		} else if hidesSessions(dir, name, e.Type) {
			l.links = append(l.links, name)
		}
	}
	return entries, err
}

// LinkAdvice says what follows from a name that Links returns.
const LinkAdvice = "it is a symbolic link, so its sessions are not shown; put what it leads to in its place"

// Links returns the symbolic links below sessions/ that stand for a project or a
// session, in order. None is followed, since it could lead anywhere.
func Links(st *store.Store) ([]string, error) {
	l, err := listSessions(st.Sessions())
	slices.Sort(l.links)
	return l.links, ignoreMissing(err)
}

// hidesSessions reports whether a name below sessions/ is a link to sessions that
// show nowhere else.
func hidesSessions(dir *store.Dir, name string, kind fs.FileMode) bool {
	if kind != fs.ModeSymlink || path.Base(name)[0] == '.' {
		return false
	}
	if _, err := dir.Stat(name); err == nil { // it stays within sessions/
		return false
	}
	if store.InOwnMount(dir.Path(name)) { // a stat there would wait for the catalog's lock
		return true
	}
	target, err := os.Stat(dir.Path(name))
	return strings.HasSuffix(name, fileSuffix) || path.Dir(name) == "." && (err != nil || target.IsDir())
}
