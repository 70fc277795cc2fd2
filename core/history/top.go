package history

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// The title and the models change while a conversation is followed. They are padded
// to a fixed size, so that no later offset moves.
const (
	columns     = 78
	titleRoom   = 150
	modelsLabel = "- Models: "
	modelsRoom  = 2*columns - len(modelsLabel)
	moreModels  = " and others"
	longestName = 60
)

// top returns the start of a page. It is made anew for each use, since it names other pages.
func top(c *Conversation, body *layout, view View) string {
	if c.Size == 0 && body.size(view) == 0 && c.Title == "" && c.Cwd == "" {
		return ""
	}
	var out strings.Builder
	fact := func(name, value string) {
		if value != "" {
			out.WriteString("- " + name + ": " + value + "\n")
		}
	}
	title := literal(cmp.Or(oneLine(c.Title, titleRoom-2*(maxSpanTicks+2)), "Untitled session"))
	out.WriteString("# " + inRoom(title, columns-len("# "), titleRoom) + "\n")
	if c.Session {
		fact("Session", c.setting.link(c.ID, sessionDir(c.Transcript)))
	} else {
		fact("Session", inline(c.ID))
	}
	fact("Agent", c.setting.format.Label)
	fact("Directory", inline(c.Cwd))
	fact("Branch", inline(c.Branch))
	fact("Started", formatTime(c.Started))
	fact("Parent", c.parentLink())
	for _, file := range c.Files {
		name := "Transcript"
		if file.Copy {
			name = "Copy"
		}
		fact(name, c.setting.link(path.Base(file.Path), file.Path))
	}
	if command := c.Resume(); literal(command) == command && command != "" {
		fact("Resume", "`"+command+"`")
	} else {
		fact("Resume", literal(command))
	}
	for _, child := range c.Subagents {
		fact("Subagent", c.pageLink(child))
	}
	fact("Thinking", body.Totals.Effort)
	if body.size(view) > 0 { // whose first LF ends this line
		models := strings.Join(body.Totals.Models, ", ")
		if body.Totals.MoreModels {
			models += moreModels
		}
		out.WriteString(modelsLabel + inRoom(cmp.Or(models, "none"), columns-len(modelsLabel), modelsRoom))
	}
	return out.String()
}

func (c *Conversation) parentLink() string {
	if c.parent == nil {
		return inline(c.Parent)
	}
	return c.pageLink(c.parent)
}

func (c *Conversation) pageLink(to *Conversation) string {
	dir, up := path.Dir(c.Path), ""
	for !strings.HasPrefix(to.Path, dir+"/") {
		dir, up = path.Dir(dir), up+"../"
	}
	return linkTo(cmp.Or(oneLine(to.Title, columns), to.ID), up+to.Path[len(dir)+1:])
}

func (t *totals) addModel(name string) {
	if name = literal(oneLine(name, longestName)); name == "" || t.MoreModels || slices.Contains(t.Models, name) {
		return
	}
	names := append(slices.Clip(t.Models), name)
	if t.MoreModels = len(strings.Join(names, ", ")+moreModels) > modelsRoom; !t.MoreModels {
		t.Models = names
	}
}

// inRoom gives text room bytes and an LF. What padding would not fit in width goes
// on the next line, so that neither wraps.
func inRoom(text string, width, room int) string {
	first := max(len(text), width)
	return text + strings.Repeat(" ", first-len(text)) + "\n" + strings.Repeat(" ", room-first)
}
