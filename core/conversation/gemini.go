package conversation

import (
	"bytes"
	"cmp"
	"io"
	"path"
	"strings"
	"syscall"

	"github.com/tidwall/gjson"

	"agentfs/core/agents"
	"agentfs/core/store"
)

// Gemini is Gemini CLI's format. A message is written again whenever it changes,
// and older releases wrote one indented document.
var Gemini = &Format{
	Agent:        agents.Gemini,
	marks:        []string{`"summary"`},
	SidecarPath:  "../.project_root",
	parseSidecar: func(content string) *Sidecar { return &Sidecar{Cwd: strings.TrimSpace(content)} },
	Normalize:    lastGeminiMessages,
	recognize: func(r object) bool {
		return r.str("sessionId") != "" && r.str("projectHash") != "" || r.str("type") == "gemini" && r.str("id") != ""
	},
	decode: (*Decoder).geminiRecord,
}

func startsGeminiDocument(first Line, text io.ReaderAt) bool {
	if string(bytes.TrimSpace(first.Text)) != "{" {
		return false
	}
	start := make([]byte, 4096)
	n, _ := text.ReadAt(start, 0) // a failure leaves too little to match
	has := func(key string) bool { return bytes.Contains(start[:n], []byte(`"`+key+`"`)) }
	// The second pair is what comes first once a tool has sorted the keys.
	return has("sessionId") && has("projectHash") || has("lastUpdated") && has("messages")
}

// lastGeminiMessages returns lines in which each message stands once: in its last
// form, where its first was. A list of messages only adds those that are new, since
// it is what the model is still shown, and has lost what was compacted.
func lastGeminiMessages(in io.Reader) ([]byte, error) {
	const largest = 256 << 20
	all, err := io.ReadAll(io.LimitReader(in, largest+1))
	if err != nil || len(all) > largest {
		return nil, cmp.Or(err, store.Errorf(syscall.EFBIG, "a transcript of Gemini CLI is shown up to 256 MiB"))
	}
	var out []string
	places := map[string]int{}
	add := func(message string, replace bool) {
		id := gjson.Get(message, "id").Str
		if at, known := places[id]; !known || id == "" {
			places[id], out = len(out), append(out, message)
		} else if replace {
			out[at] = message
		}
	}
	record := func(record string) {
		r := parseObject(record)
		if r.str("id") != "" {
			add(record, true)
			return
		}
		r = append(r, r.object("$set")...)
		var rest []string
		for _, m := range r {
			if m.value.Type == gjson.String && m.key != "lastUpdated" {
				rest = append(rest, string(gjson.AppendJSONString(nil, m.key))+":"+m.value.Raw)
			}
		}
		if len(rest) > 0 {
			out = append(out, "{"+strings.Join(rest, ",")+"}")
		}
		elements(r.get("messages"), func(m gjson.Result) { add(m.Get("@ugly").Raw, false) })
	}
	text := strings.TrimPrefix(string(all), bom)
	if first, _, _ := strings.Cut(text, "\n"); strings.TrimSpace(first) == "{" {
		record(text)
		return []byte(strings.Join(out, "\n") + "\n"), nil
	}
	// Lines keep their numbers, for the notes about damaged ones.
	var ends []int
	for l := range strings.Lines(text) {
		if ended := strings.HasSuffix(l, "\n"); (Line{Text: []byte(l), Ended: ended}).records(record) && ended {
			out = append(out, "damaged")
		}
		ends = append(ends, len(out))
	}
	var lines bytes.Buffer
	from := 0
	for _, end := range ends {
		for _, piece := range out[from:end] {
			lines.WriteString(strings.TrimSpace(piece))
		}
		lines.WriteByte('\n')
		from = end
	}
	return lines.Bytes(), nil
}

func (d *Decoder) geminiRecord(r object) {
	switch kind := r.str("type"); {
	case kind == "user":
		d.geminiUser(r)
	case kind == "gemini":
		d.geminiReply(r)
	case kind == "info":
		d.failure("From Gemini CLI", joinedText(r.get("content")))
	case kind == "error", kind == "warning":
		d.failure("Failed", joinedText(r.get("content")))
	case r.str("$rewindTo") != "":
		d.section("Branch", "", "")
		d.note("The conversation goes back to before an earlier prompt")
	case kind != "":
		d.unknown(kind)
	default:
		d.title(Generated, r.str("summary"))
		d.HasHeader = true
		d.learnStart(r.get("startTime").Time())
		learn(&d.ID, r.str("sessionId"))
		learn(&d.CwdHash, r.str("projectHash"))
		if dir := path.Base(path.Dir(d.Path)); r.str("kind") == "subagent" || r.str("sessionId") != "" && isUUID(dir) {
			d.Subagent = true
			if dir != "chats" {
				learn(&d.Parent, dir)
			}
		}
	}
}

func (d *Decoder) geminiUser(m object) {
	started := false
	start := func() {
		if !started {
			d.prompt("")
		}
		started = true
	}
	content, shown := m.get("content"), joinedText(m.get("displayContent"))
	if shown != "" { // content then has the files that it names too
		start()
		d.typed(shown)
	}
	repeatsResult := false
	blocks(content, func(_ string, part object) {
		text := part.str("text")
		switch repeatsResult = repeatsResult || part.get("functionResponse").Exists(); {
		case repeatsResult:
		case part.get("inlineData").Exists():
			start()
			d.image(part)
		case isElements(text, "state_snapshot"):
			d.section("Compaction", "", text)
		default:
			if hasPrefix(text, "<session_context>") {
				_, directories, _ := strings.Cut(text, "**Workspace Directories:**\n  - ")
				first, _, _ := strings.Cut(directories, "\n")
				learn(&d.Cwd, first)
			}
			text = withoutTags(text, "session_context", "hook_context")
			if shown == "" && strings.TrimSpace(text) != "" {
				start()
				d.typed(text)
			}
		}
	})
}

func (d *Decoder) geminiReply(m object) {
	d.useModel(m.str("model"))
	var thoughts []string
	blocks(m.get("thoughts"), func(_ string, t object) {
		thoughts = append(thoughts, strings.TrimPrefix(t.str("subject")+": "+t.str("description"), ": "))
	})
	d.replied(mainAgent, Event{Kind: Thinking, Text: strings.Join(thoughts, "\n\n")})
	d.replied(mainAgent, Event{Kind: Written, Text: joinedText(m.get("content"))})
	blocks(m.get("toolCalls"), func(_ string, call object) {
		d.replied(mainAgent, Event{Kind: Call, Name: call.str("name"), CallID: call.str("id"), Value: call.get("args")})
		if call.get("result").Type == gjson.Null {
			return
		}
		d.when = cmp.Or(call.time(), d.when)
		d.start(Event{Kind: Result, Name: call.str("name"), CallID: call.str("id"), Failed: call.str("status") == "error"})
		d.geminiResult(call.get("result"))
	})
}

func (d *Decoder) geminiResult(parts gjson.Result) {
	blocks(parts, func(_ string, part object) {
		if part.get("inlineData").Exists() {
			d.image(part)
			return
		}
		answer := part.object("functionResponse")
		text := cmp.Or(part.str("text"), answer.object("response").str("output", "error"), answer.get("response").Raw)
		d.output(text)
		if d.Subagent && d.Parent != "" {
			d.spill(text, "tool-outputs", "../..")
		} else {
			d.spill(text, "tool-outputs", "..")
		}
		d.images(answer.get("parts"))
	})
}
