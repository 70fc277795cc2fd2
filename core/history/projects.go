package history

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/xrash/smetrics"

	"agentfs/core/conversation"
	"agentfs/core/store"
)

// location is what this machine's disk said of a working directory. It is saved, so that
// a worktree stays with its repository after it has been removed.
type location struct{ Cwd, Repository string }

// findProjects sets the directory of each conversation's project.
func (t *Tree) findProjects(all []*Conversation) {
	var repositories conversation.Repositories
	onDisk := map[string]string{}
	for _, c := range all {
		saved := &c.Page.summary.Location
		if saved.Cwd != c.Cwd {
			*saved = location{c.Cwd, repositories.Find(c.Cwd)}
			t.saveSoon(c.Page.key)
		}
		if saved.Repository != "" {
			onDisk[c.Cwd] = saved.Repository
		}
	}
	dirs := make([]string, len(all))
	for i, c := range all {
		dirs[i] = cmp.Or(onDisk[c.Cwd], c.Cwd)
	}
	projects := conversation.Projects(dirs)
	for i, c := range all {
		c.projectDir = projects[dirs[i]]
	}
}

// InProject returns the conversations of a project. With an absolute path those are the
// ones whose working directory or repository is at or below it. A name is that of a
// directory in history/, or the last element of a project's directory, in any case; if
// no project has it, the error suggests some.
func InProject(all []*Conversation, project string) ([]*Conversation, error) {
	if path.IsAbs(project) {
		dirs := []string{conversation.CleanDir(project), conversation.CleanDir(store.RealPath(project))}
		return slices.DeleteFunc(slices.Clone(all), func(c *Conversation) bool {
			cwd := conversation.CleanDir(c.Cwd)
			return !slices.ContainsFunc(dirs, func(dir string) bool { return store.Within(cwd, dir) || store.Within(c.projectDir, dir) })
		}), nil
	}
	wanted, matches := slug(project, "_."), map[string]bool{}
	var kept []*Conversation
	for _, c := range all {
		if _, known := matches[c.Project]; !known {
			matches[c.Project] = strings.EqualFold(c.Project, project) || wanted != "" && strings.EqualFold(slug(path.Base(c.projectDir), "_."), wanted)
		}
		if matches[c.Project] {
			kept = append(kept, c)
		}
	}
	if len(kept) > 0 || len(all) == 0 {
		return kept, nil
	}
	nearest := nearestNames(project, slices.Sorted(maps.Keys(matches)))
	return nil, store.Errorf(syscall.ENOENT, "no project is called %q; the nearest are %s", project, strings.Join(nearest, ", "))
}

// nearestNames returns the few names that are most like the wanted one.
func nearestNames(wanted string, names []string) []string {
	const (
		most = 3
		// The usual parameters of the Jaro-Winkler similarity.
		boostThreshold, prefixSize = 0.7, 4
	)
	wanted = strings.ToLower(wanted)
	similarity := func(name string) float64 {
		if name = strings.ToLower(name); strings.Contains(name, wanted) {
			return 1
		}
		return smetrics.JaroWinkler(wanted, name, boostThreshold, prefixSize)
	}
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(similarity(b), similarity(a)) })
	return names[:min(most, len(names))]
}
