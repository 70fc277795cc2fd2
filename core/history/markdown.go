package history

import (
	"regexp"
	"strings"
)

const maxInline = 400

var (
	// ownHeading matches what less and grep would take for one of the page's headings.
	ownHeading = regexp.MustCompile(`^#{2,3}[ \t]`)
	emphasis   = regexp.MustCompile(`\b_|_\b`)
)

// inline returns a value for the middle of a line: as it is or, if Markdown
// would act on it, as code. Backslash escapes would hide it from grep.
func inline(value string) string { return literal(oneLine(value, maxInline)) }

func literal(text string) string {
	if !strings.ContainsAny(text, "\\`*[]<>&~#$") && (!strings.Contains(text, "_") || !emphasis.MatchString(text)) {
		return text
	}
	if longestTicks(text) > maxSpanTicks {
		text = strings.ReplaceAll(text, "`", "'")
	}
	ticks := strings.Repeat("`", longestTicks(text)+1)
	if len(ticks) > 1 {
		text = " " + text + " "
	}
	return ticks + text + ticks
}

func longestTicks(text string) (longest int) {
	for {
		at := strings.IndexByte(text, '`')
		if at < 0 {
			return longest
		}
		n := leading(text[at:], "`")
		longest, text = max(longest, n), text[at+n:]
	}
}

// leading counts the bytes of set at the start of text.
func leading(text, set string) int { return len(text) - len(strings.TrimLeft(text, set)) }

// maxFence is the longest fence whose length every renderer counts: cmark stops at 255.
const maxFence = 200

// writeFence writes cleaned text as a code block that the text cannot close. An
// indent of up to three keeps it in a list item, and is a fence anywhere.
func writeFence(out *strings.Builder, text, language string, indent int) {
	ticks := 3
	for l := range strings.Lines(text) {
		if l[0] == '#' && ownHeading.MatchString(l) {
			indent = max(indent, 2)
		}
		if n := leading(l[leading(l, " \t"):], "`"); n < maxFence {
			ticks = max(ticks, n+1)
		}
	}
	out.Grow(len(text) + len(language) + 2*ticks + 16)
	margin := "   "[:min(indent, 3)]
	fence := margin + strings.Repeat("`", ticks)
	out.WriteString(fence + language + "\n")
	for l := range strings.SplitSeq(strings.TrimSuffix(text, "\n"), "\n") {
		if l != "" {
			out.WriteString(margin)
		}
		if leading(l[leading(l, " \t"):], "`") >= maxFence {
			out.WriteByte('\\')
		}
		out.WriteString(l)
		out.WriteByte('\n')
	}
	out.WriteString(fence + "\n")
}

// trimBlank removes the blank lines around text, and keeps its first indent.
func trimBlank(text string) string {
	text = strings.TrimRight(text, " \t\n")
	return text[strings.LastIndexByte(text[:leading(text, " \t\n")], '\n')+1:]
}

// quoted returns Markdown as a block quote.
func quoted(text string) string {
	var out strings.Builder
	for l := range strings.Lines(text) {
		out.WriteByte('>')
		if l != "\n" {
			out.WriteByte(' ')
		}
		out.WriteString(l)
	}
	return out.String()
}
