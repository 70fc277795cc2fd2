package history

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"
)

// voice is how a message's text is shown.
type voice uint8

const (
	written voice = iota // Markdown
	typed                // Markdown, with things pasted into it
	printed              // a program's output
)

func (p *renderer) message(m object, when, id string) {
	switch role := m.str("role"); role {
	case "user":
		p.heading("## User", when, id)
		p.content(m.get("content"), typed)
	case "assistant":
		p.models.add(m.model())
		p.heading("## Assistant", when, inline(m.model()), id)
		p.calls = nil
		p.content(m.get("content"), written)
		p.stop(m)
	case "toolResult":
		p.result(m, when, id)
	case "bashExecution":
		p.heading("## User ran a command", when, id)
		p.code(m.str("command"), "sh")
		p.execution(m)
	case "pythonExecution":
		p.heading("## User ran Python", when, id)
		p.code(m.str("code"), "python")
		p.execution(m)
	case "fileMention":
		p.heading("## User attached files", when, id)
		elements(m.get("files"), func(v gjson.Result) {
			file := objectOf(v)
			p.heading("### File: " + inline(file.str("path")))
			p.code(file.str("content"), "")
			p.images(file.get("image"))
		})
	case "custom", "hookMessage":
		p.custom(m, when, id)
	default:
		p.heading("## Message: "+inline(role), when, id)
		p.content(m.get("content"), written)
		p.prose(m.str("summary"), false)
	}
	p.images(m.get("images"))
	for _, path := range []string{"details", "meta"} {
		p.artifactIn(m.get(path))
	}
}

func (p *renderer) custom(m object, when, id string) {
	p.heading("## Message: "+cmp.Or(inline(m.str("customType")), "custom"), when, id)
	p.content(m.get("content"), written)
}

// content renders a string or a list of blocks.
func (p *renderer) content(content gjson.Result, v voice) {
	text := func(s string) {
		if v == printed {
			p.code(s, "")
		} else {
			p.prose(s, v == typed)
		}
	}
	elements(content, func(value gjson.Result) {
		if p.full() {
			return
		}
		if !value.IsObject() {
			text(value.String())
			return
		}
		switch b := objectOf(value); b.str("type") {
		case "text", "input_text", "output_text":
			text(b.str("text"))
		case "thinking":
			if thought := p.cleaned(b.str("thinking")); thought != "" {
				p.block(quoted("*Thinking*\n\n" + prose(thought, false)))
			}
		case "redactedThinking":
			p.block(quoted("*Thinking, redacted by the provider*\n"))
		case "toolCall":
			p.call(b)
		case "image", "image_url", "input_image", "image_generation_call":
			p.image(b)
		default:
			p.note("Content: " + cmp.Or(inline(b.str("type")), "no type"))
		}
	})
}

var stopReasons = map[string]string{"aborted": "Aborted", "error": "Failed", "length": "Cut off at the length limit"}

// stop says why a reply ended, unless it simply finished.
func (p *renderer) stop(m object) {
	cause := m.str("errorMessage")
	what := stopReasons[m.str("stopReason")]
	switch {
	case what == "" && cause == "":
	case len(cause) > maxInline || strings.Contains(cause, "\n"):
		p.note(cmp.Or(what, "Failed"))
		p.code(cause, "")
	default:
		p.note(cmp.Or(what, "Failed"), inline(cause))
	}
}

func (p *renderer) execution(m object) {
	p.code(m.str("output"), "")
	if code := m.get("exitCode"); code.Int() != 0 {
		p.note("Exit code " + inline(code.String()))
	}
	if m.get("cancelled").Bool() {
		p.note("Canceled")
	}
	if m.get("truncated").Bool() {
		p.note("The output was cut", inline(m.str("fullOutputPath")))
	}
}
