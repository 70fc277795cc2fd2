package history

import (
	"cmp"
	"hash/maphash"

	"github.com/tidwall/gjson"
)

var seed = maphash.MakeSeed()

// hashID stands in for an id, which may be of any length. No id gives 0.
func hashID(id string) uint64 {
	if id == "" {
		return 0
	}
	return maphash.String(seed, id)
}

// entry renders one record.
func (p *renderer) entry(record string) {
	e := parseObject(record)
	if !p.top(e, record) {
		p.startTurns()
		p.branch(e)
		p.turn(e)
		p.flushLinks()
	}
	if id := e.str("id"); id != "" && e.str("type") != "session" {
		p.lastID = hashID(id)
	}
}

// branch says so if e does not follow the entry before it.
func (p *renderer) branch(e object) {
	parent := e.get("parentId")
	switch {
	case p.lastID == 0 || !parent.Exists() || hashID(parent.Str) == p.lastID:
	case parent.Type == gjson.Null:
		p.heading("## Branch")
		p.note("The conversation starts again from the beginning")
	default:
		p.heading("## Branch")
		p.note("The conversation goes back, and continues from entry " + cmp.Or(inline(parent.String()), "?"))
	}
}

func (p *renderer) turn(e object) {
	when, id := formatTime(e.time()), inline(e.str("id"))
	if m := e.message(); m.str("role") != "" {
		p.message(m, cmp.Or(when, formatTime(m.time())), id)
		return
	}
	event := func(what, value string) {
		if value = inline(value); value != "" {
			what += ": " + value
		}
		p.note(what, when, id)
	}
	switch kind := e.str("type"); kind {
	case "compaction":
		p.heading("## Compaction", when, count(e.get("tokensBefore").Int(), "tokens before"), id)
		p.prose(e.str("summary", "shortSummary"), false)
	case "branch_summary":
		p.heading("## Summary of the branch that was left", when, id)
		p.prose(e.str("summary"), false)
	case "custom_message":
		p.custom(e, when, id)
	case "session_init":
		p.heading("## Task", when, inline(e.str("agent")), id)
		p.prose(e.str("task"), false)
	case "model_change":
		p.models.add(e.model())
		event("Model", e.model())
	case "thinking_level_change":
		event("Thinking", cmp.Or(e.str("thinkingLevel"), "off"))
	case "title", "title_change", "session_info":
		event("Title", e.str("title", "name"))
	case "mode_change":
		event("Mode", e.str("mode"))
	case "label":
		event("Label on entry "+cmp.Or(inline(e.str("targetId")), "?"), e.str("label"))
	case "reset_boundary":
		event("The context was cleared", "")
	default:
		event("Entry", dotted(cmp.Or(kind, "no type"), e.str("customType")))
	}
}
