package history

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/segmentio/asm/ascii"

	"agentfs/core/conversation"
	"agentfs/core/sink"
)

const (
	base64Notice = "[base64 omitted]"
	// minBase64 is longer than any digest or id that someone would search for.
	minBase64 = 200
	// minWrapped is the narrowest that tools wrap base64.
	minWrapped = 60
)

// clean returns text without terminal control, marks that reorder it, or base64.
func clean(text string) string {
	text = sink.Clean(text)
	if !ascii.ValidString(text) {
		text = strings.Map(func(r rune) rune {
			switch {
			case r == '\u2028', r == '\u2029':
				return '\n'
			case r == '\ufeff', r >= '\u061c' && unicode.Is(unicode.Bidi_Control, r):
				return -1
			}
			return r
		}, text)
	}
	return withoutBase64(text)
}

func withoutBase64(text string) string {
	var out strings.Builder
	copied := 0
	for at := 0; at < len(text); at++ {
		if !conversation.InBase64[text[at]] {
			continue
		}
		start, end := at, runEnd(text, at)
		declared := strings.HasSuffix(text[:start], ";base64,") && end-start >= 16
		if end-start >= minWrapped {
			end = wrappedEnd(text, end, end-start)
		}
		if declared || end-start >= minBase64 && looksEncoded(text[start:end]) {
			out.WriteString(text[copied:start])
			out.WriteString(base64Notice)
			copied = len(text) - len(strings.TrimLeft(text[end:], "="))
		}
		at = end
	}
	if copied == 0 {
		return text
	}
	return out.String() + text[copied:]
}

func runEnd(text string, at int) int {
	for at < len(text) && conversation.InBase64[text[at]] {
		at++
	}
	return at
}

// wrappedEnd follows a run over the next lines while they are as wide, and over
// a shorter last one that is whole groups of four.
func wrappedEnd(text string, end, width int) int {
	for width%4 == 0 && width <= minBase64 && strings.HasPrefix(text[end:], "\n") {
		next := runEnd(text, end+1)
		if next-end-1 == width {
			end = next
			continue
		}
		rest := strings.TrimLeft(text[next:], "=")
		last := text[end+1 : len(text)-len(rest)]
		padded := strings.HasSuffix(last, "=")
		if len(last) <= width && len(last)%4 == 0 && (padded || looksEncoded(last) && (rest == "" || rest[0] == '\n')) {
			return next
		}
		break
	}
	return end
}

// looksEncoded tells base64 from paths, hex, rules of dashes and DNA.
func looksEncoded(run string) bool {
	upper, lower := 0, 0
	for _, c := range []byte(run) {
		if 'A' <= c && c <= 'Z' {
			upper++
		} else if 'a' <= c && c <= 'z' {
			lower++
		}
	}
	return lower > 0 && upper*4 > len(run)
}

// oneLine returns the cleaned start of text, on one line and in a new string.
func oneLine(text string, limit int) string {
	text = strings.Join(strings.Fields(clean(clip(text, limit+4096))), " ")
	if len(text) > limit {
		return clip(text, limit-len("…")) + "…"
	}
	return strings.Clone(text)
}

// clip returns at most limit bytes of text, in whole characters.
func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for limit > 0 && !utf8.RuneStart(text[limit]) {
		limit--
	}
	return text[:limit]
}
