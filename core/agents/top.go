package agents

import (
	"path/filepath"
	"strings"

	"agentfs/core/store"
)

// KeptSuffix makes the name of the top directory that keeps what an agent's cleanup
// has removed from another.
const KeptSuffix = ".kept"

// TopName returns the usual name in files/ of one of the agent's Dirs.
func (a *Agent) TopName(dir string) string { return a.Name + "-" + strings.ReplaceAll(dir, "/", "-") }

// IndexName returns the name in files/ of the copy of the agent's Index. top is the
// name in files/ of the first of Dirs in the same home.
func (a *Agent) IndexName(top string) string { return top + "." + a.Index }

// Top says where a top directory of files/ came from.
type Top struct {
	// Kept says that its name ends in KeptSuffix. The rest describes the directory without that.
	Kept bool
	// Agent is nil if it is not known. Otherwise Dir is the one of its Dirs that the
	// directory mirrors.
	Agent *Agent
	Dir   string
	// Adopted says that an agent of this machine works in it.
	Adopted bool
}

// TopOf describes a top directory of files/ in the store at storeDir, by this
// machine's registry or else by its name. It reads the registry on each call, and
// looks at no agent's directory, so it is safe while a mount serves a request.
func TopOf(storeDir, name string) Top {
	var top Top
	name, top.Kept = strings.CutSuffix(name, KeptSuffix)
	top.Agent, top.Dir = byTopName(name)
	storeDir = store.RealPath(storeDir)
	entries, _ := Registry() // status reports a damaged entry
	for _, e := range entries {
		if e.Store != storeDir || e.Name != name || top.Adopted {
			continue
		}
		top.Adopted = e.Adopted
		if a := Named(e.Agent); a != nil {
			top.Agent, top.Dir = a, a.Dirs[0]
			if last := a.Dirs[len(a.Dirs)-1]; filepath.Base(e.Path) == last {
				top.Dir = last
			}
		}
	}
	return top
}

// byTopName recognises a TopName, also with a number behind it or, as for
// ~/.claude-work/projects, with more of its home's name inside.
func byTopName(name string) (*Agent, string) {
	name = strings.TrimSuffix(strings.TrimRight(name, "0123456789"), "-")
	for _, a := range All {
		for _, dir := range a.Dirs {
			if strings.HasPrefix(name, a.Name+"-") && strings.HasSuffix(name, "-"+dir) {
				return a, dir
			}
		}
	}
	return nil, ""
}
