package sessions

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
	"unicode"
	"unicode/utf8"

	"agentfs/core/store"
)

const (
	fileSuffix     = ".jsonl"
	defaultProject = "default"
	timeLayout     = "2006-01-02T15:04:05.000Z"
	// maxID leaves room in a file name for the time and for oh-my-pi's lock files.
	maxID   = 200
	maxName = 255
)

var timeToName = strings.NewReplacer(":", "-", ".", "-")

func baseName(created time.Time, id string) string {
	return timeToName.Replace(created.UTC().Format(timeLayout)) + "_" + id
}

// parseBase splits <time>_<id>. Any other name is an id as a whole.
func parseBase(base string) (id string, created time.Time, dated bool) {
	stamp, id, _ := strings.Cut(base, "_")
	if len(stamp) != len(timeLayout) || id == "" || id[0] == '.' {
		return base, created, false
	}
	created, err := time.Parse("2006-01-02T15-04-05.000Z", stamp[:19]+"."+stamp[20:])
	if err != nil {
		return base, time.Time{}, false
	}
	return id, created, true
}

func checkID(id string) error {
	switch {
	case len(id) > maxID:
		return store.Errorf(syscall.ENAMETOOLONG, "a session id has at most %d bytes", maxID)
	case id == "" || id[0] == '.':
		return store.Errorf(syscall.EINVAL, "%q is no session id: it is empty or starts with a dot", id)
	case !utf8.ValidString(id) || strings.ContainsFunc(id, func(r rune) bool { return r == '/' || unicode.IsControl(r) }):
		return store.Errorf(syscall.EINVAL, "%q is no session id: it has a slash, a control character or invalid UTF-8", id)
	}
	return nil
}

// cleanCwd checks a working directory, which need not exist.
func cleanCwd(cwd string) (string, error) {
	if home, err := os.UserHomeDir(); err == nil && (cwd == "~" || strings.HasPrefix(cwd, "~/")) {
		cwd = home + cwd[1:]
	}
	if !filepath.IsAbs(cwd) || !utf8.ValidString(cwd) || strings.ContainsRune(cwd, 0) {
		return "", store.Errorf(syscall.EINVAL, "%q is no working directory: give an absolute path in UTF-8", cwd)
	}
	return filepath.Clean(cwd), nil
}

var cwdToName = strings.NewReplacer("/", "-", `\`, "-", ":", "-")

// projectName returns the directory for a cwd's sessions. A name that no directory
// can have is cut, and ends in a hash that keeps it apart from others.
func projectName(cwd string) string {
	name := encodeCwd(cwd)
	if len(name) <= maxName {
		return name
	}
	end := fmt.Sprintf("-%.8x--", sha256.Sum256([]byte(name)))
	return strings.ToValidUTF8(name[:maxName-len(end)], "") + end
}

// encodeCwd returns the name under which oh-my-pi looks for a cwd's sessions.
func encodeCwd(cwd string) string {
	if cwd == "" {
		return defaultProject
	}
	home, _ := os.UserHomeDir()
	if rel, ok := below(home, cwd); ok {
		return "-" + cwdToName.Replace(rel)
	}
	if rel, ok := below(os.TempDir(), cwd); ok {
		return "-" + cwdToName.Replace(filepath.Join("tmp", rel))
	}
	return "--" + cwdToName.Replace(cwd[1:]) + "--"
}

// below returns cwd relative to dir, as dir is given or with its links resolved.
func below(dir, cwd string) (string, bool) {
	if dir == "" {
		return "", false
	}
	for _, base := range []string{filepath.Clean(dir), store.RealPath(dir)} {
		if filepath.IsAbs(base) && store.Within(cwd, base) {
			return strings.TrimPrefix(cwd[len(base):], "/"), true
		}
	}
	return "", false
}

// IsArtifactDir reports whether a directory in a project has the name of a
// session's artifact directory.
func IsArtifactDir(base string) bool {
	_, _, dated := parseBase(base)
	return dated
}
