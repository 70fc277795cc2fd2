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

func judged(verdicts ...verdict) []string {
	var targets, outcomes []string
	for _, v := range verdicts {
		if v.target != "" {
			targets, outcomes = append(targets, v.target), append(outcomes, v.String())
		}
	}
	return []string{strings.Join(targets, "; "), strings.Join(outcomes, "; ")}
}

func (r *report) figures(figures []figure) {
	var rows [][]string
	for _, f := range figures {
		rows = append(rows, append([]string{f.label, f.value}, judged(f.verdict)...))
	}
	r.table([]string{"Space", "Size", "Target", "Result"}, rows)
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
	var rows [][]string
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
		var verdicts []verdict
		for _, goal := range row.goals {
			verdicts = append(verdicts, goal.judge(row))
		}
		rows = append(rows, slices.Concat(cells, judged(verdicts...), []string{showSize(row.peak)}))
	}
	r.table(append(head, "Target", "Result", "agentfs's memory"), rows)

	const limit = 100 * mb
	r.figures(append(found.figures, figure{
		"agentfs's peak resident memory, over all its mounts", showSize(b.peak),
		verdict{"≤ " + showSize(limit), showSize(b.peak), b.peak <= limit},
	}))
	for _, who := range columns {
		if hint := b.missing[who]; hint != "" {
			r.paragraph("%s is missing: `%s`.", who, hint)
		}
	}
}

// growth sets each row beside itself at ten times the size. Where the work
// stays the same and only the file grows, the time should stay too.
func growth(r *report, small, large results) {
	var rows [][]string
	for _, after := range large.rows {
		i := slices.IndexFunc(small.rows, func(r *row) bool { return r.name == after.name })
		if i < 0 {
			continue
		}
		before := small.rows[i]
		work := float64(after.work) / float64(before.work)
		was, is := before.median(agentfs), after.median(agentfs)
		rows = append(rows, slices.Concat(
			[]string{after.name, after.label, before.show(agentfs), after.show(agentfs), fmt.Sprintf("%.1f×", work)},
			judged(ratio(fmt.Sprintf("≤ %.3g× the time", noise*work), is, was, is <= noise*work*was)),
			[]string{ratio("", after.median(disk), before.median(disk), true).measured, showSize(before.peak), showSize(after.peak)},
		))
	}
	r.table([]string{"Row", "Work at 10×", "At 1×", "At 10×", "Work done", "Target", "Result", "The disk's time", "Memory at 1×", "Memory at 10×"}, rows)
	r.figures(slices.Concat(small.figures, large.figures))
}
