package main

import (
	"cmp"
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

// table is rows of cells. A row may have fewer cells than another.
type table [][]string

// add appends a row, and makes its cells printable.
func (t *table) add(cells ...string) {
	for i, cell := range cells {
		cells[i] = printable(cell)
	}
	*t = append(*t, cells)
}

// String aligns the columns. text/tabwriter would count characters, and on a
// terminal some take two columns or none.
func (t table) String() string {
	widths := map[int]int{}
	for _, row := range t {
		for i, cell := range row {
			widths[i] = max(widths[i], uniseg.StringWidth(cell))
		}
	}
	var text strings.Builder
	for _, row := range t {
		last := len(row) - 1
		for i, cell := range row[:last] {
			text.WriteString(cell + strings.Repeat(" ", 2+widths[i]-uniseg.StringWidth(cell)))
		}
		text.WriteString(row[last] + "\n")
	}
	return text.String()
}

// shortTitle keeps one long title from widening every row.
func shortTitle(title string) string { return fitColumns(printable(title), 60) }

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
