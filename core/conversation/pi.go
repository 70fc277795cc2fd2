package conversation

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/tidwall/gjson"

	"agentfs/core/agents"
	"agentfs/core/sessions"
)

// Pi and OhMyPi, which grew out of it, have the same records. Entries form a tree
// by their ids, and none repeats another. Unknown is for a session that some other
// program wrote, of which these records are shown.
var (
	Pi      = piFormat(agents.Pi)
	OhMyPi  = piFormat(agents.OhMyPi)
	Unknown = piFormat(&agents.Agent{Name: "unknown", Label: "unknown"})
)

func piFormat(agent *agents.Agent) *Format {
	return &Format{Agent: agent, marks: []string{`"session_info"`, `"title_change"`}, recognize: isPi, decode: (*Decoder).piEntry}
}

func isPi(r object) bool {
	switch r.str("type") {
	case "session":
		return r.str("cwd") != ""
	case "message":
		return r.object("message").str("role") != ""
	}
	return false
}

func (d *Decoder) piEntry(e object) {
	if !d.piOpening(e) {
		d.InTurns = true
		d.piBranch(e)
		d.piTurn(e)
	}
	if id := e.str("id"); id != "" && e.str("type") != "session" {
		d.LastID = Hash(id)
	}
}

// piOpening takes in the entries before the first turn, and reports whether e is one.
func (d *Decoder) piOpening(e object) bool {
	switch kind := e.str("type"); {
	case kind == "title":
		h, _ := sessions.ParseHeader([]byte(d.record))
		d.title(Fixed, h.Title)
		learn(&d.Writer, "omp")
		return !d.InTurns
	case kind == "session" && !d.HasHeader:
		h, _ := sessions.ParseHeader([]byte(d.record))
		d.HasHeader, d.Started = true, h.Time
		learn(&d.ID, e.str("id"))
		learn(&d.Cwd, h.Cwd)
		learn(&d.Parent, sessions.ParentID(h.Parent))
		d.title(Generated, h.Title)
	case kind != "model_change" && kind != "thinking_level_change":
		return false
	}
	if e.str("modelId") != "" {
		learn(&d.Writer, "pi")
	}
	if !d.InTurns {
		d.useModel(piModel(e))
		d.Emit(Event{Kind: Effort, Name: e.str("thinkingLevel")})
	}
	return !d.InTurns
}

// piBranch says so if e does not follow the entry before it.
func (d *Decoder) piBranch(e object) {
	switch parent := e.get("parentId"); {
	case d.LastID == 0 || !parent.Exists() || Hash(parent.Str) == d.LastID:
	case parent.Type == gjson.Null:
		d.Emit(Event{Kind: Section, Name: "Branch"})
		d.note("The conversation starts again from the beginning")
	default:
		d.Emit(Event{Kind: Section, Name: "Branch"})
		d.note("The conversation goes back, and continues from entry " + cmp.Or(parent.String(), "?"))
	}
}

func (d *Decoder) piTurn(e object) {
	id, kind := e.str("id"), e.str("type")
	if kind == "" || kind == "message" {
		m := e // a bare message
		if m.str("role") == "" {
			m = e.object("message")
		}
		if m.str("role") != "" {
			d.when = cmp.Or(d.when, m.time())
			d.piMessage(m, id)
			return
		}
	}
	event := func(what, value string) { d.Emit(Event{Kind: Note, Name: what, Text: value, Time: d.when, ID: id}) }
	switch kind {
	case "compaction":
		d.start(Event{Kind: Section, Name: "Compaction", Text: tokensBefore(e.get("tokensBefore")), ID: id})
		d.written(e.str("summary", "shortSummary"))
	case "branch_summary":
		d.start(Event{Kind: Section, Name: "Summary of the branch that was left", ID: id})
		d.written(e.str("summary"))
	case "custom_message":
		d.piCustom(e, id)
	case "session_init":
		d.start(Event{Kind: Task, Text: e.str("agent"), ID: id})
		d.written(e.str("task"))
		d.title(Command, e.str("task"))
	case "model_change":
		d.useModel(piModel(e))
		event("Model", piModel(e))
	case "thinking_level_change":
		event("Thinking", cmp.Or(e.str("thinkingLevel"), "off"))
	case "title", "title_change", "session_info":
		d.title(Generated, e.str("title", "name"))
		event("Title", e.str("title", "name"))
	case "mode_change":
		event("Mode", e.str("mode"))
	case "label":
		event("Label on entry "+cmp.Or(e.str("targetId"), "?"), e.str("label"))
	case "reset_boundary":
		event("The context was cleared", "")
	default:
		event("Entry", strings.TrimSuffix(cmp.Or(kind, "no type")+" · "+e.str("customType"), " · "))
	}
}

func tokensBefore(count gjson.Result) string {
	if count.Int() == 0 {
		return ""
	}
	return humanize.Comma(count.Int()) + " tokens before"
}

func (d *Decoder) piMessage(m object, id string) {
	switch role := m.str("role"); role {
	case "user":
		d.piPrompt(m, id)
	case "assistant":
		d.useModel(piModel(m))
		d.start(Event{Kind: Reply, Name: piModel(m), Text: mainAgent, ID: id})
		d.piContent(m.get("content"), d.written)
		if what, cause := piStops[m.str("stopReason")], m.str("errorMessage"); what != "" || cause != "" {
			d.failure(cmp.Or(what, "Failed"), cause)
		}
	case "toolResult":
		d.start(Event{Kind: Result, Name: m.str("toolName"), CallID: m.str("toolCallId"), Failed: m.get("isError").Bool(), ID: id})
		d.piContent(m.get("content"), d.output)
		d.images(m.object("details").get("images"))
		d.images(m.object("details").get("frames"))
	case "bashExecution":
		d.start(Event{Kind: Prompt, Name: "ran a command", ID: id})
		d.piExecution(m, m.str("command"), "sh")
	case "pythonExecution":
		d.start(Event{Kind: Prompt, Name: "ran Python", ID: id})
		d.piExecution(m, m.str("code"), "python")
	case "fileMention":
		d.start(Event{Kind: Prompt, Name: "attached files", ID: id})
		blocks(m.get("files"), func(_ string, file object) {
			d.Emit(Event{Kind: Attachment, Name: file.str("path")})
			d.output(file.str("content"))
			d.images(file.get("image"))
		})
	case "custom", "hookMessage":
		d.piCustom(m, id)
	default:
		d.start(Event{Kind: Section, Name: "Message: " + role, ID: id})
		d.piContent(m.get("content"), d.written)
		d.written(m.str("summary"))
	}
	d.images(m.get("images"))
	d.piArtifacts(m.get("details"))
	d.piArtifacts(m.get("meta"))
}

// piStops are the reasons for which a reply ends before it has finished.
var piStops = map[string]string{"aborted": "Aborted", "error": "Failed", "length": "Cut off at the length limit"}

// piSkill matches the body of a skill, which pi puts before what the user typed.
var piSkill = regexp.MustCompile(`(?s)^<skill name="([^"]+)"[^>]*>\n(.*?)\n</skill>`)

func (d *Decoder) piPrompt(m object, id string) {
	d.prompt(id)
	details := m.object("details")
	d.piContent(m.get("content"), func(text string) {
		if m.str("customType") == "skill-prompt" && details.str("name") != "" { // oh-my-pi's
			d.piSkillCall(details.str("name"), details.str("args"), text)
		} else if skill := piSkill.FindStringSubmatch(text); skill != nil {
			d.piSkillCall(skill[1], text[len(skill[0]):], skill[2])
		} else {
			d.typed(text)
		}
	})
}

func (d *Decoder) piSkillCall(name, words, body string) {
	d.typed(strings.TrimSpace("/skill:" + name + " " + strings.TrimSpace(words)))
	d.Emit(Event{Kind: Attachment, Name: name})
	d.output(body)
}

// piCustom takes a message of an extension or of the agent, which may pass on the user's.
func (d *Decoder) piCustom(m object, id string) {
	if hidden := m.get("display").Type == gjson.False; m.str("attribution") == "user" && !hidden {
		d.piPrompt(m, id)
		return
	}
	d.start(Event{Kind: Section, Name: "Message: " + cmp.Or(m.str("customType"), "custom"), ID: id})
	d.piContent(m.get("content"), d.written)
}

func (d *Decoder) piContent(content gjson.Result, text func(string)) {
	blocks(content, func(kind string, b object) {
		switch kind {
		case "text", "input_text", "output_text":
			text(b.str("text"))
		case "thinking":
			d.Emit(Event{Kind: Thinking, Text: b.str("thinking")})
		case "redactedThinking":
			d.note("Thinking, redacted by the provider")
		case "toolCall":
			d.Emit(Event{Kind: Call, Name: b.str("name"), CallID: b.str("id"), Value: b.get("arguments")})
		case "image", "image_url", "input_image", "image_generation_call":
			d.image(b)
		default:
			d.unknownBlock(b)
		}
	})
}

func (d *Decoder) images(list gjson.Result) { blocks(list, func(_ string, b object) { d.image(b) }) }

func (d *Decoder) piExecution(m object, code, language string) {
	d.Emit(Event{Kind: Code, Name: language, Text: code})
	d.output(m.str("output"))
	if code := m.get("exitCode"); code.Int() != 0 {
		d.note("Exit code " + code.String())
	}
	if m.get("cancelled").Bool() {
		d.note("Canceled")
	}
	if m.get("truncated").Bool() {
		d.Emit(Event{Kind: Remark, Name: "The output was cut", Text: m.str("fullOutputPath")})
	}
}

// piArtifacts finds an artifact that a result's details name by its id alone.
func (d *Decoder) piArtifacts(details gjson.Result) {
	if !details.IsObject() || !strings.Contains(details.Raw, `"artifactId"`) {
		return
	}
	for _, path := range []string{"artifactId", "truncation.artifactId", "meta.truncation.artifactId"} {
		d.Emit(Event{Kind: Artifact, Text: "artifact://" + details.Get(path).String()})
	}
}

// piModel returns provider/model.
func piModel(o object) string {
	provider, model := o.str("provider"), o.str("model", "modelId")
	if provider == "" || model == "" {
		return model
	}
	return provider + "/" + model
}
