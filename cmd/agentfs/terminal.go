package main

import (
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
		case unicode.In(r, unicode.Cc, unicode.Bidi_Control):
			return unicode.ReplacementChar
		}
		return r
	}, text)
}
