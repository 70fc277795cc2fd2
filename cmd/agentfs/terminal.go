package main

import (
	"io"
	"os"
	"strings"
	"unicode"

	"golang.org/x/term"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"
)

// printable makes text safe for one line of a terminal. Line breaks and tabs
// become spaces. Other control codes, invalid UTF-8 and the marks that reorder
// text become U+FFFD.
func printable(text string) string { return strings.Map(replaceControls(""), text) }

// printableLines is printable for text that keeps its LFs and tabs.
func printableLines(text string) string {
	return strings.Map(replaceControls("\n\t"), strings.ReplaceAll(text, "\r\n", "\n"))
}

// guardedStdout passes bytes to a pipe or a file as they are, and to a terminal
// without their control codes.
func guardedStdout() (w io.Writer, flush func() error) {
	if !term.IsTerminal(int(os.Stdout.Fd())) {
		return os.Stdout, func() error { return nil }
	}
	guard := transform.NewWriter(os.Stdout, runes.Map(replaceControls("\n\t")))
	return guard, guard.Close
}

func replaceControls(keep string) func(rune) rune {
	return func(r rune) rune {
		switch {
		case strings.ContainsRune(keep, r):
			return r
		case r == '\n', r == '\r', r == '\t':
			return ' '
		case isControl(r):
			return unicode.ReplacementChar
		}
		return r
	}
}

func isControl(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control) }
