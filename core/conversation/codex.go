package conversation

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"agentfs/core/agents"
)

// Codex is the format of Codex's rollouts. Most of a conversation is in them twice:
// as items for the model, and as events for the screen. Prompts are taken from the
// events, where nothing is injected, and the rest from the items.
var Codex = &Format{
	Agent: agents.Codex,
	marks: []string{`"thread_name_updated"`, `"turn_context"`},
	recognize: func(r object) bool {
		switch r.str("type") {
		case "session_meta", "response_item", "event_msg", "turn_context":
			return r.get("payload").IsObject()
		}
		return isBareCodexHeader(r)
	},
	decode: (*Decoder).codexRecord,
}

// isBareCodexHeader matches the releases that wrote items without an envelope, and no events.
func isBareCodexHeader(r object) bool {
	return r.str("type") == "" && isUUID(r.str("id")) && r.str("timestamp") != "" && r.get("instructions").Exists()
}

// codexEvents are those that are read. The others repeat items, and are much of a file.
var codexEvents = []string{"task_started", "user_message", "item_completed", "thread_name_updated", "thread_goal_updated", "turn_aborted", "thread_rolled_back", "error"}

type codexState struct {
	// Created is the time of the header. A fork writes its copy of the parent at once.
	Created time.Time
	// Copied says that the records are the parent's, and Ordered that their turns' ids tell when that ends.
	Copied, Ordered bool
	// PromptOpen says that an item's images have begun the prompt that the next event has.
	PromptOpen bool
	// Goal is the hash of the latest objective, which each report of progress repeats.
	Goal uint64
}

func (d *Decoder) codexRecord(r object) {
	kind := r.str("type")
	if kind == "event_msg" && !slices.Contains(codexEvents, r.get("payload").Get("type").Str) {
		return
	}
	p := r.object("payload")
	if kind == "session_meta" || isBareCodexHeader(r) {
		d.codexHeader(append(r, p...))
		return
	}
	if d.Codex.Copied {
		d.codexEndOfCopy(p)
		if d.Codex.Copied && d.SkipCopied {
			return
		}
	}
	switch {
	case p == nil && !r.get("record_type").Exists():
		d.codexItem(r, true)
	case kind == "response_item":
		d.codexItem(p, false)
	case kind == "event_msg":
		d.codexEvent(p)
	case kind == "turn_context":
		if !d.Codex.Copied {
			d.moveTo(p.str("cwd"))
		}
		d.useModel(p.str("model"))
	case kind == "compacted":
		d.section("Compaction", "", p.str("message"))
	case p != nil:
		d.unknown(kind, "world_state", "token_usage_record", "inter_agent_communication_metadata")
	}
}

func (d *Decoder) codexHeader(p object) {
	if d.HasHeader {
		if id := p.str("id"); id != d.ID && d.Parent != "" && !d.InTurns {
			d.Codex.Copied = true
			if !d.SkipCopied {
				d.Emit(Event{Kind: Section, Name: "Copied from the parent"})
			}
		}
		return
	}
	d.HasHeader, d.Codex.Created = true, d.when
	d.learnStart(p.time())
	d.Part = codexPart(d.Path)
	learn(&d.ID, p.str("id", "session_id"))
	learn(&d.Cwd, p.str("cwd"))
	learn(&d.Branch, p.object("git").str("branch"))
	source := p.object("source")
	d.Subagent = source.get("subagent").Exists()
	learn(&d.Parent, cmp.Or(p.str("parent_thread_id"), source.object("subagent").object("thread_spawn").str("parent_thread_id"),
		p.str("forked_from_id"), p.object("history_base").str("thread_id")))
	d.NeedsParent = p.get("history_base").IsObject()
}

// codexPart returns the second id in rollout-<time>-<thread>_<id>.jsonl, the name of a file
// that continues a reverted thread, or "". It is a UUIDv7, so the parts sort by time.
func codexPart(name string) string {
	const uuidLength = 36
	before, after, _ := strings.Cut(path.Base(name), "_")
	if !strings.HasPrefix(before, "rollout-") || len(after) < uuidLength || !isUUID(after[:uuidLength]) {
		return ""
	}
	return after[:uuidLength]
}

// codexEndOfCopy looks for a fork's first own turn. Ids are UUIDv7, which sort by time.
func (d *Decoder) codexEndOfCopy(p object) {
	const copyTime = 10 * time.Second
	c := &d.Codex
	if turn := p.str("turn_id"); p.str("type") == "task_started" && isUUID(turn) && turn[14] == '7' {
		c.Copied, c.Ordered = turn < d.ID, true
	} else if !c.Ordered {
		c.Copied = d.when.Sub(c.Created) < copyTime
	}
	if !c.Copied && !d.SkipCopied {
		d.section("End of the parent's turns", "", "")
	}
}

func (d *Decoder) codexEvent(p object) {
	switch p.str("type") {
	case "user_message":
		open := d.codexPrompt(p.str("message"))
		elements(p.get("images"), func(url gjson.Result) {
			if !open {
				d.Emit(Event{Kind: Image, Value: url})
			}
		})
	case "item_completed":
		if item := p.object("item"); item.str("type") == "UserMessage" {
			d.codexPrompt(joinedText(item.get("content")))
		}
	case "thread_name_updated":
		if id := p.str("thread_id"); id == "" || id == d.ID {
			d.title(Chosen, p.str("thread_name"))
		}
	case "thread_goal_updated":
		if goal := p.object("goal").str("objective"); goal != "" && Hash(goal) != d.Codex.Goal {
			d.Codex.Goal = Hash(goal)
			d.codexPrompt(goal)
		}
	case "turn_aborted":
		d.event("Aborted", p.str("reason"))
	case "thread_rolled_back":
		d.section("Branch", "", "")
		d.Emit(Event{Kind: Note, Name: "Turns taken back", Text: p.get("num_turns").String()})
	case "error":
		d.failure("Failed", p.str("message"))
	}
}

// codexPrompt reports whether the prompt had begun with its images.
func (d *Decoder) codexPrompt(text string) (open bool) {
	open, d.Codex.PromptOpen = d.Codex.PromptOpen, false
	if !open {
		d.codexStartPrompt()
	}
	// The desktop app and the editors' extensions put their context first. Any other text
	// there stays, such as the user's comments on a diff.
	context, request, found := strings.Cut(text, "\n## My request for Codex:\n")
	if !found || !hasPrefix(text, "# ") {
		request = text
	} else if hasPrefix(context, "# Context from my IDE", "# Files mentioned", "# In app browser") && !strings.Contains(context, " comments:\n") {
		text = request
	}
	d.Emit(Event{Kind: Typed, Text: text})
	if !d.Codex.Copied {
		d.request(request)
	}
	return open
}

func (d *Decoder) codexStartPrompt() {
	if d.Codex.Copied {
		d.start(Event{Kind: Prompt})
	} else {
		d.prompt("")
	}
}

func (d *Decoder) codexItem(p object, bare bool) {
	call := Event{Kind: Call, Name: p.str("name"), CallID: p.str("call_id")}
	switch kind := p.str("type"); {
	case kind == "message" && p.str("role") == "user":
		d.codexUserItem(p.get("content"), bare)
		return
	case kind == "message":
		if p.str("role") == "assistant" {
			d.replied(mainAgent, Event{Kind: Written, Text: joinedText(p.get("content"))})
		}
	case kind == "reasoning":
		d.replied(mainAgent, Event{Kind: Thinking, Text: cmp.Or(joinedText(p.get("summary")), joinedText(p.get("content")))})
	case kind == "agent_message":
		d.section("Message: "+cmp.Or(p.str("author"), "agent"), "", joinedText(p.get("content")))
	case kind == "image_generation_call":
		call.Name, call.Value = "image_generation", p.get("revised_prompt")
		d.replied(mainAgent, call)
		d.image(p)
	case strings.HasSuffix(kind, "_call"):
		call.Name, call.Value = cmp.Or(call.Name, strings.TrimSuffix(kind, "_call")), p.get("arguments", "input", "action")
		if text := call.Value.Str; hasPrefix(text, "{") && gjson.Valid(text) {
			call.Value = gjson.Parse(text)
		}
		if call.Name == "create_goal" { // the model's own, and no prompt
			d.Codex.Goal = Hash(call.Value.Get("objective").Str)
		}
		d.replied(mainAgent, call)
	case strings.HasSuffix(kind, "_output"):
		d.start(Event{Kind: Result, CallID: call.CallID, Failed: codexFailed(p.get("output"))})
		d.codexOutput(p.get("output"))
	default:
		d.unknown(kind, "compaction", "ghost_snapshot")
	}
	d.Codex.PromptOpen = d.Codex.PromptOpen && (d.Last == Prompt || d.Last == Task)
}

// codexUserItem shows what the event for the same prompt lacks.
func (d *Decoder) codexUserItem(content gjson.Result, bare bool) {
	text := joinedText(content)
	switch {
	case hasPrefix(text, "<subagent_notification>"):
		note := tagged(text, "subagent_notification")
		d.section("Message: subagent", "", cmp.Or(gjson.Get(note, "status.completed").Str, note))
	case hasPrefix(text, "<user_shell_command>"):
		d.start(Event{Kind: Prompt, Name: "ran a command"})
		d.Emit(Event{Kind: Code, Name: "sh", Text: tagged(text, "command")})
		d.output(tagged(text, "result"))
	case bare && hasPrefix(text, "<environment_context>"):
		learn(&d.Cwd, tagged(text, "cwd"))
	case bare && text != "" && !hasPrefix(text, "<user_instructions>", "# AGENTS.md"):
		d.codexPrompt(text)
	}
	blocks(content, func(kind string, b object) {
		if kind != "input_image" {
			return
		}
		// An image with no words, after a result, is what a tool has looked at.
		if !bare && !d.Codex.PromptOpen && (text != "" || d.Last != Result) {
			d.codexStartPrompt()
			d.Codex.PromptOpen = true
		}
		d.image(b)
	})
}

func (d *Decoder) codexOutput(output gjson.Result) {
	if text := output.Str; strings.HasPrefix(text, `{"output":`) && gjson.Valid(text) {
		output = gjson.Get(text, "output")
	}
	d.output(withoutCodexPreamble(joinedText(output)))
	if !strings.Contains(output.Raw, `"input_image"`) {
		return
	}
	blocks(output, func(kind string, b object) {
		if kind == "input_image" {
			d.image(b)
		}
	})
}

// withoutCodexPreamble drops the lines before a command's output that say nothing to a reader.
func withoutCodexPreamble(text string) string {
	preamble, printed, found := strings.Cut(text, "\nOutput:\n")
	if !found || len(preamble) > 16<<10 || !strings.Contains(preamble, "Wall time") {
		return text
	}
	if at := strings.Index(preamble, "\nChunk ID: "); at >= 0 && strings.HasPrefix(preamble, "Command: ") {
		preamble = preamble[at+1:]
	}
	var kept strings.Builder
	for l := range strings.Lines(preamble + "\n") {
		if !hasPrefix(l, "Chunk ID: ", "Wall time", "Original token count: ", "Process exited with code 0", "Exit code: 0", "Script completed") {
			kept.WriteString(l)
		}
	}
	return kept.String() + printed
}
