package conversation

import (
	"cmp"
	"path"
	"regexp"
	"strings"

	"golang.org/x/text/unicode/norm"
)

var (
	windowsPath = regexp.MustCompile(`^(?:[A-Za-z]:(?:[\\/]|$)|\\\\)`)
	// longPathPrefix is Windows's \\?\, and wslShare its name for a Linux filesystem.
	longPathPrefix = strings.NewReplacer("//?/UNC/", "//", "//?/", "")
	wslShare       = regexp.MustCompile(`(?i)^//wsl(?:\$|\.localhost)/[^/]+`)
	// mountedDrive is a Windows drive as WSL, Cygwin and Git Bash show it.
	mountedDrive = regexp.MustCompile(`^(?:/mnt|/cygdrive)?/([a-z])/`)
	macOSAlias   = regexp.MustCompile(`^/private(/(?:tmp|var)(?:/|$))`)
	homeDir      = regexp.MustCompile(`^(?:[A-Z]:)?(?:/root|/(?:home|Users)/[^/]+|/)?$`)

	// pooledWorktree matches the tools that keep the worktrees of all repositories in one
	// place. Such a path has only the repository's name.
	pooledWorktree = regexp.MustCompile(`^(.*/(?:\.codex/worktrees|\.cursor/worktrees|conductor/workspaces))/(?:[0-9a-f]{4}/)?([^/]+)`)
	// innerWorktree matches shop/.worktrees/x, shop/.claude/worktrees/x and shop/worktrees/x.
	innerWorktree = regexp.MustCompile(`^(.*?)/(\.worktrees?|\.[\w-]+/worktrees|worktrees)/([^/]+)`)
	// siblingWorktree matches shop.worktrees/x and shop-worktrees/x.
	siblingWorktree = regexp.MustCompile(`^(.*?/[^/]+)[.-]worktrees/[^/]`)
)

// CleanDir returns one spelling for a directory of any system: with slashes, in NFC, and
// with a drive's letter in upper case.
func CleanDir(dir string) string {
	if dir == "" {
		return ""
	}
	if windowsPath.MatchString(dir) {
		dir = longPathPrefix.Replace(strings.ReplaceAll(dir, `\`, "/"))
		dir = wslShare.ReplaceAllString(dir, "/")
		if windowsPath.MatchString(dir) {
			dir = strings.ToUpper(dir[:1]) + dir[1:]
		}
	}
	return macOSAlias.ReplaceAllString(path.Clean(norm.NFC.String(dir)), "$1")
}

// Projects returns, for each working directory, the directory of its project. Spellings of
// one directory get that of the first, and a worktree in a usual place its repository's.
// It reads no file: see Repositories for git's own links.
func Projects(dirs []string) map[string]string {
	projects, known := map[string]string{}, map[string]bool{}
	for _, dir := range dirs {
		if _, done := projects[dir]; !done {
			projects[dir] = CleanDir(dir)
			known[projects[dir]] = true
		}
	}
	pooled, done := map[string]bool{}, map[string]bool{}
	onWindows := map[string]string{} // by lower case
	for _, dir := range dirs {
		if done[dir] {
			continue
		}
		done[dir] = true
		project, onlyName := worktreeRepository(projects[dir], known)
		if windowsPath.MatchString(project) {
			folded := strings.ToLower(project)
			project = cmp.Or(onWindows[folded], project)
			onWindows[folded] = project
		}
		projects[dir], pooled[dir] = project, onlyName
	}
	byName := map[string]string{} // has "" for a name that several projects have
	for dir, project := range projects {
		if len(onWindows) > 0 {
			project = cmp.Or(onWindows[strings.ToLower(mountedDrive.ReplaceAllString(project, "$1:/"))], project)
			projects[dir] = project
		}
		if pooled[dir] {
			continue
		}
		name := path.Base(project)
		if other, taken := byName[name]; taken && other != project {
			project = ""
		}
		byName[name] = project
	}
	for dir, project := range projects {
		if pooled[dir] {
			projects[dir] = cmp.Or(byName[path.Base(project)], project)
		}
	}
	return projects
}

// worktreeRepository returns the repository of a directory in a usual place for worktrees,
// and any other directory itself. With onlyName just the last element is the repository's.
func worktreeRepository(dir string, known map[string]bool) (repository string, onlyName bool) {
	if m := pooledWorktree.FindStringSubmatch(dir); m != nil {
		return m[1] + "/" + m[2], true
	}
	if m := innerWorktree.FindStringSubmatch(dir); m != nil {
		// A plain "worktrees" may as well be a pool, unless someone has worked in its parent.
		if homeDir.MatchString(m[1]) || m[2] == "worktrees" && !known[m[1]] {
			return m[0], true
		}
		return m[1], false
	}
	if m := siblingWorktree.FindStringSubmatch(dir); m != nil {
		return m[1], false
	}
	return dir, false
}
