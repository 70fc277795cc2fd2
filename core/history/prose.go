package history

import (
	"regexp"
	"strings"
)

// A message's own Markdown is kept as typed wherever it can only format itself.
// A line that could do more goes in a fence, which changes none of its bytes.
// The rules err towards the fence, so that they need not agree with any one
// renderer about where lists, quotes and tables begin and end.

const (
	containers   = `(?:[ \t>]|[-+*][ \t]|\d+[.)][ \t])*`
	maxSpanTicks = 8
)

var (
	opensFence = regexp.MustCompile("^([ \t]*)(```+|~~~+)[ \t]*([\\w+#.-]{0,32})[ \t]*$")
	// blockHazard matches any other fence, a heading or an underline in a list or
	// a quote, and both a link definition and the last line of one.
	blockHazard = regexp.MustCompile("^" + containers + "(?:```|~~~|#{1,3}(?:[ \t]|$)|(?:=+|-+)[ \t]*$|" +
		`\[?(?:\\.|[^\[\]\\])*\]:)`)
	tableRule = regexp.MustCompile(`^[ \t>|:-]*-[ \t|:-]*$`)
	// inlineHazard matches the start of HTML, an image, an entity or a link's target.
	inlineHazard = regexp.MustCompile(`<[^ \t]*@|<[A-Za-z/!?]|!\[|&#?\w+;|\]\(`)
	// plainLink matches a link to the web or to a path.
	plainLink = regexp.MustCompile("<https?://[^\\s<>`&]*>|\\]\\((?:https?://[^\\s<>()`\\\\]*|[^\\s<>()`\\\\:&]*(?:\\.\\w+:\\d+)?)\\)")
	// swallowsTick matches text after which a backtick need not open a code span.
	swallowsTick = regexp.MustCompile(`(?i)(?:\\|(?:://|www\.)[^ \t]*|\]\([^)]*)$`)
)

// prose returns cleaned text as Markdown that affects nothing around it. With
// typed, lines that were pasted together keep their breaks and columns.
func prose(text string, typed bool) string {
	var out strings.Builder
	lines := strings.Split(text, "\n")
	for len(lines) > 0 {
		n := paragraphLength(lines)
		switch {
		case typed && pasted(lines[:n]):
			for n < len(lines) && blank(lines[n]) {
				next := lines[n+1:]
				next = next[:paragraphLength(next)]
				if !pasted(next) {
					break
				}
				n += 1 + len(next)
			}
			writeFence(&out, strings.Join(lines[:n], "\n"), "", 0)
		case n > 0:
			writeParagraph(&out, lines[:n])
		case blank(lines[0]):
			out.WriteByte('\n')
			n = 1
		default:
			n = copyFence(&out, lines)
		}
		lines = lines[n:]
	}
	return out.String()
}

func paragraphLength(lines []string) (n int) {
	for n < len(lines) && !blank(lines[n]) && !startsFence(lines[n]) {
		n++
	}
	return n
}

func blank(l string) bool { return leading(l, " \t") == len(l) }

func startsFence(l string) bool {
	l = l[leading(l, " \t"):]
	return strings.HasPrefix(l, "~~~") || strings.HasPrefix(l, "```") && !strings.Contains(l[leading(l, "`"):], "`")
}

// copyFence copies the code block that lines start with, closes it if its author
// did not, and returns how many lines it had.
func copyFence(out *strings.Builder, lines []string) int {
	indent := leading(lines[0], " \t")
	mark := lines[0][indent : indent+1]
	length := leading(lines[0][indent:], mark)
	var code strings.Builder
	language := ""
	if m := opensFence.FindStringSubmatch(lines[0]); m != nil {
		language = m[3]
	} else { // words after the fence are text too
		code.WriteString(lines[0][indent+length:] + "\n")
	}
	n := 1
	for n < len(lines) {
		l := lines[n]
		n++
		bare := strings.Trim(l, " \t")
		if len(bare) >= length && leading(bare, mark) == len(bare) && leading(l, " \t") < indent+4 {
			break
		}
		code.WriteString(l[min(indent, leading(l, " \t")):])
		code.WriteByte('\n')
	}
	writeFence(out, code.String(), language, indent)
	return n
}

// writeParagraph writes lines that have no blank line or fence among them.
func writeParagraph(out *strings.Builder, lines []string) {
	table, spansHold := false, true
	for _, l := range lines {
		table = table || leading(l, " \t>|:-") == len(l) && tableRule.MatchString(l)
	}
	bare := make([]string, len(lines))
	for i := 0; i < len(lines) && spansHold; i++ {
		bare[i], spansHold = withoutSpans(lines[i], table)
	}
	if !spansHold {
		bare = lines
	}
	for i := 0; i < len(lines); {
		n := i
		for n < len(lines) && hazardous(lines[n], bare[n]) {
			n++
		}
		if n > i {
			writeFence(out, strings.Join(lines[i:n], "\n"), "", 0)
			i = n
			continue
		}
		if i > 0 && isRule(lines[i]) { // or it would make a heading of the line before
			out.WriteByte('\n')
		}
		if level := headingLevel(lines[i]); level > 0 {
			out.WriteString("######"[:min(6, max(4, level+2))-level])
		}
		out.WriteString(lines[i])
		out.WriteByte('\n')
		i++
	}
}

var listOrQuote = regexp.MustCompile(`^[ \t]*(?:[-+*] |\d+[.)] |>|#+ |\|)`)

// pasted reports whether lines look like a log, code or a screen, which a
// renderer would run together.
func pasted(lines []string) bool {
	plain := 0
	for _, l := range lines {
		if !listOrQuote.MatchString(l) {
			plain++
		}
	}
	return plain >= 3 && plain*2 > len(lines)
}

func headingLevel(l string) int {
	if n := leading(l, "#"); n <= 6 && (n == len(l) || l[n] == ' ' || l[n] == '\t') {
		return n
	}
	return 0
}

func isRule(l string) bool {
	l = strings.Trim(l, " \t")
	return leading(l, "-") == len(l) || leading(l, "=") == len(l)
}

// hazardous takes a line, and the same without its code spans.
func hazardous(l, bare string) bool {
	// The cheap tests come first: most lines need no regular expression.
	start := l[leading(l, " \t>-+*.)0123456789"):]
	if (start == "" || strings.IndexByte("`~#=", start[0]) >= 0 || strings.Contains(l, "]:")) &&
		headingLevel(l) == 0 && !isRule(l) && blockHazard.MatchString(l) {
		return true
	}
	return strings.ContainsAny(bare, "<[]&") &&
		(strings.Contains(bare, "![") || inlineHazard.MatchString(plainLink.ReplaceAllString(bare, "_")))
}

// withoutSpans replaces a line's code spans. It fails unless every renderer
// finds the same ones, whatever the lines around it hold.
func withoutSpans(l string, table bool) (bare string, ok bool) {
	var out strings.Builder
	for {
		before, _, found := strings.Cut(l, "`")
		out.WriteString(before)
		if !found {
			return out.String(), true
		}
		l = l[len(before):]
		ticks := leading(l, "`")
		if ticks > maxSpanTicks || strings.ContainsAny(before, `\/.(`) && swallowsTick.MatchString(before) {
			return "", false
		}
		end := ticks
		for run := 0; run != ticks; end += run {
			next := strings.IndexByte(l[end:], '`')
			if next < 0 {
				return "", false
			}
			end += next
			run = leading(l[end:], "`")
		}
		if table && strings.Contains(l[:end], "|") { // a cell ends there, span or not
			return "", false
		}
		out.WriteByte('`')
		l = l[end:]
	}
}
