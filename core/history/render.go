package history

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// maxLineText bounds the text of one stored line, which many tiny blocks can
// make far longer than the line.
const maxLineText = 8 << 20

// position is a place between two lines, with all that the text after it
// depends on. It is a value: a copy is a checkpoint.
type position struct {
	stored, text int64 // offsets
	lines        int64
	part         part
	models       models
	// lastID is the hash of the latest entry's id, or 0 if that is not known.
	lastID uint64
	calls  []call // of the latest reply; never changed in place
}

// part is how far the page has come.
type part uint8

const (
	beforeTitle part = iota
	afterTitle
	inFacts // the list at the top, which the first turn ends
	inTurns
)

// renderer renders lines. What it has written never depends on a later line.
type renderer struct {
	position
	session string // its name under sessions/
	out     []byte

	limit int      // the length of out at which the current line is cut
	links []string // that the current entry names
}

func (p *renderer) write(text string) {
	if len(p.out) < p.limit {
		p.out = append(p.out, text...)
		p.text += int64(len(text))
	}
}

func (p *renderer) full() bool { return len(p.out) >= p.limit }

// block writes Markdown that ends in an LF, after an empty line.
func (p *renderer) block(text string) {
	if text != "" {
		p.write("\n" + text)
	}
}

// add renders a line. Of one with no LF yet it shows only whole records, so that
// nothing has to be taken back.
func (p *renderer) add(l line) {
	p.limit = len(p.out) + maxLineText
	p.lines++
	p.stored += l.size
	damaged := l.records(p.entry)
	tooLong := l.clipped || p.full()
	if !l.ended || !damaged && !tooLong {
		return
	}
	p.limit = len(p.out) + maxLineText
	p.startTurns()
	p.lastID = 0
	problem := "is damaged"
	if tooLong {
		problem = "is too long to show in full"
	}
	p.note(fmt.Sprintf("Line %d of %s %s", p.lines, p.transcriptLink(), problem))
}

// note writes a line that is not part of the conversation.
func (p *renderer) note(text string, details ...string) {
	p.block(dotted("*"+text+"*", details...) + "\n")
}

func (p *renderer) heading(text string, details ...string) { p.block(dotted(text, details...) + "\n") }

func dotted(text string, details ...string) string {
	for _, detail := range details {
		if detail != "" {
			text += " · " + detail
		}
	}
	return text
}

// prose writes a message's text as Markdown.
func (p *renderer) prose(text string, typed bool) {
	if text = p.cleaned(text); text != "" {
		p.block(prose(text, typed))
	}
}

// code writes text in a fence, and reports whether there was any.
func (p *renderer) code(text, language string) bool {
	if text = p.cleaned(text); text == "" {
		return false
	}
	var out strings.Builder
	writeFence(&out, text, language, 0)
	p.block(out.String())
	return true
}

func (p *renderer) cleaned(text string) string {
	text = trimBlank(clean(text))
	p.findLinks(text)
	return text
}

func formatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Format("2006-01-02 15:04:05 UTC")
}

func count(n int64, unit string) string {
	if n == 0 {
		return ""
	}
	return humanize.Comma(n) + " " + unit
}
