package history

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"agentfs/core/conversation"
)

const (
	maxCalls   = 32
	maxSubject = 64
	maxDepth   = 8
)

// call is what a result's heading repeats of its call, since the results of
// parallel calls come after all of them.
type call struct {
	ID            uint64
	Name, Subject string
	Edits         []string // the files that it changes, unless it fails
	Done          bool     // it has had its result, or its reply is over
}

func (r *renderer) call(e conversation.Event) {
	name := cmp.Or(inline(e.Name), "tool")
	r.block(ToolRole, "### Call: "+name+"\n")
	var text strings.Builder
	writeValue(&text, e.Value, 0)
	r.block(ToolRole, r.fenced(text.String(), ""))
	edits := r.chatCall(e)
	if !slices.ContainsFunc(r.Calls, func(c call) bool { return !c.Done }) {
		r.Calls = nil
	}
	if e.CallID != "" {
		kept := r.Calls[max(0, len(r.Calls)-maxCalls+1):]
		r.Calls = append(kept, call{ID: conversation.Hash(e.CallID), Name: name, Subject: oneLine(subjectOf(e.Value), maxSubject), Edits: edits})
	}
}

func subjectOf(arguments gjson.Result) (subject string) {
	keys := []string{"command", "cmd", "pattern", "query", "path", "file_path", "url", "description"}
	arguments.ForEach(func(key, value gjson.Result) bool {
		if i := slices.Index(keys, key.Str); i >= 0 && value.Str != "" {
			subject, keys = value.Str, keys[:i]
		}
		return len(keys) > 0
	})
	return subject
}

// endCalls marks the call with an id as done or, for "", all of them.
func (r *renderer) endCalls(id string) {
	for i, c := range r.Calls {
		r.Calls[i].Done = c.Done || id == "" || c.ID == conversation.Hash(id)
	}
}

func (r *renderer) result(e conversation.Event) {
	title, name, subject := "### Result: ", inline(e.Name), ""
	if e.Failed {
		title = "### Error: "
	}
	if i := slices.IndexFunc(r.Calls, func(c call) bool { return c.ID == conversation.Hash(e.CallID) }); i >= 0 {
		name = cmp.Or(name, r.Calls[i].Name)
		if len(r.Calls) > 1 {
			subject = literal(r.Calls[i].Subject)
		}
		if e.Failed {
			r.failedEdits(r.Calls[i].Edits)
		}
		r.endCalls(e.CallID)
	}
	r.heading(ToolRole, title+cmp.Or(name, "tool"), subject, formatTime(e.Time), inline(e.ID))
	r.resultAt = r.written()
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
