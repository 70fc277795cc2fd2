package conversation

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"agentfs/core/agents"
)

// Copilot is the format of Copilot CLI's events. Subagents' events are among the
// others, with an agentId.
var Copilot = &Format{
	Agent:       agents.Copilot,
	marks:       []string{`"session.title_changed"`, `"session.context_changed"`, `"session.resume"`},
	SidecarPath: "workspace.yaml",
	parseSidecar: func(content string) *Sidecar {
		var workspace struct{ Name string }
		_ = yaml.Unmarshal([]byte(content), &workspace) // a damaged one gives no title
		return &Sidecar{Title: workspace.Name}
	},
	recognize: func(r object) bool {
		return slices.Contains([]string{"session.start", "user.message", "assistant.message"}, r.str("type")) && r.get("data").IsObject()
	},
	decode: (*Decoder).copilotEvent,
}

func (d *Decoder) copilotEvent(r object) {
	data, speaker := r.object("data"), mainAgent
	if r.str("agentId") != "" {
		speaker = subagent
	}
	switch kind := r.str("type"); kind {
	case "session.start":
		d.HasHeader = true
		d.learnStart(cmp.Or(data.get("startTime").Time(), d.when))
		learn(&d.ID, data.str("sessionId"))
		learn(&d.Cwd, data.object("context").str("cwd"))
		learn(&d.Branch, data.object("context").str("branch"))
	case "session.context_changed", "session.resume":
		d.moveTo(cmp.Or(data.str("cwd"), data.object("context").str("cwd")))
	case "session.title_changed":
		d.title(Generated, data.str("title"))
	case "user.message":
		d.copilotUser(data, speaker)
	case "session.binary_asset": // the message or result that follows has only its id
		if data.str("type") == "image" {
			d.section("Message: attachment", "", "")
			d.image(data)
		}
	case "assistant.message":
		d.useModel(data.str("model"))
		d.replied(speaker, Event{Kind: Thinking, Text: data.str("reasoningText")})
		d.replied(speaker, Event{Kind: Written, Text: data.str("content")})
		blocks(data.get("toolRequests"), func(_ string, call object) {
			d.replied(speaker, Event{Kind: Call, Name: call.str("name"), CallID: call.str("toolCallId"), Value: call.get("arguments")})
		})
	case "tool.execution_complete":
		result := data.object("result")
		d.start(Event{Kind: Result, CallID: data.str("toolCallId"), Failed: data.get("success").Exists() && !data.get("success").Bool()})
		d.output(cmp.Or(result.str("content"), data.object("error").str("message"), data.str("error")))
		d.images(result.get("binaryResultsForLlm"))
	case "session.compaction_complete":
		d.section("Compaction", tokensBefore(data.get("preCompactionTokens")), data.str("summaryContent"))
	case "subagent.failed":
		d.failure("A subagent failed", data.str("error"))
	case "session.error":
		d.failure("Failed", data.str("message"))
	case "abort":
		d.event("Aborted", data.str("reason"))
	default:
		// The types in these families are many, and are about the agent's own working.
		family, _, _ := strings.Cut(kind, ".")
		if !slices.Contains([]string{"session", "system", "hook", "assistant", "tool", "subagent", "permission", "skill"}, family) {
			d.unknown(kind)
		}
	}
}

func (d *Decoder) copilotUser(data object, speaker string) {
	switch source := data.str("source"); {
	case speaker == subagent:
		d.start(Event{Kind: Task, Text: "for a subagent"})
		d.written(data.str("content"))
	case strings.HasPrefix(source, "skill-"):
	case source != "" && source != "user":
		d.section("Message: "+source, "", data.str("content"))
	default:
		d.prompt("")
		d.typed(data.str("content"))
	}
	blocks(data.get("attachments"), func(_ string, b object) {
		if b.str("data") != "" {
			d.image(b)
		} else {
			d.Emit(Event{Kind: Note, Name: "Attached", Text: b.str("path", "filePath", "displayName", "url")})
		}
	})
}
