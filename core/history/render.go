package history

import (
	"cmp"
	"encoding/binary"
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
// on. A copy is a checkpoint, and can be saved.
type position struct {
	Offset, Lines int64 // in the transcript
	Decoder       conversation.State
	Totals        totals
	Part          role   // whose the current part is
	Calls         []call // the latest; never changed in place
}

// totals are what the top of a page and a search need to know of all the turns.
type totals struct {
	Models     []string // never changed in place
	MoreModels bool     // some did not fit
	Effort     string
	Latest     time.Time
}

// role says whose words some of a page's text is. The higher ones count for more in a search.
type role uint8

const (
	noRole role = iota // notes, and what the agent has injected
	toolRole
	assistantRole
	userRole
	// headingRole is never searched, or every page would match "user" and "UTC".
	headingRole
)

// roleBits is how many bits a role takes in a run.
const roleBits = 3

var roleNames = [...]string{"", "tool", "assistant", "user"}

// renderer turns lines into the body of a page. What it has written never depends
// on a later line.
type renderer struct {
	position
	setting
	decoder conversation.Decoder
	out     []byte
	// runs has a little-endian uint32 for each change of role in out: the index, and
	// in the low bits the role.
	runs []byte
	role role

	line     conversation.Line
	imageEnd int      // where in line the last inline image ended
	limit    int      // the length of out at which line is cut
	links    []string // that the current record names
	resultAt int      // the length of out after the heading of a result, or 0
}

func newRenderer(s setting, from position) *renderer {
	r := &renderer{position: from, setting: s}
	r.decoder = conversation.Decoder{State: from.Decoder, Format: s.format, Path: s.transcript, SkipCopied: s.skipCopied, Emit: r.event}
	r.decoder.Subagent = r.decoder.Subagent || s.subagent
	return r
}

func (r *renderer) full() bool { return len(r.out) >= r.limit }

// block writes Markdown that ends in an LF, after an empty line.
func (r *renderer) block(whose role, text string) {
	if text == "" || r.full() {
		return
	}
	if whose != r.role {
		r.role, r.runs = whose, binary.LittleEndian.AppendUint32(r.runs, uint32(len(r.out))<<roleBits|uint32(whose))
	}
	r.out = append(append(r.out, '\n'), text...)
}

// add renders a line. Of one with no LF yet it shows only whole records, so that
// nothing has to be taken back.
func (r *renderer) add(l conversation.Line) {
	r.line, r.imageEnd, r.limit = l, 0, len(r.out)+maxLineText
	r.Lines++
	damaged := r.decoder.Decode(l)
	if tooLong := l.Clipped || r.full(); l.Ended && (damaged || tooLong) {
		r.limit = len(r.out) + maxLineText
		problem := "is damaged"
		if tooLong {
			problem = "is too long to show in full"
		}
		r.note(fmt.Sprintf("Line %d of %s %s", r.Lines, r.transcriptLink(), problem))
	}
	r.Offset, r.Decoder = r.Offset+l.Size, r.decoder.State
}

func (r *renderer) event(e conversation.Event) {
	if e.Kind <= conversation.Result || e.Kind == conversation.End {
		r.endPart()
	}
	if e.Time.After(r.Totals.Latest) {
		r.Totals.Latest = e.Time
	}
	if r.full() {
		return
	}
	switch e.Kind {
	case conversation.Prompt:
		r.heading(userRole, strings.TrimSpace("## User "+e.Name), formatTime(e.Time), inline(e.ID))
	case conversation.Task:
		r.heading(assistantRole, "## Task", formatTime(e.Time), inline(e.Text), inline(e.ID))
	case conversation.Reply:
		r.settleCalls("")
		r.heading(assistantRole, "## "+e.Text, formatTime(e.Time), inline(e.Name), inline(e.ID))
	case conversation.Section:
		r.heading(noRole, "## "+labelled(e.Name), formatTime(e.Time), inline(e.Text), inline(e.ID))
	case conversation.Result:
		r.result(e)
	case conversation.Attachment:
		r.block(toolRole, "### File: "+inline(e.Name)+"\n")
	case conversation.Typed, conversation.Written:
		if text := r.cleaned(e.Text); text != "" {
			r.block(r.Part, prose(text, e.Kind == conversation.Typed))
		}
	case conversation.Thinking:
		if text := r.cleaned(e.Text); text != "" {
			r.block(assistantRole, quoted("*Thinking*\n\n"+prose(text, false)))
		}
	case conversation.Code:
		if e.Name != "" { // what the user ran
			r.code(r.Part, e.Text, e.Name)
		} else {
			r.code(toolRole, e.Text, "")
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
	if r.resultAt > 0 && r.resultAt == len(r.out) {
		r.note("No output")
	}
	if len(r.links) > 0 {
		r.block(noRole, "See "+strings.Join(r.links, ",\n")+".\n")
	}
	r.resultAt, r.links = 0, nil
}

// note writes a line that is not part of the conversation.
func (r *renderer) note(text string, details ...string) {
	r.block(noRole, dotted("*"+text+"*", details...)+"\n")
}

func (r *renderer) heading(part role, text string, details ...string) {
	r.Part = part
	r.block(headingRole, dotted(text, details...)+"\n")
}

func dotted(text string, details ...string) string {
	return strings.Join(slices.DeleteFunc(append([]string{text}, details...), func(s string) bool { return s == "" }), " · ")
}

func (r *renderer) code(whose role, text, language string) {
	if text = r.cleaned(text); text != "" {
		var out strings.Builder
		writeFence(&out, text, language, 0)
		r.block(whose, out.String())
	}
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
