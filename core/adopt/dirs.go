package adopt

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"agentfs/core/agents"
)

// Dir is a directory to import, adopt or restore.
type Dir struct {
	// Path is absolute.
	Path string
	// Agent is nil for a directory of no known agent.
	Agent *agents.Agent
	// name is what it is called in files/, unless that is taken.
	name string
	// home is its agent's.
	home string
	// optional says that its agent may not have created it yet.
	optional bool
}

var errOhMyPi = errors.New("oh-my-pi needs no adopting: its directory already is an agentfs store\n" +
	"Copy its sessions with 'agentfs import omp', or use them where they are, as in: agentfs mount --daemon --store ~/.omp/agent ~/omp")

// Dirs returns the directories that an argument stands for: those of the agent of
// that name, or else the path itself.
func Dirs(arg string) ([]Dir, error) {
	if arg == "" { // an unset shell variable must not mean the working directory
		return nil, errors.New("the directory's name is empty")
	}
	if a := agents.Named(arg); a == agents.OhMyPi {
		return nil, errOhMyPi
	} else if a != nil {
		return agentDirs(a)
	}
	path, err := filepath.Abs(arg)
	for _, dir := range adoptableDirs() {
		if dir.Path == path {
			dir.optional = false
			return []Dir{dir}, nil
		}
	}
	return []Dir{{Path: path, name: nameFor(path)}}, err
}

// ImportDirs returns the directories that the arguments of import stand for. A path
// to an agent's home stands for its transcripts. With no arguments, they are those of
// every agent that has any.
func ImportDirs(args []string, warn func(message string)) (dirs []Dir, _ error) {
	if len(args) == 0 {
		return dirsWithHistory(warn)
	}
	for _, arg := range args {
		found, err := importDirsOf(arg)
		if err != nil {
			return nil, err
		}
		dirs = append(dirs, found...)
	}
	return dirs, nil
}

func importDirsOf(arg string) ([]Dir, error) {
	if a := agents.Named(arg); a != nil {
		return agentDirs(a)
	}
	found, err := Dirs(arg)
	if err != nil {
		return nil, err
	}
	path := found[0].Path
	for _, home := range []string{path, filepath.Join(path, "agent"), strings.TrimSuffix(path, "/sessions")} {
		if agents.IsOhMyPiHome(home) {
			return dirsIn(agents.OhMyPi, home), nil
		}
	}
	switch a := agents.AtHome(path); {
	case found[0].Agent != nil:
	case !strings.Contains(arg, "/") && !hasHistory(found[0]):
		return nil, fmt.Errorf("%s is not %s, and as a directory: %w", arg, agentNames(), syscall.ENOENT)
	case a != nil && exists(path):
		return dirsIn(a, path), nil
	}
	return found, nil
}

func dirsWithHistory(warn func(message string)) (dirs []Dir, _ error) {
	for _, a := range agents.All {
		found, err := agentDirs(a)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			warn(err.Error())
		}
		if !slices.ContainsFunc(found, hasHistory) {
			continue
		}
		// pi and oh-my-pi share their variables, so both may name one directory.
		shared := slices.IndexFunc(dirs, func(d Dir) bool { return d.Path == found[0].Path })
		if shared < 0 {
			dirs = append(dirs, found...)
		} else if piHome := dirs[shared].home; agents.IsOhMyPiHome(piHome) || !exists(piHome) && exists(found[0].home) {
			dirs = slices.Replace(dirs, shared, shared+1, found...)
		}
	}
	if dirs == nil {
		return nil, fmt.Errorf("found no history of %s: name a directory", agentNames())
	}
	return dirs, nil
}

func agentNames() string {
	names := agents.Names()
	return strings.Join(names[:len(names)-1], ", ") + " or " + names[len(names)-1]
}

// hasHistory does not look at an adopted directory, whose mount may be stuck.
func hasHistory(d Dir) bool { return mayBeAdopted(d.Path) || exists(d.Path) }

// adoptableDirs returns the directories of all agents that can be adopted.
func adoptableDirs() (dirs []Dir) {
	for _, a := range agents.All {
		if a != agents.OhMyPi {
			found, _ := agentDirs(a)
			dirs = append(dirs, found...)
		}
	}
	return dirs
}

// agentDirs returns an agent's directories on this machine.
func agentDirs(a *agents.Agent) ([]Dir, error) {
	home, err := a.Home()
	if err != nil {
		return nil, err
	}
	dirs := dirsIn(a, home)
	usualIsAdopted := mayBeAdopted(dirs[0].Path)
	paths, err := a.HistoryDirs()
	switch {
	case err == nil && paths[0] != dirs[0].Path: // a setting has moved it
		moved := dirs[0]
		moved.Path = paths[0]
		if usualIsAdopted {
			return append(dirs, moved), nil
		}
		return []Dir{moved}, nil
	case usualIsAdopted:
		return dirs, nil
	case err != nil:
		return nil, err
	case !exists(home):
		return nil, fmt.Errorf("cannot find %s's directory (create it, or set %s if it is elsewhere): %s: %w", a.Name, a.Variable, home, syscall.ENOENT)
	}
	return dirs, nil
}

func dirsIn(a *agents.Agent, home string) (dirs []Dir) {
	for _, base := range a.Dirs {
		dirs = append(dirs, Dir{Path: filepath.Join(home, base), Agent: a, name: a.TopName(base), home: home, optional: true})
	}
	return dirs
}

// nameFor adds the parent's name, since so many directories are called "sessions".
func nameFor(path string) string {
	name := strings.TrimLeft(filepath.Base(filepath.Dir(path))+"-"+filepath.Base(path), "./-")
	if name == "" || len(name) > 200 {
		return "adopted"
	}
	return name
}
