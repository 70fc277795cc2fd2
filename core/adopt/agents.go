package adopt

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/tidwall/gjson"
)

// agent is all that agentfs knows of where one agent keeps its history.
type agent struct {
	name string
	// Its home is $variable/below, else ~/home.
	variable, below, home string
	// dirs hold its transcripts, in its home.
	dirs []string
	// moved returns the directory that the user has set instead of dirs[0], or "".
	moved func(home string) (string, error)
	// notHistory are the names in dirs that import leaves out.
	notHistory []string
	// inPlace says that a link would change how it works.
	inPlace bool
	// needsLink says why it cannot be adopted in place.
	needsLink string
}

var agents = []agent{
	{name: "claude", variable: "CLAUDE_CONFIG_DIR", home: ".claude", dirs: []string{"projects"}, inPlace: true},
	{name: "codex", variable: "CODEX_HOME", home: ".codex", dirs: []string{"sessions", "archived_sessions"},
		needsLink: "Codex archives a session by renaming it, so both of its directories must be on one mount"},
	{name: "pi", variable: "PI_CODING_AGENT_DIR", home: ".pi/agent", dirs: []string{"sessions"}, moved: piSessionDir},
	{name: "gemini", variable: "GEMINI_CLI_HOME", below: ".gemini", home: ".gemini", dirs: []string{"tmp"}, notHistory: []string{"bin"}},
	{name: "copilot", variable: "COPILOT_HOME", home: ".copilot", dirs: []string{"session-state"}},
}

var (
	// credentials are the files in which agents keep keys and tokens.
	credentials = []string{".credentials.json", ".claude.json", "auth.json", "oauth_creds.json", "google_accounts.json",
		"mcp-oauth-tokens.json", "mcp-oauth-config", "agent.db", "agent.db-wal", ".env"}
	// settings may hold keys too. The names are too common to mean that, except beside credentials.
	settings = []string{"settings.json", "settings.local.json", "config.toml", "config.json", "mcp-config.json", "models.json", "models.yml"}
)

var errOhMyPi = errors.New("oh-my-pi needs no adopting or importing: its directory already is an agentfs store\n" +
	"Use it where it is, with --store ~/.omp/agent, as in: agentfs mount --daemon --store ~/.omp/agent ~/omp")

func agentNamed(name string) (agent, bool) {
	if i := slices.IndexFunc(agents, func(a agent) bool { return a.name == name }); i >= 0 {
		return agents[i], true
	}
	return agent{}, false
}

// IsAgent reports whether an argument stands for an agent's directories.
func IsAgent(arg string) bool {
	_, known := agentNamed(arg)
	return known
}

// Dir is a directory to import, adopt or restore.
type Dir struct {
	// Path is absolute.
	Path string
	// name is what it is called in files/, unless that is taken.
	name string
	// agent is "" for a directory of no known agent.
	agent string
	// optional says that its agent may not have created it yet.
	optional bool
}

// PrefersInPlace reports whether a link in the directory's place would change
// how its agent works.
func (d Dir) PrefersInPlace() bool {
	a, _ := agentNamed(d.agent)
	return a.inPlace
}

// Dirs returns the directories that an argument of adopt or restore stands for:
// those of an agent, or else the path itself.
func Dirs(arg string) ([]Dir, error) {
	// The first release took these words for paths.
	if slices.Contains([]string{"gemini", "copilot", "omp"}, arg) && exists(arg) {
		arg = "./" + arg
	}
	return resolve(arg)
}

func resolve(arg string) ([]Dir, error) {
	if a, known := agentNamed(arg); known {
		return a.find()
	}
	switch arg {
	case "": // an unset shell variable must not mean the working directory
		return nil, errors.New("the directory's name is empty")
	case "omp", "oh-my-pi":
		return nil, errOhMyPi
	}
	path, err := filepath.Abs(arg)
	for _, dir := range foundDirs() {
		if dir.Path == path {
			dir.optional = false
			return []Dir{dir}, nil
		}
	}
	return []Dir{{Path: path, name: nameFor(path)}}, err
}

// Sources returns the directories that the arguments of import stand for. A path
// to an agent's home stands for its transcripts. With no arguments, they are
// those of every agent that has any.
func Sources(args []string, warn func(message string)) (dirs []Dir, err error) {
	for _, arg := range args {
		found, err := resolve(arg)
		if err != nil {
			return nil, err
		}
		if found[0].agent == "" && !strings.Contains(arg, "/") && !hasHistory(found[0]) {
			return nil, fmt.Errorf("%s is not claude, codex, pi, gemini or copilot, and as a directory: %w", arg, syscall.ENOENT)
		}
		if a, isHome := agentAt(found[0].Path); isHome && found[0].agent == "" && exists(found[0].Path) {
			found = a.dirsIn(found[0].Path)
		}
		dirs = append(dirs, found...)
	}
	if len(args) > 0 {
		return dirs, nil
	}
	for _, a := range agents {
		found, err := a.find()
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			warn(err.Error())
		}
		if slices.ContainsFunc(found, hasHistory) {
			dirs = append(dirs, found...)
		}
	}
	if dirs == nil {
		return nil, errors.New("found no history of claude, codex, pi, gemini or copilot: name a directory")
	}
	return dirs, nil
}

// hasHistory does not look at an adopted directory, whose mount may be stuck.
func hasHistory(d Dir) bool { return exists((&site{path: d.Path}).recordPath()) || exists(d.Path) }

func foundDirs() (dirs []Dir) {
	for _, a := range agents {
		found, _ := a.find()
		dirs = append(dirs, found...)
	}
	return dirs
}

func (a agent) homeDir() (string, error) {
	if dir := os.Getenv(a.variable); dir != "" {
		return expand(filepath.Join(dir, a.below))
	}
	return expand("~/" + a.home)
}

func expand(path string) (string, error) {
	if rest, ok := strings.CutPrefix(path+"/", "~/"); ok {
		user, err := os.UserHomeDir()
		return filepath.Join(user, rest), err
	}
	return filepath.Abs(path)
}

func (a agent) find() ([]Dir, error) {
	home, err := a.homeDir()
	if err != nil {
		return nil, err
	}
	dirs := a.dirsIn(home)
	if a.moved != nil {
		path, err := a.moved(home)
		usual := site{path: dirs[0].Path}
		switch {
		case err != nil && !exists(usual.recordPath()):
			return nil, err
		case err == nil && path != "" && path != usual.path:
			moved := []Dir{{path, dirs[0].name, a.name, true}}
			if exists(usual.recordPath()) { // adopted before the setting was made
				return append(dirs, moved...), nil
			}
			return moved, nil
		}
	}
	if _, err := os.Stat(home); err != nil {
		return nil, fmt.Errorf("cannot find %s's directory (create it, or set %s if it is elsewhere): %w", a.name, a.variable, err)
	}
	return dirs, nil
}

func (a agent) dirsIn(home string) (dirs []Dir) {
	for _, base := range a.dirs {
		dirs = append(dirs, Dir{filepath.Join(home, base), a.name + "-" + base, a.name, true})
	}
	return dirs
}

// agentAt returns the agent whose home path is, on this machine or in a copy of another's.
func agentAt(path string) (agent, bool) {
	for _, a := range agents {
		if strings.HasSuffix(path, "/"+a.home) {
			return a, true
		}
		if os.Getenv(a.variable) != "" {
			if home, _ := a.homeDir(); home == path {
				return a, true
			}
		}
	}
	return agent{}, false
}

// setting reads one key of the settings.json in an agent's home.
func setting(home, key string) gjson.Result {
	data, _ := os.ReadFile(filepath.Join(home, "settings.json"))
	return gjson.GetBytes(data, key)
}

func piSessionDir(home string) (string, error) {
	dir := cmp.Or(os.Getenv("PI_CODING_AGENT_SESSION_DIR"), setting(".pi", "sessionDir").Str, setting(home, "sessionDir").Str)
	if dir == "" {
		return "", nil
	}
	path, err := expand(dir)
	if err == nil && !filepath.IsAbs(dir) && dir[0] != '~' && !exists(path) {
		err = fmt.Errorf("pi keeps its sessions in %s of each project, and there is none here: run this in the project, or name the directory", dir)
	}
	return path, err
}

// leftOut says why import does not take a name in the directory dir, a path
// below d, or returns "".
func (d Dir) leftOut(dir string, siblings []string) func(name string) string {
	own, _ := agentNamed(d.agent)
	other, isHome := agentAt(dir)
	hasCredentials := slices.ContainsFunc(siblings, func(name string) bool { return slices.Contains(credentials, name) })
	records := slices.DeleteFunc(slices.Clone(siblings), func(name string) bool { return !strings.HasSuffix(name, recordSuffix) })
	return func(name string) string {
		switch {
		case slices.Contains(credentials, name), (hasCredentials || isHome) && slices.Contains(settings, name):
			return "it may hold credentials"
		case slices.Contains(records, "."+name+recordSuffix) && hasRecord(filepath.Join(dir, name)):
			return "it is adopted"
		case slices.Contains(records, name) && slices.Contains(siblings, strings.TrimPrefix(strings.TrimSuffix(name, recordSuffix), ".")):
			return notHistory
		case isHome && dir != d.Path && !slices.Contains(other.dirs, name), dir == d.Path && slices.Contains(own.notHistory, name):
			return notHistory
		}
		return ""
	}
}

// hasRecord reports whether an adoption of the directory has begun, or that cannot be told.
func hasRecord(path string) bool {
	s := site{path: path}
	return s.load() != nil || s.record.Phase != ""
}

// notHistory is the one reason that is not worth a warning.
const notHistory = "it is not history"

// nameFor adds the parent's name, since so many directories are called "sessions".
func nameFor(path string) string {
	name := strings.TrimLeft(filepath.Base(filepath.Dir(path))+"-"+filepath.Base(path), "./-")
	if name == "" || len(name) > 200 {
		return "adopted"
	}
	return name
}
