package agents

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"agentfs/core/store"

	"github.com/tidwall/gjson"
)

// Home returns the absolute path of the agent's home, by this process's
// environment. It need not exist.
func (a *Agent) Home() (string, error) {
	if a == OhMyPi {
		return ohMyPiHome()
	}
	if dir := os.Getenv(a.Variable); dir != "" {
		return expand(filepath.Join(dir, a.belowVariable))
	}
	return expand("~/" + a.defaultHome)
}

// HistoryDirs returns the absolute path of each of Dirs, where the agent would look
// for it if it were started by this process. They need not exist.
func (a *Agent) HistoryDirs() ([]string, error) {
	home, err := a.Home()
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, dir := range a.Dirs {
		paths = append(paths, filepath.Join(home, dir))
	}
	switch moved := os.Getenv("PI_CODING_AGENT_SESSION_DIR"); {
	case a == Pi:
		moved, err = piSessionDir(moved, home)
		paths[0] = cmp.Or(moved, paths[0])
	case a == OhMyPi && moved != "":
		paths[0], err = expand(moved)
	}
	return paths, err
}

// AtHome returns the agent whose home path is, on this machine or in a copy of
// another's, or nil.
func AtHome(path string) *Agent {
	for _, a := range All {
		if home, _ := a.Home(); home == path || strings.HasSuffix(path, "/"+a.defaultHome) {
			return a
		}
	}
	return nil
}

// IsOhMyPiHome reports whether a directory holds oh-my-pi's sessions. It goes by the
// content, since that home can be anywhere, and pi's variables move it too.
func IsOhMyPiHome(path string) bool {
	if !isDir(filepath.Join(path, "sessions")) {
		return false
	}
	_, err := os.Lstat(filepath.Join(path, "agent.db"))
	return err == nil || isDir(filepath.Join(path, "blobs")) || strings.HasSuffix(path, "/"+OhMyPi.defaultHome)
}

// ohMyPiHome returns the directory with oh-my-pi's sessions/ and blobs/. A profile
// overrides its variable, and $XDG_DATA_HOME counts only if its directory exists there.
func ohMyPiHome() (string, error) {
	profile, isSet := os.LookupEnv("OMP_PROFILE")
	if !isSet {
		profile = os.Getenv("PI_PROFILE")
	}
	var profileDir string
	if profile = strings.TrimSpace(profile); profile != "" && profile != "default" {
		profileDir = filepath.Join("profiles", profile)
	}
	home, err := expand("~/" + filepath.Join(cmp.Or(os.Getenv("PI_CONFIG_DIR"), ".omp"), profileDir, "agent"))
	if dir := os.Getenv(OhMyPi.Variable); dir != "" && profileDir == "" && filepath.Clean(dir) != home {
		return expand(dir)
	}
	if data := os.Getenv("XDG_DATA_HOME"); data != "" && isDir(filepath.Join(data, "omp", profileDir)) {
		return expand(filepath.Join(data, "omp", profileDir))
	}
	return home, err
}

// piSessionDir returns the directory that the user has chosen for pi's sessions, or "".
// dir is the value of its variable, which overrides the settings.
func piSessionDir(dir, home string) (string, error) {
	for _, settingsDir := range []string{".pi", home} {
		if file := filepath.Join(settingsDir, "settings.json"); dir == "" && !store.InOwnMount(file) {
			data, _ := os.ReadFile(file) // most users have none
			dir = gjson.GetBytes(data, "sessionDir").Str
		}
	}
	if dir == "" {
		return "", nil
	}
	path, err := expand(dir)
	if err == nil && !filepath.IsAbs(dir) && dir[0] != '~' && !isDir(path) {
		err = fmt.Errorf("pi keeps its sessions in %s of each project, and there is none here: run this in the project, or name the directory", dir)
	}
	return path, err
}

// expand returns the absolute form of a path that may start with "~".
func expand(path string) (string, error) {
	if rest, ok := strings.CutPrefix(path+"/", "~/"); ok {
		user, err := os.UserHomeDir()
		return filepath.Join(user, rest), err
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path), nil
	}
	cwd, err := syscall.Getwd() // os.Getwd would stat $PWD, which may be in a mount
	return filepath.Join(cwd, path), err
}

func isDir(path string) bool {
	if store.InOwnMount(path) {
		return false
	}
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
