package main

import (
	"fmt"
	"slices"
	"strings"
)

// A report is Markdown.
type report struct{ strings.Builder }

func (r *report) paragraph(format string, args ...any) { fmt.Fprintf(r, format+"\n\n", args...) }

func (r *report) table(head []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	for _, cells := range slices.Concat([][]string{head, slices.Repeat([]string{"---"}, len(head))}, rows) {
		fmt.Fprintf(r, "| %s |\n", strings.Join(cells, " | "))
	}
	r.WriteByte('\n')
}

// comparison sets agentfs beside its peers.
func (b *bench) comparison(r *report, found results) {
	columns := slices.DeleteFunc(slices.Clone(everyone), func(who contestant) bool {
		return !slices.Contains(b.contestants, who) && b.missing[who] == ""
	})
	head := []string{"Row", "Work"}
	for _, who := range columns {
		head = append(head, string(who))
	}
	var rows, counted [][]string
	for _, row := range found.rows {
		cells := []string{row.name, row.label}
		for _, who := range columns {
			switch {
			case b.missing[who] != "":
				cells = append(cells, "missing")
			case row.times[who] == nil:
				cells = append(cells, "")
			default:
				cells = append(cells, row.show(who))
			}
		}
		rows = append(rows, append(cells, row.ratios(), showSize(row.peak)))
		if row.counts != nil {
			counted = append(counted, slices.Concat([]string{row.name}, row.perFile(agentfs), row.perFile(bindfs)))
		}
	}
	r.table(append(head, "agentfs's time ÷ the peer's", "agentfs's memory"), rows)
	r.table([]string{"Per file", "agentfs: requests", "system calls", "bindfs: requests", "system calls"}, counted)
	if b.countingFailed != nil {
		r.paragraph("Requests and system calls were not counted. That needs root, `perf` and Linux 6.13: %v", b.countingFailed)
	}
	var figures [][]string
	for _, f := range found.figures {
		figures = append(figures, []string{f.label, f.value})
	}
	r.table([]string{"Space", "Size"}, append(figures, []string{"agentfs's peak resident memory, over all its mounts", showSize(b.peak)}))
	for _, who := range columns {
		if hint := b.missing[who]; hint != "" {
			r.paragraph("%s is missing: `%s`.", who, hint)
		}
	}
}

func (r *row) ratios() string {
	var ratios []string
	for _, peer := range []contestant{disk, bindfs, ohMyPi} {
		if r.median(peer) > 0 {
			ratios = append(ratios, fmt.Sprintf("%s %.2f", peer, r.median(agentfs)/r.median(peer)))
		}
	}
	return strings.Join(ratios, ", ")
}

func (r *row) perFile(who contestant) []string {
	c, ok := r.counts[who]
	if !ok {
		return []string{"", ""}
	}
	return []string{fmt.Sprintf("%.1f", float64(c.requests)/float64(r.files)), fmt.Sprintf("%.1f", float64(c.calls)/float64(r.files))}
}
