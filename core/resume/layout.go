package resume

import (
	"cmp"
	"context"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"agentfs/core/agents"
	"agentfs/core/conversation"
	"agentfs/core/history"
)

var (
	notAlphanumeric = regexp.MustCompile(`[^A-Za-z0-9]`)
	rolloutDate     = regexp.MustCompile(`^rollout-(\d{4})-(\d\d)-(\d\d)T`)
)

// ownName returns the name that an agent gave a stored file.
func ownName(stored string) string { return conversation.WithoutCopyMarks(path.Base(stored)) }

// destination returns the path at which the agent has a transcript or, if it has none,
// would look for it. stored is its path in the store, which need not have the agent's layout.
func (p *preparation) destination(ctx context.Context, c *history.Conversation, stored string) (string, error) {
	name, project, root := ownName(stored), path.Base(path.Dir(stored)), p.dirs[0]
	switch p.agent {
	case agents.Claude: // finds an id in any project
		name = c.ResumeID + ".jsonl"
		if !strings.HasPrefix(project, "-") {
			project = notAlphanumeric.ReplaceAllString(p.Dir, "-")
		}
	case agents.Pi, agents.OhMyPi:
		if !strings.HasPrefix(project, "-") {
			project = "-" + strings.ReplaceAll(p.Dir, "/", "-") + "--"
		}
		if home, _ := p.agent.Home(); root != filepath.Join(home, p.agent.Dirs[0]) { // a chosen directory is flat
			project = "."
		}
	case agents.Copilot:
		return filepath.Join(root, c.ResumeID, "events.jsonl"), nil
	case agents.Codex:
		return p.codexDestination(ctx, c, name), nil
	case agents.Gemini:
		return p.geminiDestination(name)
	}
	return cmp.Or(findInProjects(root, name), filepath.Join(root, project, name)), nil
}

// findInProjects returns the most recently modified root/*/name, or "".
func findInProjects(root, name string) (found string) {
	var newest os.FileInfo
	projects, _ := os.ReadDir(root) // the agent may not have created it yet
	for _, project := range projects {
		candidate := filepath.Join(root, project.Name(), name)
		if info, err := os.Stat(candidate); err == nil && (newest == nil || info.ModTime().After(newest.ModTime())) {
			found, newest = candidate, info
		}
	}
	return found
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}

// codexDestination keeps an archived thread archived. Codex's database records that,
// and Codex does not look in the other directory.
func (p *preparation) codexDestination(ctx context.Context, c *history.Conversation, name string) string {
	if !rolloutDate.MatchString(name) {
		name = c.Started.Format("rollout-2006-01-02T15-04-05-") + c.ResumeID + path.Ext(name)
	}
	live := filepath.Join(p.dirs[0], filepath.Join(rolloutDate.FindStringSubmatch(name)[1:]...), name)
	archived := filepath.Join(p.dirs[1], name)
	for _, candidate := range []string{live, archived} {
		plain := strings.TrimSuffix(candidate, ".zst")
		for _, form := range []string{plain, plain + ".zst"} {
			if exists(form) {
				return form
			}
		}
	}
	if p.wasArchived(ctx, c) {
		return archived
	}
	return live
}

// wasArchived reports whether the newest stored copy of a Codex thread came from its
// archive. Archiving keeps a file's mtime, and unarchiving updates it.
func (p *preparation) wasArchived(ctx context.Context, c *history.Conversation) bool {
	tree, err := p.repo.Files()
	if err != nil {
		return false
	}
	newest := map[bool]int64{}
	for _, f := range c.Files {
		name := strings.TrimPrefix(f.Path, "files/")
		if _, info, err := tree.Root().Lookup(ctx, name); err == nil {
			top, _, _ := strings.Cut(name, "/")
			archive := agents.Codex.Dirs[1]
			archived := agents.TopOf(p.repo.Store.Path(), top).Dir == archive || path.Base(path.Dir(name)) == archive
			newest[archived] = max(newest[archived], info.Mtime.UnixNano())
		}
	}
	return newest[true] > 0 && newest[true] >= newest[false]
}
