package history

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	maxCalls   = 32
	maxSubject = 64
	maxDepth   = 8
)

// call is what a result's heading repeats of its call, since the results of
// parallel calls come after all of them.
type call struct {
	id      uint64
	subject string
}

func (p *renderer) call(b object) {
	arguments := b.get("arguments")
	p.heading("### Call: " + cmp.Or(inline(b.str("name")), "tool"))
	var text strings.Builder
	writeValue(&text, arguments, 0)
	p.code(text.String(), "")
	if id := hashID(b.str("id")); id != 0 && len(p.calls) < maxCalls {
		subject := objectOf(arguments).str("command", "pattern", "query", "path", "file_path", "url")
		p.calls = append(slices.Clip(p.calls), call{id, oneLine(subject, maxSubject)})
	}
}

// writeValue lays JSON out as an outline. Strings stand as they were typed, with
// no quotes or escapes, so that code is readable and grep finds it.
func writeValue(out *strings.Builder, v gjson.Result, depth int) {
	margin := strings.Repeat("  ", depth)
	if !nested(v, depth) {
		for l := range strings.SplitSeq(strings.TrimSuffix(scalar(v), "\n"), "\n") {
			if l != "" {
				out.WriteString(margin)
			}
			out.WriteString(l)
			out.WriteByte('\n')
		}
		return
	}
	v.ForEach(func(key, value gjson.Result) bool {
		label := "-"
		if key.Type == gjson.String {
			label = key.Str + ":"
		}
		out.WriteString(margin + label)
		if nested(value, depth+1) || strings.Contains(value.Str, "\n") {
			out.WriteByte('\n')
			writeValue(out, value, depth+1)
		} else {
			out.WriteString(" " + scalar(value) + "\n")
		}
		return out.Len() < maxLineText
	})
}

func nested(v gjson.Result, depth int) bool {
	return v.Type == gjson.JSON && depth < maxDepth && strings.Trim(v.Raw, "[]{} ") != ""
}

// scalar cleans a string before it is indented, while wrapped base64 still shows as such.
func scalar(v gjson.Result) string {
	if v.Str != "" {
		return clean(v.Str)
	}
	return v.Raw
}

func (p *renderer) result(m object, when, id string) {
	title, subject := "### Result: ", ""
	if m.get("isError").Bool() {
		title = "### Error: "
	}
	callID := hashID(m.str("toolCallId"))
	if i := slices.IndexFunc(p.calls, func(c call) bool { return c.id == callID }); i >= 0 && len(p.calls) > 1 {
		subject = literal(p.calls[i].subject)
	}
	p.heading(title+cmp.Or(inline(m.str("toolName")), "tool"), subject, when, id)
	before := p.text
	p.content(m.get("content"), printed)
	details := objectOf(m.get("details"))
	p.images(details.get("images"))
	p.images(details.get("frames"))
	if p.text == before {
		p.note("No output")
	}
}
