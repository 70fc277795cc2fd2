package history

import (
	"cmp"
	"strings"

	"agentfs/core/sessions"
)

const (
	// titleRoom is the bytes that a title from a title line always takes. An agent
	// overwrites that line in a live session, and no later offset may move.
	titleRoom = 150
	columns   = 78
)

// top renders the entries that open a session, and reports whether e is one.
func (p *renderer) top(e object, record string) bool {
	kind := e.str("type")
	switch {
	case kind == "title" && p.part == beforeTitle:
		title := literal(cmp.Or(oneLine(e.str("title"), titleRoom-2*(maxSpanTicks+2)), "Untitled session"))
		p.write("# " + inRoom(title, columns-len("# "), titleRoom) + "\n")
		p.part = afterTitle
	case kind == "session" && p.part < inFacts:
		h, _ := sessions.ParseHeader([]byte(record))
		p.startFacts(h.Title)
		p.fact("Directory", inline(h.Cwd))
		p.fact("Started", formatTime(h.Time.UTC()))
		p.fact("Parent", parentLink(sessions.ParentID(h.Parent)))
		p.settings(e)
	case (kind == "model_change" || kind == "thinking_level_change") && p.part < inTurns:
		p.startFacts("")
		p.settings(e)
	default:
		return false
	}
	return true
}

func (p *renderer) startFacts(title string) {
	if p.part == beforeTitle {
		p.write("# " + cmp.Or(inline(title), "Session "+inline(p.session)) + "\n\n")
	}
	if p.part < inFacts {
		p.fact("Session", link(p.session, "sessions", p.session, ""))
		p.part = inFacts
	}
}

func (p *renderer) settings(e object) {
	p.models.add(e.model())
	p.fact("Thinking", inline(e.str("thinkingLevel")))
}

func (p *renderer) fact(name, value string) {
	if value != "" {
		p.write("- " + name + ": " + value + "\n")
	}
}

// startTurns ends the top.
func (p *renderer) startTurns() {
	if p.part == inTurns {
		return
	}
	p.startFacts("")
	if !p.full() {
		p.models.blank = p.text + int64(len(modelsLabel))
		p.write(modelsLabel + new(models).text())
	}
	p.part = inTurns
}

func parentLink(parent string) string {
	if parent == "" || len(parent) > 255 || parent[0] == '.' || strings.Contains(parent, "/") {
		return inline(parent)
	}
	return link(parent, "sessions", parent, "")
}
