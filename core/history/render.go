package history

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"agentfs/core/conversation"
)

// maxLineText bounds the text of one line of a transcript, which many tiny blocks
// can make far longer than the line.
const maxLineText = 8 << 20

// position is a place between two lines, with all that the text after it depends
// on. It is saved as a checkpoint.
type position struct {
	Offset, Lines int64 // in the transcript
	Decoder       conversation.State
	Totals        totals
	Part          Role   // whose the current part is
	Calls         []call // the latest
	Chat          chatState
}

// totals are what the top of a page and a search need to know of all the turns.
type totals struct {
	Models     []string
	MoreModels bool // some did not fit
	Effort     string
	// Damaged says that a line had NULs, which is how lost bytes read.
	Damaged bool
	// Spills are the files of tool output that the page links, outside the transcript's own directory.
	Spills []string
}

// renderer turns lines into the bodies of a page's views. What it has written never depends
// on a later line.
type renderer struct {
	position
	setting
	decoder conversation.Decoder
	out     [views]output
	facts   chunkFacts

	line     conversation.Line
	imageEnd int      // where in line the last inline image ended
	limit    int      // the length of the Full text at which line is cut
	links    []string // that the current record names
	resultAt int      // the length of the Full text after the heading of a result, or 0
}

func newRenderer(s setting, from position) *renderer {
	r := &renderer{position: from, setting: s}
	r.decoder = conversation.Decoder{State: from.Decoder, Format: s.format, Path: s.transcript, SkipCopied: s.skipCopied, Emit: r.event}
	r.decoder.Subagent = r.decoder.Subagent || s.subagent
	return r
}

func (r *renderer) written() int { return len(r.out[Full].text) }

func (r *renderer) full() bool { return r.written() >= r.limit }

// block writes Markdown that ends in an LF to the Full view, after an empty line.
func (r *renderer) block(role Role, text string) {
	if text != "" && !r.full() {
		r.out[Full].write(role, "\n", text)
	}
}

// add renders a line. Of one with no LF yet it shows only whole records, so that
// nothing has to be taken back.
func (r *renderer) add(l conversation.Line) {
	r.line, r.imageEnd, r.limit = l, 0, r.written()+maxLineText
	r.Lines++
	damaged := r.decoder.Decode(l)
	r.Totals.Damaged = r.Totals.Damaged || damaged && bytes.IndexByte(l.Text, 0) >= 0
	if tooLong := l.Clipped || r.full(); l.Ended && (damaged || tooLong) {
		problem := "is damaged"
		if tooLong {
			problem = "is too long to show in full"
		}
		r.gap(fmt.Sprintf("Line %d of %s %s", r.Lines, r.transcriptLink(), problem))
	}
	r.Offset, r.Decoder = r.Offset+l.Size, r.decoder.State
}

// gap notes in both views that something is missing.
func (r *renderer) gap(text string) {
	r.limit = r.written() + maxLineText
	r.note(text)
	r.chatBlock(NoRole, "*"+text+"*\n")
}

func (r *renderer) event(e conversation.Event) {
	if e.Kind <= conversation.Result || e.Kind == conversation.End {
		r.endPart()
	}
	if e.Kind == conversation.Spent {
		r.facts.Usage = append(r.facts.Usage, *e.Usage)
	}
	if r.full() {
		return
	}
	switch e.Kind {
	case conversation.Prompt:
		r.chatHeading(e, strings.TrimSpace("## User "+e.Name))
		r.heading(UserRole, strings.TrimSpace("## User "+e.Name), formatTime(e.Time), inline(e.ID))
	case conversation.Task:
		r.chatHeading(e, "## Task")
		r.heading(AssistantRole, "## Task", formatTime(e.Time), inline(e.Text), inline(e.ID))
	case conversation.Reply:
		r.chatHeading(e, "## "+e.Text)
		r.endCalls("")
		r.heading(AssistantRole, "## "+e.Text, formatTime(e.Time), inline(e.Name), inline(e.ID))
	case conversation.Section:
		if !strings.HasPrefix(e.Name, "Message") { // the Chat view leaves out what the agent injects
			r.chatHeading(e, "## "+labelled(e.Name))
		}
		r.heading(NoRole, "## "+labelled(e.Name), formatTime(e.Time), inline(e.Text), inline(e.ID))
	case conversation.Result:
		r.result(e)
	case conversation.Attachment:
		r.content(ToolRole, "### File: "+inline(e.Name)+"\n")
	case conversation.Typed, conversation.Written:
		if text := r.cleaned(e.Text); text != "" {
			r.content(r.Part, prose(text, e.Kind == conversation.Typed))
		}
	case conversation.Thinking:
		if text := r.cleaned(e.Text); text != "" {
			r.block(AssistantRole, quoted("*Thinking*\n\n"+prose(text, false)))
		}
	case conversation.Code:
		if e.Name != "" { // what the user ran
			r.content(r.Part, r.fenced(e.Text, e.Name))
		} else {
			r.block(ToolRole, r.fenced(e.Text, ""))
		}
	case conversation.Call:
		r.call(e)
	case conversation.Image:
		r.image(e)
	case conversation.Note:
		r.note(strings.TrimSuffix(inline(e.Name)+": "+inline(e.Text), ": "), formatTime(e.Time), inline(e.ID))
	case conversation.Remark:
		r.note(e.Name, inline(e.Text))
	case conversation.Spill:
		r.spill(e.Text)
	case conversation.Artifact:
		r.findLinks(e.Text)
	case conversation.Model:
		r.Totals.addModel(e.Name)
	case conversation.Effort:
		r.Totals.Effort = cmp.Or(inline(e.Name), r.Totals.Effort)
	case conversation.End, conversation.Title, conversation.Spent:
	}
}

// labelled is inline for "Label: value", and leaves the label out of any code span.
func labelled(text string) string {
	if label, value, found := strings.Cut(text, ": "); found {
		return label + ": " + inline(value)
	}
	return inline(text)
}

func (r *renderer) endPart() {
	if r.resultAt > 0 && r.resultAt == r.written() {
		r.note("No output")
	}
	if len(r.links) > 0 {
		r.block(NoRole, "See "+strings.Join(r.links, ",\n")+".\n")
	}
	r.resultAt, r.links = 0, nil
}

// note writes a line that is not part of the conversation.
func (r *renderer) note(text string, details ...string) {
	r.block(NoRole, dotted("*"+text+"*", details...)+"\n")
}

func (r *renderer) heading(part Role, text string, details ...string) {
	r.Part = part
	r.block(headingRole, dotted(text, details...)+"\n")
}

func dotted(text string, details ...string) string {
	return strings.Join(slices.DeleteFunc(append([]string{text}, details...), func(s string) bool { return s == "" }), " · ")
}

// fenced returns text as a code block, or "" if it is blank.
func (r *renderer) fenced(text, language string) string {
	var out strings.Builder
	if text = r.cleaned(text); text != "" {
		writeFence(&out, text, language, 0)
	}
	return out.String()
}

func (r *renderer) cleaned(text string) string {
	text = trimBlank(clean(r.withoutReferences(text)))
	r.findLinks(text)
	return text
}

func formatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format("2006-01-02 15:04:05 UTC")
}
