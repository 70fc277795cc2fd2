package conversation

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"agentfs/core/agents"
)

// Transcript is one stored file of a conversation.
type Transcript struct {
	// Path is the file's in a mount.
	Path string
	// Format is what Recognize found.
	Format *Format
	Summary
	Modified time.Time
}

// File is a transcript's place in its conversation.
type File struct {
	// Path is the file's in a mount.
	Path string
	// Copy says that the last file before it that is no Copy has the same part of the
	// conversation, and is more complete.
	Copy bool
	// Side are the paths where the agent may keep more of the conversation beside this file,
	// such as saved tool output. They need not exist.
	Side []string
}

// Info describes a conversation: an agent and an id, in however many files.
type Info struct {
	// ID is the agent's own or, for a Session, the shortest of its Sessions. A subagent's
	// starts with its parent's and a slash, if another conversation has the same.
	ID string
	// Session says that it is a directory of sessions/.
	Session bool
	// Agent is a name in core/agents, or "unknown".
	Agent         string
	Title, Branch string
	// Cwd is the working directory that it last moved to.
	Cwd string
	// Parent is the ID of the conversation that this one is a fork or a Subagent of.
	Parent   string
	Subagent bool
	// NeedsParent says that its earlier turns are only in the Parent's files.
	NeedsParent bool
	// ResumeID is the id that its agent resumes it by, or "" if the agent cannot.
	ResumeID          string
	Started, LastTurn time.Time
	// Files are all its transcripts, in the order in which they are read. Only a Codex
	// thread that was reverted has more than one that is no Copy.
	Files []File
	// Transcript is the path of the last file that is no Copy. The agent appends to that one.
	Transcript string
}

// Sessions returns the names of the directories of sessions/ that have its Files.
func (i Info) Sessions() (names []string) {
	for _, f := range i.Files {
		if name := SessionOf(f.Path); name != "" {
			names = append(names, name)
		}
	}
	return names
}

var copyMark = regexp.MustCompile(`(\.conflict-|~)\d+\b`)

// WithoutCopyMarks removes what agentfs adds to a name that is taken: in an import's
// conflict, in a kept directory, and for a second session with one id.
func WithoutCopyMarks(name string) string { return copyMark.ReplaceAllString(name, "") }

// Conversation is an Info with its relations.
type Conversation struct {
	Info
	Format *Format
	// StoredParent is nil if there is no Parent, or that is not in the store.
	StoredParent *Conversation
	// First is the most complete copy of its first part.
	First *Transcript
}

// Group returns the conversations that transcripts make up. Those of sessions/ come first,
// in the order given, and then the others by their start.
func Group(transcripts []*Transcript) []*Conversation {
	var groups [][]*Transcript
	places := make(map[identity]int, len(transcripts))
	for _, t := range transcripts {
		key := t.identity()
		exact := key
		if SessionOf(t.Path) != "" { // a session that was copied to another name is its own
			exact.inSessions = WithoutCopyMarks(t.Path)
		}
		at, known := places[exact]
		if !known {
			at, groups = len(groups), append(groups, nil)
			places[exact] = at
		}
		if _, taken := places[key]; !taken {
			places[key] = at
		}
		groups[at] = append(groups[at], t)
	}
	all := make([]*Conversation, len(groups))
	for i, group := range groups {
		all[i] = join(group)
	}
	slices.SortStableFunc(all, func(a, b *Conversation) int {
		if a.Session || b.Session {
			return trueFirst(a.Session, b.Session)
		}
		return cmp.Or(a.Started.Compare(b.Started), shorterFirst(a.Transcript, b.Transcript))
	})
	linkParents(all)
	qualifyIDs(all)
	return all
}

// identity is the same for all transcripts of one conversation.
type identity struct {
	format *Format
	id     string
	// subagentOf is set for a subagent, whose id may be unique only within its parent.
	subagentOf string
	// inSessions is the path that all copies in sessions/ share. Those in files/ have none,
	// and join the first session with their id.
	inSessions string
}

// family returns one format for pi and oh-my-pi, which a file does not always tell apart.
func (f *Format) family() *Format {
	if f == OhMyPi {
		return Pi
	}
	return f
}

func (t *Transcript) identity() identity {
	key := identity{format: t.writer().family(), id: t.ID}
	if t.ID == "" || SessionOf(t.Path) != "" && t.writer() != OhMyPi {
		key.id = "/" + withoutExtensions(t.Path)
	}
	if t.Subagent {
		key.subagentOf = "/" + t.Parent
	}
	return key
}

// withoutExtensions gives one name for a.json, a.jsonl and a.jsonl.zst.
func withoutExtensions(name string) string {
	name = strings.TrimSuffix(name, ".zst")
	return strings.TrimSuffix(name, path.Ext(name))
}

// SessionOf returns the name of the directory of sessions/ that has a file, or "".
func SessionOf(file string) string {
	rest, inSessions := strings.CutPrefix(file, "sessions/")
	if !inSessions {
		return ""
	}
	name, _, _ := strings.Cut(rest, "/")
	return name
}

func sessionPath(name string) string { return "sessions/" + name + "/session.jsonl" }

// writer returns the format of the agent that wrote the file. Any program may write in
// sessions/, and oh-my-pi always gives a session a header with an id.
func (t *Transcript) writer() *Format {
	switch {
	case t.Writer != "":
		return Named(t.Writer)
	case t.Format != Pi || SessionOf(t.Path) == "":
		return t.Format
	case t.ID != "":
		return OhMyPi
	}
	return Unknown
}

// moreComplete orders the copies of one part. The first begins earliest, since one may be
// only the lines that an agent appended after its file was removed, and ends latest.
func moreComplete(a, b *Transcript) int {
	is := func(test func(*Transcript) bool) int { return trueFirst(test(a), test(b)) }
	return cmp.Or(
		is(func(t *Transcript) bool { return SessionOf(t.Path) != "" }),
		is(func(t *Transcript) bool { return !t.Started.IsZero() }),
		a.Started.Compare(b.Started),
		b.LastTurn.Compare(a.LastTurn),
		is(func(t *Transcript) bool { return path.Ext(t.Path) != ".json" }), // Gemini CLI's older form
		cmp.Compare(b.Size, a.Size),
		is(func(t *Transcript) bool { return !strings.Contains(t.Path, agents.KeptSuffix+"/") }),
		b.Modified.Compare(a.Modified),
		shorterFirst(a.Path, b.Path),
	)
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

func shorterFirst(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }

// join describes the conversation that these transcripts make up.
func join(group []*Transcript) *Conversation {
	slices.SortFunc(group, func(a, b *Transcript) int {
		return cmp.Or(strings.Compare(a.Part, b.Part), moreComplete(a, b))
	})
	first := group[0]
	c := &Conversation{First: first, Format: first.writer()}
	c.Info = Info{
		ID: cmp.Or(first.ID, withoutExtensions(path.Base(first.Path))), ResumeID: first.ID, Agent: c.Format.Name,
		Parent: first.Parent, Subagent: first.Subagent, NeedsParent: first.NeedsParent,
		Started: cmp.Or(first.Started, first.Modified).UTC(),
	}
	var title Summary
	for i, t := range group {
		isCopy := i > 0 && t.Part == group[i-1].Part
		c.Files = append(c.Files, File{Path: t.Path, Copy: isCopy, Side: t.sidePaths()})
		if !isCopy {
			c.Transcript, c.Cwd, c.LastTurn = t.Path, cmp.Or(t.Cwd, c.Cwd), cmp.Or(t.LastTurn, c.LastTurn)
		}
		if !isCopy || t.TitleRank > title.TitleRank {
			title.offerTitle(t.TitleRank, t.Title)
		}
		if t.LastTurn.After(c.LastTurn) {
			c.LastTurn = t.LastTurn
		}
		c.Cwd, c.Branch = cmp.Or(c.Cwd, t.Cwd), cmp.Or(c.Branch, t.Branch)
	}
	c.Title, c.LastTurn = title.Title, cmp.Or(c.LastTurn, first.Modified).UTC()
	if session := SessionOf(first.Path); first.Path == sessionPath(session) {
		c.ID, c.Session = slices.MinFunc(c.Sessions(), shorterFirst), true
	} else if session != "" {
		c.ID, c.Parent, c.Subagent = withoutExtensions(path.Base(first.Path)), session, true
	}
	// No other agent looks in sessions/, and only Codex resumes a subagent.
	if SessionOf(first.Path) != "" && c.Format != OhMyPi || c.Subagent && c.Format != Codex {
		c.ResumeID = ""
	}
	return c
}

// linkParents links subagents and forks to their parents.
func linkParents(all []*Conversation) {
	byPath, byID := make(map[string]*Conversation, len(all)), make(map[identity]*Conversation, len(all))
	originals := map[uint64]*Conversation{} // by their first record
	for _, c := range slices.Backward(all) {
		for _, f := range c.Files {
			byPath[f.Path] = c
			if part := codexPart(f.Path); part != "" {
				byID[identity{format: c.Format, id: part}] = c
			}
		}
		for _, id := range []string{c.First.ID, c.ID} {
			if key := (identity{format: c.Format.family(), id: id}); byID[key] == nil || !c.Subagent {
				byID[key] = c
			}
		}
		if root := c.First.Root; root != 0 && c.Parent == "" && (originals[root] == nil || isOlder(c, originals[root])) {
			originals[root] = c
		}
	}
	for _, c := range all {
		// oh-my-pi keeps a subagent's transcript in a directory named like its parent's.
		// A mount shows those of the first level in agent/, and the others in artifacts/.
		above, session := path.Dir(c.Transcript)+".jsonl", SessionOf(c.First.Path)
		parent := byPath[above]
		if parent == nil && session != "" {
			parent = byPath[strings.Replace(above, session+"/artifacts/", session+"/agent/", 1)]
		}
		switch original := originals[c.First.Root]; {
		case parent != nil && (session != "" || c.Format.family() == Pi):
			c.Subagent, c.ResumeID = true, ""
		case session != "" && !c.Session:
			parent = byPath[sessionPath(session)]
		case c.Session && byPath[sessionPath(c.Parent)] != nil:
			parent = byPath[sessionPath(c.Parent)]
		case c.Parent != "":
			parent = byID[identity{format: c.Format.family(), id: c.Parent}]
		case original != nil && !original.LastTurn.Equal(c.LastTurn): // claude --fork-session names no parent
			parent = original
		default:
			parent = nil
		}
		if parent == c { // a later part of a Codex thread names an earlier one
			c.Parent = ""
		} else if parent != nil && !parent.descendsFrom(c) {
			c.StoredParent, c.Parent = parent, parent.ID
		}
	}
}

// isOlder reports whether, of two conversations that begin with the same record, a is more
// likely the original. A fork may have a line of its own before those that it copied.
func isOlder(a, b *Conversation) bool {
	return cmp.Or(a.First.Created.Compare(b.First.Created), a.LastTurn.Compare(b.LastTurn)) <= 0
}

func (c *Conversation) descendsFrom(ancestor *Conversation) bool {
	for c != nil && c != ancestor {
		c = c.StoredParent
	}
	return c != nil
}

// qualifyIDs keeps a subagent from making an id ambiguous.
func qualifyIDs(all []*Conversation) {
	uses := make(map[string]int, len(all))
	for _, c := range all {
		uses[c.ID]++
	}
	for _, c := range all {
		if c.Subagent && uses[c.ID] > 1 {
			c.ID = cmp.Or(SessionOf(c.First.Path), c.Parent, "subagent") + "/" + c.ID
		}
	}
	for _, c := range all {
		if c.StoredParent != nil {
			c.Parent = c.StoredParent.ID
		}
	}
}

// sidePaths takes only names that have the conversation's id, since removing the
// conversation removes them.
func (t *Transcript) sidePaths() []string {
	if !strings.HasPrefix(t.Path, "files/") {
		return nil
	}
	dir, stem := path.Dir(t.Path), withoutExtensions(t.Path)
	switch {
	case t.Format == Claude && t.Subagent:
		return []string{stem + ".meta.json"}
	case len(t.ID) < len("01234567"):
		return nil
	case t.Format == Claude && path.Base(stem) == t.ID, t.Format == Pi && strings.HasSuffix(stem, "_"+t.ID):
		return []string{stem}
	case t.Format == Copilot && path.Base(dir) == t.ID && dir != "files/"+t.ID:
		return []string{dir}
	case t.Format == Gemini && path.Base(dir) == "chats" && isUUID(t.ID):
		return []string{dir + "/" + t.ID, path.Dir(dir) + "/tool-outputs/session-" + t.ID}
	}
	return nil
}
