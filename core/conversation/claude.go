package conversation

import (
	"cmp"
	"path"
	"strings"

	"github.com/tidwall/gjson"
)

// Claude is Claude Code's format. A reply takes a record for each of its blocks,
// and records of the type user also carry tool results and what the agent injects.
var Claude = &Format{
	Agent: "claude", Label: "Claude Code", Resume: "claude --resume",
	TitleMarks: []string{`-title"`, `"summary"`},
	recognize: func(r object) bool {
		return r.str("uuid") != "" && r.get("parentUuid").Exists() && r.str("sessionId") != "" &&
			r.object("message").get("content").Exists()
	},
	decode: (*Decoder).claudeRecord,
}

func (d *Decoder) claudeRecord(r object) {
	kind := r.str("type")
	if kind != "progress" && r.str("uuid") != "" {
		d.claudeFacts(r)
	}
	switch attachment := r.object("attachment"); kind {
	case "user":
		if d.first(r.str("uuid")) {
			d.claudeUser(r, r.object("message").get("content"))
		}
	case "assistant":
		if d.first(r.str("uuid")) {
			d.claudeAssistant(r)
		}
	case "attachment": // nearly all are context for the model
		if attachment.str("type") == "queued_command" && d.first(r.str("uuid")) {
			if mode := attachment.str("commandMode"); mode == "" || mode == "prompt" || hasPrefix(attachment.str("prompt"), "<task-notification>") {
				d.claudeUser(append(r, attachment...), attachment.get("prompt"))
			} else {
				d.section("Message: "+mode, "", attachment.str("prompt"))
			}
		}
	case "system":
		d.claudeSystem(r)
	case "custom-title":
		d.title(Chosen, r.str("customTitle"))
	case "ai-title":
		d.title(Generated, r.str("aiTitle"))
	case "summary": // often of another conversation
		d.Emit(Event{Kind: Title, Rank: Summary, Text: r.str("summary"), ID: r.str("leafUuid")})
	default:
		// Each release has more types for the agent's own bookkeeping. Only a turn has both of these.
		if r.get("message").Exists() && r.str("uuid") != "" {
			d.unknown(kind)
		}
	}
}

func (d *Decoder) claudeFacts(r object) {
	learn(&d.Cwd, r.str("cwd"))
	learn(&d.Branch, r.str("gitBranch"))
	d.learnStart(d.when)
	if d.HasHeader {
		return
	}
	// A subagent's records have its parent's id, and a fork's may have too.
	d.HasHeader = true
	name := strings.TrimSuffix(path.Base(d.Path), ".jsonl")
	if id, named := strings.CutPrefix(name, "agent-"); r.get("isSidechain").Bool() && (named || r.str("agentId") != "") {
		d.Subagent = true
		learn(&d.Parent, r.str("sessionId"))
		learn(&d.ID, cmp.Or(r.str("agentId"), id))
	} else if isUUID(name) {
		learn(&d.ID, name)
	}
	learn(&d.ID, r.str("sessionId"))
}

// claudeInline reports whether a record is a subagent's, in its parent's file.
func (d *Decoder) claudeInline(r object) bool { return !d.Subagent && r.get("isSidechain").Bool() }

func (d *Decoder) claudeAssistant(r object) {
	m, speaker := r.object("message"), mainAgent
	if d.claudeInline(r) {
		speaker = subagent
	}
	local := m.str("model") == "<synthetic>"
	if !local {
		d.useModel(m.str("model"))
	}
	blocks(m.get("content"), func(kind string, b object) {
		switch {
		case kind == "text" && local:
			if text := b.str("text"); text != "No response requested." {
				d.failure("From Claude Code", text)
			}
		case kind == "text":
			d.replied(speaker, Event{Kind: Written, Text: b.str("text")})
		case kind == "thinking", kind == "redacted_thinking":
			d.replied(speaker, Event{Kind: Thinking, Text: b.str("thinking")})
		case strings.HasSuffix(kind, "tool_use"):
			d.replied(speaker, Event{Kind: Call, Name: b.str("name"), CallID: b.str("id"), Value: b.get("input")})
		default:
			d.unknownBlock(b)
		}
	})
}

func (d *Decoder) claudeUser(r object, content gjson.Result) {
	origin := r.object("origin").str("kind")
	started := false
	start := func() {
		switch {
		case started:
		case d.claudeInline(r):
			d.start(Event{Kind: Task, Text: "for a subagent"})
		default:
			if parent := r.str("parentUuid"); parent != "" && !d.first("prompt after "+parent) {
				d.Emit(Event{Kind: Section, Name: "Branch"})
				d.note("The conversation goes back to before an earlier prompt")
			}
			d.prompt()
		}
		started = true
	}
	blocks(content, func(kind string, b object) {
		switch text := b.str("text"); {
		case kind == "tool_result":
			d.claudeResult(b)
		case kind == "image" || kind == "document":
			if !r.get("isMeta").Bool() {
				start()
			}
			d.image(b)
		case kind != "text":
			d.unknownBlock(b)
		case r.get("isCompactSummary").Bool():
			if d.Last != Section {
				d.start(Event{Kind: Section, Name: "Compaction"})
			}
			d.written(text)
		case r.get("isMeta").Bool():
		case r.get("planContent").Exists():
			d.section("Message: plan", "", text)
		case origin != "" && origin != "human" && !hasPrefix(text, "<task-notification>"):
			d.section("Message: "+origin, "", text)
		default:
			if text = d.claudeTyped(text); text == "" {
				return
			}
			if start(); d.claudeInline(r) {
				d.written(text)
			} else {
				d.typed(text)
			}
		}
	})
}

// claudeTyped returns the part of a user's text that they typed as a message, and
// shows what is worth reading of the rest.
func (d *Decoder) claudeTyped(text string) string {
	text = withoutTags(text, "system-reminder", "ide_opened_file", "ide_selection", "ide_diagnostics", "local-command-caveat", "user-prompt-submit-hook")
	switch {
	case hasPrefix(text, "<command-name>", "<command-message>"):
		return strings.TrimSpace(tagged(text, "command-name") + " " + tagged(text, "command-args"))
	case hasPrefix(text, "<bash-input>"):
		d.start(Event{Kind: Prompt, Name: "ran a command"})
		d.Emit(Event{Kind: Code, Name: "sh", Text: tagged(text, "bash-input")})
	case hasPrefix(text, "<bash-std", "<local-command-std"):
		for _, tag := range []string{"bash-stdout", "bash-stderr", "local-command-stdout", "local-command-stderr"} {
			if printed := tagged(text, tag); strings.TrimSpace(printed) != "" {
				d.start(Event{Kind: Result, Name: "command"})
				d.output(printed)
			}
		}
	case hasPrefix(text, "<task-notification>"):
		d.section("Message: task-notification", "", cmp.Or(strings.TrimSpace(tagged(text, "summary")+"\n\n"+tagged(text, "result")), text))
	case hasPrefix(text, "[Request interrupted"):
		d.event("Interrupted by the user", "")
	case isHookFeedback(text):
		d.section("Message: hook", "", text)
	case !hasPrefix(text, "<ide_", "<local-command-", "Caveat: The messages below were generated") && strings.TrimSpace(text) != "":
		return text
	}
	return ""
}

// isHookFeedback matches "Stop hook feedback:" and the same for other hooks.
func isHookFeedback(text string) bool {
	_, rest, _ := strings.Cut(text, " ")
	return strings.HasPrefix(rest, "hook feedback:")
}

// withoutTags removes the elements with these names that start or end the text.
// One in the middle of a sentence is the user's.
func withoutTags(text string, tags ...string) string {
	for before := 0; before != len(text); {
		before = len(text)
		for _, tag := range tags {
			open, shut := "<"+tag+">", "</"+tag+">"
			if _, rest, closed := strings.Cut(text, shut); hasPrefix(text, open) && closed {
				text = rest
			}
			if strings.HasSuffix(strings.TrimSpace(text), shut) {
				if at := strings.LastIndex(text, open); at >= 0 {
					text = text[:at]
				}
			}
		}
	}
	return text
}

func (d *Decoder) claudeResult(result object) {
	d.start(Event{Kind: Result, CallID: result.str("tool_use_id"), Failed: result.get("is_error").Bool()})
	blocks(result.get("content"), func(kind string, b object) {
		switch kind {
		case "text":
			text := withoutTags(b.str("text"), "system-reminder")
			d.output(text)
			if hasPrefix(text, "<persisted-output>") {
				d.claudeSpill(text)
			}
		case "image", "document":
			d.image(b)
		case "tool_reference":
			d.Emit(Event{Kind: Note, Name: "Tool", Text: b.str("tool_name")})
		default:
			d.unknownBlock(b)
		}
	})
}

// claudeSpill takes the session's directory from the text, since a fork names its parent's.
func (d *Decoder) claudeSpill(text string) {
	before, _, _ := strings.Cut(text, "/tool-results/")
	up := ""
	if at := strings.LastIndex(d.Path, "/subagents/"); at >= 0 {
		up = strings.Repeat("../", strings.Count(d.Path[at:], "/"))
	}
	if session := path.Base(before); session != ".." {
		d.spill(text, "tool-results", up+session)
	}
}

func (d *Decoder) claudeSystem(r object) {
	switch r.str("subtype") {
	case "compact_boundary":
		if d.first(r.str("uuid")) {
			d.section("Compaction", tokensBefore(r.object("compactMetadata").get("preTokens")), "")
		}
	case "local_command":
		if d.first(r.str("uuid")) {
			d.claudeUser(r, r.get("content"))
		}
	}
}
