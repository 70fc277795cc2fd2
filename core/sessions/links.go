package sessions

import (
	"io/fs"
	"os"
	"path"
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
	err := dir.Walk(".", func(name string, kind fs.FileMode, err error) error {
		if name == "." { // the catalog reports a project that cannot be listed
			return err
		}
		if hidesSessions(dir, name, kind) {
			links = append(links, name)
		}
		if path.Dir(name) != "." || IsArtifactDir(name) {
			return fs.SkipDir
		}
		return nil
	})
	return links, err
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
