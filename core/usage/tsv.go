package usage

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// TSV returns the table as tab-separated values under a header. It has no total, so
// that a column can be summed, and an empty cost where nothing is priced.
func (t Table) TSV() []byte {
	var out bytes.Buffer
	line := func(title string, cells ...string) {
		if t.By == Conversation {
			cells = append(cells, title)
		}
		out.WriteString(strings.Join(cells, "\t") + "\n")
	}
	line("title", string(t.By), "input", "output", "cacheRead", "cacheWrite", "cost", "partial")
	for _, r := range t.Rows {
		cost := ""
		if r.Priced {
			cost = strconv.FormatFloat(r.Cost, 'f', 6, 64)
		}
		counts := fmt.Sprintf("%d\t%d\t%d\t%d", r.Input, r.Output, r.CacheRead, r.CacheWrite)
		line(textCell(r.Title), textCell(r.Key), counts, cost, strconv.FormatBool(r.Partial))
	}
	return out.Bytes()
}

var (
	controls = regexp.MustCompile(`[\p{Cc}\p{Zl}\p{Zp}\x{202A}-\x{202E}\x{2066}-\x{2069}]+`)
	// formulaStart matches at a cell's start, where a quote would be removed. It also matches
	// after a comma or a semicolon, at which a spreadsheet's import may split too.
	formulaStart = regexp.MustCompile(`^(["=+\-@＝＋－＠])|([,;])("?[=+\-@])`)
)

// textCell keeps text in one cell, and puts an apostrophe before what would be a formula.
func textCell(text string) string {
	text = strings.TrimSpace(controls.ReplaceAllString(text, " "))
	return formulaStart.ReplaceAllString(text, "$2'$1$3")
}
