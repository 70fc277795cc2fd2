package history

import (
	"cmp"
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
	// ID is the agent's own or, for a Session, its name under sessions/.
	ID      string
	Session bool
	// Agent is one of Agents.
	Agent              string
	Title, Cwd, Branch string
	// Parent is the ID of the conversation that this one is a fork or a subagent of.
	Parent            string
	Started, Modified time.Time
	LastTurn          time.Time
	Project, Problem  string
	// Size is that of the stored file.
	Size int64
	// Path and Transcript are those of the page and of the transcript in a mount.
	Path, Transcript string
	Page             *Page

	source    source
	setting   setting
	slug      string
	resumeID  string
	parent    *Conversation // or nil, if it is not in the store
	subagents []*Conversation
}

// Agents returns the names of the agents whose formats are known.
func Agents() (names []string) {
	for _, f := range conversation.Formats {
		names = append(names, f.Agent)
	}
	return names
}

const (
	topDir      = "history"
	sessionFile = "session.jsonl"
)

func isSession(transcript string) bool {
	dir := sessionDir(transcript)
	return dir != "" && transcript[len(dir):] == sessionFile
}

func (c Conversation) withSource(src source) *Conversation {
	c.source, c.Modified, c.Size = src, time.Unix(0, src.stamp.Modified), src.stamp.Size
	return &c
}

// describe returns a conversation that has no place yet, or nil if the file is none.
func (p *Page) describe() *Conversation {
	s, src := &p.summary, p.source
	session := strings.TrimSuffix(strings.TrimPrefix(sessionDir(src.path), "sessions/"), "/")
	agent := s.Agent
	if session != "" && (agent == "" || agent == conversation.Pi.Agent) {
		agent = conversation.OhMyPi.Agent
	}
	as := conversation.Named(cmp.Or(s.Writer, agent))
	if as == nil || s.Agent == "" && !isSession(src.path) {
		return nil
	}
	name := uncompressedName(path.Base(src.path))
	stem := strings.TrimSuffix(name, path.Ext(name))
	c := Conversation{
		ID: cmp.Or(s.ID, stem), Session: isSession(src.path), Agent: as.Agent, Title: s.Title, slug: s.Slug,
		Cwd: cmp.Or(p.sidecar.Cwd, s.Cwd), Branch: s.Branch, Parent: s.Parent, Started: s.Started,
		Transcript: src.path, Page: p, resumeID: s.ID,
		setting: setting{format: as, transcript: src.path, subagent: s.Subagent},
	}
	if title := p.sidecar.Title; title != "" {
		c.Title, c.slug = title, titleSlug(title)
	}
	if c.Session {
		if stored := p.tree.created[session].stored; stored != nil && c.Started.IsZero() {
			_, _ = stored.Header() // warns of a time that is not understood
		}
		c.ID, c.Started = session, cmp.Or(c.Started, p.tree.created[session].at)
		c.resumeID = cmp.Or(c.resumeID, session)
	} else if session != "" {
		c.ID, c.Parent, c.setting.subagent = stem, session, true
	}
	if c.setting.subagent && as != conversation.Codex { // the others resume only its parent
		c.resumeID = ""
	}
	c.Started = cmp.Or(c.Started, time.Unix(0, src.stamp.Modified)).UTC()
	c.LastTurn = c.Started
	return c.withSource(src)
}

// InProject returns the conversations of a project, given by its name or by an absolute path.
func InProject(all []*Conversation, project string) ([]*Conversation, error) {
	return slices.DeleteFunc(slices.Clone(all), func(c *Conversation) bool {
		if path.IsAbs(project) {
			return !strings.HasPrefix(c.Cwd+"/", strings.TrimSuffix(project, "/")+"/")
		}
		return !strings.EqualFold(c.Project, project)
	}), nil
}

// arrangeIfStale gives every conversation its place. The caller holds mu.
func (t *Tree) arrangeIfStale() {
	if !t.stale && t.names.dirs != nil {
		return
	}
	all := make([]*Conversation, 0, len(t.pages))
	for _, p := range t.pages {
		if c := p.describe(); c != nil {
			all = append(all, c)
		}
	}
	// The first gets a name that several want. Sessions come before all others, so
	// that an import renames none of them.
	age := func(c *Conversation) int {
		if c.Session {
			return t.created[c.ID].order
		}
		return len(t.created)
	}
	slices.SortFunc(all, func(a, b *Conversation) int {
		if !a.Session && !b.Session {
			if order := a.Started.Compare(b.Started); order != 0 {
				return order
			}
			return cmp.Or(len(a.Transcript)-len(b.Transcript), strings.Compare(a.Transcript, b.Transcript))
		}
		return age(a) - age(b)
	})
	findCwds(all)
	byPath := make(map[string]*Conversation, len(all))
	for _, c := range all {
		byPath[c.Transcript] = c
	}
	all = dropOlderForms(all, byPath)
	findParents(all, byPath)
	t.names, t.stale = nameAll(all, t.created), false
	for _, c := range all {
		c.Page.placed.Store(c)
	}
	t.names.date()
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

// dropOlderForms leaves one page for a transcript that its agent has stored again under
// another name, where an import has kept both: Gemini CLI copies a document into lines,
// and Codex compresses a rollout and unpacks it to go on. The others leave byPath too.
func dropOlderForms(all []*Conversation, byPath map[string]*Conversation) []*Conversation {
	for _, c := range all {
		c.Page.outdated = strings.HasSuffix(c.Transcript, ".json") && byPath[c.Transcript+"l"] != nil
	}
	for _, c := range all {
		if plain := byPath[uncompressedName(c.Transcript)]; plain != nil && plain != c {
			plain.Page.outdated = c.Modified.After(plain.Modified)
			c.Page.outdated = !plain.Page.outdated
		}
	}
	maps.DeleteFunc(byPath, func(_ string, c *Conversation) bool { return c.Page.outdated })
	return slices.DeleteFunc(all, func(c *Conversation) bool { return c.Page.outdated })
}

// findParents links subagents and forks to their parents.
func findParents(all []*Conversation, byPath map[string]*Conversation) {
	type name struct {
		format *conversation.Format
		id     string
	}
	nameOf := func(c *Conversation, id string) name {
		if c.setting.format == conversation.OhMyPi {
			return name{conversation.Pi, id}
		}
		return name{c.setting.format, id}
	}
	byID := make(map[name]*Conversation, len(all))
	for _, c := range slices.Backward(all) {
		byID[nameOf(c, c.resumeID)], byID[nameOf(c, c.ID)] = c, c
	}
	for _, c := range all {
		var parent *Conversation
		// oh-my-pi keeps a subagent's transcript in a directory named like its parent's.
		if dir := sessionDir(c.Transcript); dir != "" && !c.Session {
			parent = byPath[dir+sessionFile]
		} else if above := byPath[c.Transcript[:strings.LastIndexByte(c.Transcript, '/')]+".jsonl"]; above != nil && nameOf(c, "").format == conversation.Pi {
			parent, c.setting.subagent, c.Parent = above, true, above.ID
		} else if c.Parent != "" {
			parent = byID[nameOf(c, c.Parent)]
		}
		for above := parent; above != nil; above = above.parent {
			if above == c {
				parent = nil
				break
			}
		}
		if c.parent = parent; parent != nil {
			c.setting.skipCopied = c.setting.format == conversation.Codex
			if c.setting.subagent {
				parent.subagents = append(parent.subagents, c)
			}
		}
	}
}

// nameAll gives out the names, to conversations in the order in which they choose.
func nameAll(all []*Conversation, sessions map[string]sessionFacts) names {
	var cwds []string
	byCwd := map[string][]*Conversation{}
	for _, c := range all {
		if c.parent != nil && c.setting.subagent {
			continue
		}
		cwd := c.Cwd
		if cwd != "" {
			cwd = path.Clean(cwd)
		}
		if byCwd[cwd] == nil {
			cwds = append(cwds, cwd)
		}
		byCwd[cwd] = append(byCwd[cwd], c)
	}
	n := names{dirs: map[string]*directory{topDir: {}}, pages: make(map[string]*Page, len(all))}
	var fill func(parent, name string, members []*Conversation, depth int)
	fill = func(parent, name string, members []*Conversation, depth int) {
		dir, next := new(directory), make(map[string]int, len(members))
		n.dirs[parent].entries = append(n.dirs[parent].entries, Entry{Name: name})
		n.dirs[parent+"/"+name] = dir
		for _, c := range members {
			id := c.ID
			if c.Session {
				id = sessions[id].id
			}
			stem := unique(next, fileStem(c.Started, c.slug, id))
			c.Path, c.setting.depth = parent+"/"+name+"/"+stem+".md", depth
			c.Project = strings.Split(c.Path, "/")[1]
			dir.entries, n.pages[c.Path] = append(dir.entries, Entry{Name: path.Base(c.Path), Page: c.Page}), c.Page
			if len(c.subagents) > 0 {
				fill(parent+"/"+name, stem, c.subagents, depth+1)
			}
		}
	}
	for cwd, name := range projectNames(cwds) {
		fill(topDir, name, byCwd[cwd], 0)
	}
	return n
}
