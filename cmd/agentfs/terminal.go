package main

import (
	"fmt"
	"strings"
	"unicode"
)

// printable makes text safe for one line of a terminal. Line breaks and tabs
// become spaces. Other control codes, invalid UTF-8 and the marks that reorder
// text become U+FFFD.
func printable(text string) string { return replaceControls(text, "") }

// printableLines is printable for text that keeps its LFs and tabs.
func printableLines(text string) string {
	return replaceControls(strings.ReplaceAll(text, "\r\n", "\n"), "\n\t")
}

func replaceControls(text, keep string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case strings.ContainsRune(keep, r):
			return r
		case r == '\n', r == '\r', r == '\t':
			return ' '
		case isControl(r):
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// printableJSON escapes the control codes that JSON may hold as they are. The
// value stays the same.
func printableJSON(text []byte) string {
	var safe strings.Builder
	for _, r := range string(text) {
		if r > '~' && isControl(r) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

func isControl(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control) }
