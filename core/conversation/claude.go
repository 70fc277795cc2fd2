package conversation

import (
	"cmp"
	"path"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"agentfs/core/agents"
)

// Claude is Claude Code's format. A reply takes a record for each of its blocks,
// and records of the type user also carry tool results and what the agent injects.
var Claude = &Format{
	Agent: agents.Claude,
	marks: []string{`-title"`, `"summary"`, `"relocated"`},
	recognize: func(r object) bool {
		return r.str("uuid") != "" && r.get("parentUuid").Exists() && r.str("sessionId") != "" &&
			r.object("message").get("content").Exists()
	},
	decode: (*Decoder).claudeRecord,
}

func (d *Decoder) claudeRecord(r object) {
	kind := r.str("type")
	d.Created = cmp.Or(d.Created, d.when)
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
	case "relocated":
		d.moveTo(r.str("relocatedCwd"))
	case "custom-title":
		d.title(Chosen, r.str("customTitle"))
	case "ai-title":
		d.title(Generated, r.str("aiTitle"))
	case "summary": // often of another conversation
		d.Emit(Event{Kind: Title, Rank: Recap, Text: r.str("summary"), ID: r.str("leafUuid")})
	default:
		// Each release has more types for the agent's own bookkeeping. Only a turn has both of these.
		if r.get("message").Exists() && r.str("uuid") != "" {
			d.unknown(kind)
		}
	}
}

func (d *Decoder) claudeFacts(r object) {
	// A record's cwd follows the shell. The file lies in the directory of the conversation's own.
	if cwd := r.str("cwd"); d.Cwd == "" || cwd != d.Cwd && isClaudeProject(path.Base(path.Dir(d.Path)), cwd) {
		d.moveTo(cwd)
	}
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
	if d.Subagent {
		return
	}
	d.Root = d.fingerprint(r, d.record)
	if from := cmp.Or(r.object("forkedFrom").str("sessionId"), r.str("sessionId")); from != d.ID {
		learn(&d.Parent, from)
	}
}

var notAlphanumeric = regexp.MustCompile(`[^A-Za-z0-9]`)

// isClaudeProject reports whether dir is the name of Claude Code's directory for cwd.
func isClaudeProject(dir, cwd string) bool {
	return len(dir) <= len(cwd) && dir == notAlphanumeric.ReplaceAllString(cwd, "-")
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
				d.rewound()
			}
			d.prompt("")
		}
		started = true
	}
	blocks(content, func(kind string, b object) {
		switch text := b.str("text"); {
		case kind == "tool_result":
			d.claudeResult(b, r.get("toolUseResult"))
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
			start()
			d.Emit(Event{Kind: Typed, Text: text})
			d.request(planTitle(cmp.Or(r.str("planContent"), text)))
		case origin != "" && origin != "human" && !hasPrefix(text, "<task-notification>"):
			d.section("Message: "+origin, "", text)
		default:
			text = d.claudeTyped(text)
			switch {
			case text == "" || origin != "" && origin != "human":
			case d.claudeInline(r):
				start()
				d.written(text)
			case isElements(text, "command-"):
				start()
				d.command(tagged(text, "command-name"), tagged(text, "command-args"))
			default:
				start()
				d.typed(text)
			}
		}
	})
}

// These match the whole of what Claude Code injects, or a start that nobody types. Text
// that only begins like them is the user's.
var (
	claudeInterruption = regexp.MustCompile(`^\s*\[Request interrupted[^\]]*\]\s*$`)
	claudeCaveat       = regexp.MustCompile(`^\s*Caveat: The messages below were generated[^\n]*asks you to\.`)
	claudeHookFeedback = regexp.MustCompile(`^(?:Stop|SubagentStop|(?:Pre|Post|User|Session|Task|Teammate)[A-Z]\S*) hook feedback:\r?\n`)
	claudeTaskTrailer  = regexp.MustCompile(`^\s*(?:Read the output file to retrieve the result|Full transcript available at):[^\n]*`)
	claudePasteTag     = regexp.MustCompile(`</?pasted_content(?: id="[^"]*")?>`)
)

// claudeTyped returns the part of a user's text that they typed, and shows what is worth
// reading of the rest.
func (d *Decoder) claudeTyped(text string) string {
	text = withoutTags(text, "system-reminder", "ide_opened_file", "ide_selection", "ide_diagnostics", "local-command-caveat", "user-prompt-submit-hook")
	text = claudeCaveat.ReplaceAllString(text, "")
	switch {
	case isElements(text, "bash-input"):
		d.start(Event{Kind: Prompt, Name: "ran a command"})
		d.Emit(Event{Kind: Code, Name: "sh", Text: tagged(text, "bash-input")})
	case isElements(text, "bash-"), isElements(text, "local-command-"):
		for _, tag := range []string{"bash-stdout", "bash-stderr", "local-command-stdout", "local-command-stderr"} {
			if printed := tagged(text, tag); strings.TrimSpace(printed) != "" {
				d.start(Event{Kind: Result, Name: "command"})
				d.output(printed)
			}
		}
	case hasPrefix(text, "<task-notification>") && strings.Contains(text, "</task-notification>"):
		note, rest, _ := strings.Cut(text, "</task-notification>")
		d.section("Message: task-notification", "", cmp.Or(strings.TrimSpace(tagged(note, "summary")+"\n\n"+tagged(note, "result")), tagged(text, "task-notification")))
		return d.claudeTyped(claudeTaskTrailer.ReplaceAllString(rest, ""))
	case claudeInterruption.MatchString(text):
		d.event("Interrupted by the user", "")
	case claudeHookFeedback.MatchString(text):
		d.section("Message: hook", "", text)
	case !isElements(text, "ide_") && strings.TrimSpace(text) != "":
		return claudePasteTag.ReplaceAllString(text, "")
	}
	return ""
}

// claudeResult also shows, as the user's, what they typed when they refused the call or
// answered its questions.
func (d *Decoder) claudeResult(result object, details gjson.Result) {
	d.start(Event{Kind: Result, CallID: result.str("tool_use_id"), Failed: result.get("is_error").Bool()})
	var answers []string
	if hasPrefix(details.Raw, `{"questions"`, `{"answers"`) {
		for _, answer := range objectOf(details.Get("answers")) {
			answers = append(answers, answer.value.String())
		}
	}
	blocks(result.get("content"), func(kind string, b object) {
		switch kind {
		case "text":
			text := withoutTags(b.str("text"), "system-reminder")
			if hasPrefix(text, "The user doesn't want to proceed") {
				if refusal, said, found := strings.Cut(text, "the user said:\n"); found {
					text, answers = refusal+"the user said:", append(answers, said)
				}
			}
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
	if len(answers) > 0 {
		d.start(Event{Kind: Prompt, Name: "answered"})
		d.Emit(Event{Kind: Typed, Text: strings.Join(answers, "\n\n")})
	}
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
