package history

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"agentfs/core/conversation"
)

// Conversation is what is known of one without rendering it. It does not change.
type Conversation struct {
	conversation.Info
	// Modified and Size are those of the stored file of its Transcript.
	Modified time.Time
	Size     int64
	// Path is that of its page in a mount, and Project the directory of history/ that has it.
	Path, Project string
	Page          *Page
	// Subagents have Files, and perhaps Subagents, of their own.
	Subagents []*Conversation
	// Problem says why one of its files could not be read whole, or is "".
	Problem string

	source  source // of Transcript
	parts   []part // one for each of Files
	setting setting
	// slug and shortID go into the page's name, and agentID is the id in its records.
	slug, shortID, agentID string
	projectDir             string
	parent                 *Conversation // or nil, if it is not in the store
}

const topDir = "history"

// isSession reports whether a transcript is a session's own, and not a subagent's.
func isSession(transcript string) bool { return transcript == sessionDir(transcript)+"session.jsonl" }

func (c Conversation) withSource(src source) *Conversation {
	c.source, c.Modified, c.Size = src, time.Unix(0, src.stamp.Modified), src.stamp.Size
	return &c
}

// arrangeIfStale groups the transcripts into conversations, and gives each its place. The
// caller holds mu.
func (t *Tree) arrangeIfStale(ctx context.Context) {
	if !t.stale && t.names.dirs != nil {
		return
	}
	groups := conversation.Group(t.transcripts())
	all, byGroup := make([]*Conversation, len(groups)), make(map[*conversation.Conversation]*Conversation, len(groups))
	for i, group := range groups {
		all[i] = t.describe(group)
		byGroup[group] = all[i]
	}
	for i, c := range all {
		if parent := byGroup[groups[i].StoredParent]; parent != nil {
			c.setParent(context.WithoutCancel(ctx), parent)
		}
	}
	findCwds(all)
	t.findProjects(all)
	t.names, t.stale = nameAll(all), false
	for _, c := range all {
		c.Page.placed.Store(c)
	}
}

// transcripts returns the files that are conversations. The first gets a name that several
// want, so sessions come first, from the oldest on, and an import renames none of them.
func (t *Tree) transcripts() []*conversation.Transcript {
	order := make(map[*Page]int, len(t.pages))
	for _, p := range t.pages {
		order[p] = len(t.created)
		if name := conversation.SessionOf(p.source.path); name != "" {
			order[p] = t.created[name].order
		}
	}
	pages := slices.SortedFunc(maps.Keys(order), func(a, b *Page) int {
		return cmp.Or(order[a]-order[b], strings.Compare(a.source.path, b.source.path))
	})
	transcripts := make([]*conversation.Transcript, 0, len(pages))
	var sidecars conversation.Sidecars
	linked := map[uint64]bool{} // the inodes of files with several names, and no id that joins them
	for _, p := range pages {
		stamp := p.source.stamp
		if p.summary.Sidecar != nil {
			sidecars.Add(p.source.path, p.summary.Sidecar)
		} else if p.summary.Agent != "" && !linked[stamp.Inode] {
			if stamp.Links > 1 && p.summary.ID == "" {
				linked[stamp.Inode] = true
			}
			transcripts = append(transcripts, p.transcript())
		}
	}
	for _, transcript := range transcripts {
		sidecars.Apply(transcript)
	}
	return transcripts
}

func (p *Page) transcript() *conversation.Transcript {
	t := &conversation.Transcript{Path: p.source.path, Format: p.summary.format(), Summary: p.summary.Summary, Modified: time.Unix(0, p.source.stamp.Modified)}
	if isSession(t.Path) && t.Started.IsZero() {
		session := p.tree.created[conversation.SessionOf(t.Path)]
		if session.stored != nil {
			_, _ = session.stored.Header() // warns of a time that is not understood
		}
		t.Started = session.at
	}
	return t
}

// describe returns a conversation that has no place yet. Its page is that of its Transcript.
func (t *Tree) describe(group *conversation.Conversation) *Conversation {
	p := t.pages[keyOf(group.Transcript)]
	c := Conversation{
		Info: group.Info, Page: p, slug: p.summary.Slug, shortID: group.ID, agentID: group.First.ID,
		setting: setting{format: group.Format, transcript: group.Transcript, subagent: group.Subagent, severalFiles: len(group.Files) > 1},
	}
	if c.Title != p.summary.Title {
		c.slug = titleSlug(c.Title)
	}
	if c.Session {
		c.shortID = t.created[c.ID].id
	} else if c.Subagent {
		c.shortID = path.Base(c.ID)
	}
	for _, f := range c.Files {
		file := t.pages[keyOf(f.Path)]
		c.parts = append(c.parts, part{file.source, file.summary.Refused})
		if file == p {
			c.Problem = cmp.Or(p.summary.Problem, c.Problem)
			continue
		}
		if c.Problem == "" && file.summary.Problem != "" {
			c.Problem = f.Path + ": " + file.summary.Problem
		}
		c.setting.dependOn(fmt.Sprint(f.Path, f.Copy, file.source.stamp, file.source.state))
		if body := file.body.Swap(nil); body != nil { // it has had a page of its own
			t.forget(file.key, body)
		}
	}
	return c.withSource(p.source)
}

func (c *Conversation) setParent(ctx context.Context, parent *Conversation) {
	c.parent, c.setting.skipCopied = parent, c.setting.format == conversation.Codex
	if c.Subagent {
		parent.Subagents = append(parent.Subagents, c)
	}
	if c.repeatsParent() {
		c.setting.dependOn(parent.Transcript)
		if title := c.ownPrompt(ctx); title != "" {
			c.Title, c.slug = title, titleSlug(title)
		}
	}
}

// findCwds gives a conversation that has only the hash of its directory the directory
// of another.
func findCwds(all []*Conversation) {
	unknown := map[string][]*Conversation{}
	for _, c := range all {
		if hash := c.Page.summary.CwdHash; c.Cwd == "" && hash != "" {
			unknown[hash] = append(unknown[hash], c)
		}
	}
	for i := 0; i < len(all) && len(unknown) > 0; i++ {
		hash := fmt.Sprintf("%x", sha256.Sum256([]byte(all[i].Cwd)))
		for _, c := range unknown[hash] {
			c.Cwd = all[i].Cwd
		}
		delete(unknown, hash)
	}
}

// nameAll gives out the names, to conversations in the order in which they choose.
func nameAll(all []*Conversation) names {
	var dirs []string
	byDir := map[string][]*Conversation{}
	for _, c := range all {
		if c.parent != nil && c.Subagent {
			continue
		}
		if byDir[c.projectDir] == nil {
			dirs = append(dirs, c.projectDir)
		}
		byDir[c.projectDir] = append(byDir[c.projectDir], c)
	}
	n := names{dirs: map[string][]Entry{topDir: {}}, pages: make(map[string]*Page, len(all))}
	for dir, name := range projectNames(dirs) {
		for _, c := range byDir[dir] {
			c.Project = name
		}
		n.add(topDir, name, byDir[dir])
	}
	return n
}

// add makes a directory of pages, with a directory for the subagents of each.
func (n names) add(parent, name string, members []*Conversation) {
	dirPath, next := parent+"/"+name, make(map[string]int, len(members))
	n.dirs[parent] = append(n.dirs[parent], Entry{Name: name})
	for _, c := range members {
		stem := unique(next, fileStem(c.Started, c.slug, c.shortID))
		c.Path = dirPath + "/" + stem + ".md"
		n.dirs[dirPath], n.pages[c.Path] = append(n.dirs[dirPath], Entry{Name: stem + ".md", Page: c.Page}), c.Page
		for _, subagent := range c.Subagents {
			subagent.Project, subagent.projectDir, subagent.setting.depth = c.Project, c.projectDir, c.setting.depth+1
		}
		if len(c.Subagents) > 0 {
			n.add(dirPath, stem, c.Subagents)
		}
	}
}
