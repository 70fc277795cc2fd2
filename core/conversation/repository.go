package conversation

import (
	"os"
	"path"
	"strings"
	"time"

	"agentfs/core/store"
)

// lookupTimeout bounds the wait for a directory on a filesystem that does not answer.
const lookupTimeout = time.Second

// Repositories looks on this machine for the project of a working directory. It never
// touches a mount of this process. The zero value is ready, and not safe for concurrent use.
type Repositories struct {
	found    map[string]string
	timedOut bool
}

// Find returns the repository if dir is in a git worktree, else dir without its symbolic
// links, or "" if dir is not here. After one lookup has timed out, it tries no other.
func (r *Repositories) Find(dir string) string {
	if project, known := r.found[dir]; known || r.timedOut || !path.IsAbs(dir) {
		return project
	}
	if r.found == nil {
		r.found = map[string]string{}
	}
	answer := make(chan string, 1)
	go func() { answer <- findRepository(dir) }()
	select {
	case r.found[dir] = <-answer:
	case <-time.After(lookupTimeout):
		r.timedOut = true
	}
	return r.found[dir]
}

func findRepository(dir string) string {
	if store.InOwnMount(dir) {
		return ""
	}
	if _, err := os.Stat(dir); err != nil {
		return ""
	}
	dir = store.RealPath(dir)
	for top := dir; len(top) > 1 && !store.IsOwnMountpoint(top+"/.git"); top = path.Dir(top) {
		info, err := os.Lstat(top + "/.git")
		if err != nil {
			continue
		}
		if !info.Mode().IsRegular() || info.Size() > longestFact {
			break
		}
		content, _ := os.ReadFile(top + "/.git") // one that cannot be read links nothing
		gitDir := strings.TrimSpace(strings.TrimPrefix(string(content), "gitdir:"))
		if !path.IsAbs(gitDir) && !windowsPath.MatchString(gitDir) {
			gitDir = path.Join(top, gitDir)
		}
		// A worktree's is <repository>/.git/worktrees/<name>, and a submodule's is not.
		common, isWorktree := strings.CutSuffix(path.Dir(gitDir), "/worktrees")
		if !isWorktree {
			break
		}
		return path.Clean(strings.TrimSuffix(strings.TrimSuffix(common, ".git"), "/.bare"))
	}
	return dir
}
