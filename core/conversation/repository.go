package conversation

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"agentfs/core/store"
)

const (
	// lookupTimeout bounds the wait for a directory on a filesystem that does not answer.
	lookupTimeout = time.Second
	maxSymlinks   = 40
)

// Repositories looks on this machine for the project of a working directory. It is not
// safe for concurrent use.
type Repositories struct {
	// Mountpoints lists the mounts that it must not touch. A daemon that waits for its own
	// can hang for good.
	Mountpoints func() ([]string, error)

	avoid   []string
	found   map[string]string
	givenUp bool
}

// Find returns the repository if dir is in a git worktree, else dir without its symbolic
// links, or "" if dir is not here. After one lookup has timed out, it tries no other.
func (r *Repositories) Find(dir string) string {
	if project, known := r.found[dir]; known || r.givenUp || !path.IsAbs(dir) {
		return project
	}
	if r.found == nil {
		var err error
		if r.avoid, err = r.Mountpoints(); err != nil {
			r.givenUp = true
			return ""
		}
		r.found = map[string]string{}
	}
	answer := make(chan string, 1)
	go func() { answer <- r.find(dir) }()
	select {
	case r.found[dir] = <-answer:
	case <-time.After(lookupTimeout):
		r.givenUp = true
	}
	return r.found[dir]
}

func (r *Repositories) find(dir string) string {
	dir = r.resolve(dir)
	for top := dir; len(top) > 1; top = path.Dir(top) {
		link := top + "/.git"
		info, exists := r.lstat(link)
		if !exists {
			continue
		}
		if !info.Mode().IsRegular() || info.Size() > longestFact {
			break
		}
		content, _ := os.ReadFile(link) // one that cannot be read links nothing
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

// resolve is filepath.EvalSymlinks, but gives up with "" before it enters an avoided mount.
func (r *Repositories) resolve(dir string) string {
	resolved, links := "/", 0
	for rest := strings.Split(dir, "/"); len(rest) > 0; {
		next := path.Join(resolved, rest[0])
		rest = rest[1:]
		info, exists := r.lstat(next)
		if !exists {
			return ""
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			resolved = next
			continue
		}
		target, err := os.Readlink(next)
		if links++; err != nil || links > maxSymlinks {
			return ""
		}
		if path.IsAbs(target) {
			resolved = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return resolved
}

func (r *Repositories) lstat(name string) (_ fs.FileInfo, exists bool) {
	if slices.ContainsFunc(r.avoid, func(mountpoint string) bool { return store.Within(name, mountpoint) }) {
		return nil, false
	}
	info, err := os.Lstat(name)
	return info, err == nil
}
