package main

import (
	"bufio"
	"cmp"
	"io"
	"os"
	"strings"

	"github.com/rivo/uniseg"
	"golang.org/x/term"
)

// terminalWidth returns the number of columns of standard output, or 0 if that is not a terminal.
func terminalWidth() int {
	const usualWidth = 80
	width, _, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil {
		return 0
	}
	return cmp.Or(width, usualWidth)
}

// printColumns aligns rows of printable cells. text/tabwriter would count
// characters, and on a terminal some take two columns or none.
func printColumns(w io.Writer, rows [][]string) error {
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], uniseg.StringWidth(cell))
		}
	}
	out := bufio.NewWriter(w) // Flush reports its first error
	for _, row := range rows {
		last := len(row) - 1
		for i, cell := range row[:last] {
			_, _ = out.WriteString(cell + strings.Repeat(" ", 2+widths[i]-uniseg.StringWidth(cell)))
		}
		_, _ = out.WriteString(row[last] + "\n")
	}
	return out.Flush()
}

// fitColumns cuts text, between two characters, to take at most so many columns.
func fitColumns(text string, columns int) string {
	if uniseg.StringWidth(text) <= columns {
		return text
	}
	end := 0
	for characters := uniseg.NewGraphemes(text); characters.Next() && characters.Width() < columns; columns -= characters.Width() {
		_, end = characters.Positions()
	}
	return text[:end] + "…"
}
