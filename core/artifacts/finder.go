package artifacts

import (
	"path"
	"strings"

	"agentfs/core/sessions"
	"agentfs/core/store"
)

const finderSettings = ".DS_Store"

// IsFinders reports whether a name is one that macOS writes of its own accord. A
// folder keeps such a file, and does not list it.
func IsFinders(name string) bool {
	const rsyncSuffix = ".XXXXXX"
	rest, settings := strings.CutPrefix(name, finderSettings)
	return settings && (rest == "" || len(rest) == len(rsyncSuffix) && rest[0] == '.') || strings.HasPrefix(name, "._")
}

// ForFinder returns the folder for Finder's files in a directory of the mount that
// has no place for them. That is a session's, or with a nil s one near the top.
func ForFinder(st *store.Store, s *sessions.Session, dir string) Folder {
	f := Folder{store: st, dir: st.State(), session: s, fixed: path.Join("finder", dir)}
	if s != nil { // there it goes with the session
		f.fixed = path.Join(s.TempDir(), finderDir, dir)
	}
	return f
}

// finderDir, among a session's Temps, has a name that is not listed.
const finderDir = "._agentfs"
