package adopt

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

type agent struct {
	variable, home string // its directory is $variable, else ~/home
	dirs           []string
}

var agents = map[string]agent{
	// Codex archives a session by renaming it, so both must be on one mount.
	"codex":  {"CODEX_HOME", ".codex", []string{"sessions", "archived_sessions"}},
	"claude": {"CLAUDE_CONFIG_DIR", ".claude", []string{"projects"}},
	"pi":     {"PI_CODING_AGENT_DIR", ".pi/agent", []string{"sessions"}},
}

// Dir is a directory to adopt or restore.
type Dir struct {
	// Path is absolute.
	Path string
	// name is what it is called in files/, unless that is taken.
	name string
	// optional says that its agent may not have created it yet.
	optional bool
}

// Dirs returns the directories that an argument stands for: those of the agent
// "codex", "claude" or "pi", or else the path itself.
func Dirs(arg string) ([]Dir, error) {
	a, known := agents[arg]
	if !known {
		if arg == "" { // an unset shell variable must not mean the working directory
			return nil, fmt.Errorf("the directory's name is empty")
		}
		path, err := filepath.Abs(arg)
		return []Dir{{Path: path, name: nameFor(path)}}, err
	}
	home := os.Getenv(a.variable)
	if home == "" {
		home = "~/" + a.home
	}
	if rest, ok := strings.CutPrefix(home, "~/"); ok {
		user, err := os.UserHomeDir()
		if err != nil {
			return nil, err
		}
		home = filepath.Join(user, rest)
	}
	home, err := filepath.Abs(home)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(home); err != nil {
		return nil, fmt.Errorf("cannot find %s's directory (set %s if it is elsewhere): %w", arg, a.variable, err)
	}
	var dirs []Dir
	for _, base := range a.dirs {
		dirs = append(dirs, Dir{filepath.Join(home, base), arg + "-" + base, true})
	}
	return dirs, nil
}

// nameFor adds the parent's name, since so many directories are called "sessions".
func nameFor(path string) string {
	name := strings.TrimLeft(filepath.Base(filepath.Dir(path))+"-"+filepath.Base(path), "./-")
	if name == "" || len(name) > 200 {
		return "adopted"
	}
	return name
}
