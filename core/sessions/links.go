package sessions

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"agentfs/core/store"
)

// LinkAdvice says what follows from a name that Links returns.
const LinkAdvice = "it is a symbolic link, so its sessions are not shown; put what it leads to in its place"

// Links returns the symbolic links below sessions/ that stand for a project or a
// session, in order. None is followed, since it could lead anywhere.
func Links(st *store.Store) ([]string, error) {
	dir := st.Sessions()
	var links []string
	for pending := []string{"."}; len(pending) > 0; pending = pending[1:] {
		entries, err := dir.ReadDir(pending[0])
		if pending[0] == "." && err != nil { // the catalog reports a project that cannot be listed
			return nil, ignoreMissing(err)
		}
		for _, e := range entries {
			if hidesSessions(dir, pending[0], e) {
				links = append(links, path.Join(pending[0], e.Name))
			} else if pending[0] == "." && e.Type.IsDir() && !IsArtifactDir(e.Name) {
				pending = append(pending, e.Name)
			}
		}
	}
	slices.Sort(links)
	return links, nil
}

// hidesSessions reports whether an entry of a project is a link to sessions that
// show nowhere else.
func hidesSessions(dir *store.Dir, project string, e store.Entry) bool {
	if e.Type&fs.ModeSymlink == 0 || e.Name[0] == '.' {
		return false
	}
	name := path.Join(project, e.Name)
	if _, err := dir.Stat(name); err == nil { // it stays within sessions/
		return false
	}
	target, err := os.Stat(dir.Path(name))
	return strings.HasSuffix(name, fileSuffix) || project == "." && (err != nil || target.IsDir())
}
