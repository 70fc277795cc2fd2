package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
)

// A row is one piece of work, timed for each contestant that can do it.
type row struct {
	name, label string
	unit        unit
	work        int // in a trial, counted as unit says
	trials      map[contestant]trial
	goals       []goal

	times map[contestant][]time.Duration
	peak  int // agentfs's memory over the row's experiment
}

// A unit says what a row's work counts, and so how its times are shown.
type unit int

const (
	throughput unit = iota // bytes; shown in MB/s
	latency                // operations; shown as the time of one
	total                  // items; shown as the time of all
)

// median is in seconds, and 0 for a contestant that did not run.
func (r *row) median(who contestant) float64 {
	times := slices.Sorted(slices.Values(r.times[who]))
	if len(times) == 0 {
		return 0
	}
	return (times[(len(times)-1)/2] + times[len(times)/2]).Seconds() / 2
}

func (r *row) spent(who contestant) (sum time.Duration) {
	for _, elapsed := range r.times[who] {
		sum += elapsed
	}
	return sum
}

// cost is agentfs's time for one unit of work.
func (r *row) cost() float64 { return r.median(agentfs) / float64(r.work) }

func (r *row) show(who contestant) string {
	seconds := r.median(who)
	switch r.unit {
	case throughput:
		return humanize.Comma(int64(float64(r.work)/mb/seconds)) + " MB/s"
	case latency:
		seconds /= float64(r.work)
	case total:
	}
	return showTime(seconds)
}

func showTime(seconds float64) string {
	if seconds < 1e-3 {
		return fmt.Sprintf("%.1f µs", seconds*1e6)
	}
	return fmt.Sprintf("%.1f ms", seconds*1e3)
}

func showSize(bytes int) string { return humanize.SIWithDigits(float64(bytes), 1, "B") }

// A verdict sets a measurement beside its target. measured is empty if what
// agentfs is compared with did not run.
type verdict struct {
	target, measured string
	met              bool
}

func (v verdict) String() string {
	switch {
	case v.measured == "":
		return "not measured"
	case v.met:
		return v.measured + ", met"
	}
	return v.measured + ", **missed**"
}

func ratio(target string, a, b float64, met bool) verdict {
	if a == 0 || b == 0 {
		return verdict{target: target}
	}
	return verdict{target, fmt.Sprintf("%.2f×", a/b), met}
}

type goal struct {
	rival contestant // agentfs, if no peer sets the target
	judge func(*row) verdict
}

// judges reports whether who's time decides one of the row's goals.
func (r *row) judges(who contestant) bool {
	return who == agentfs || slices.ContainsFunc(r.goals, func(g goal) bool { return g.rival == who })
}

func speedOf(peer contestant, factor float64) goal {
	return goal{peer, func(r *row) verdict {
		theirs, ours := r.median(peer), r.median(agentfs)
		return ratio(fmt.Sprintf("≥ %g× %s's speed", factor, peer), theirs, ours, theirs >= factor*ours)
	}}
}

func timeOf(peer contestant, factor float64) goal {
	return goal{peer, func(r *row) verdict {
		theirs, ours := r.median(peer), r.median(agentfs)
		return ratio(fmt.Sprintf("≤ %g× %s's time", factor, peer), ours, theirs, ours <= factor*theirs)
	}}
}

// noise is how much more a cost may be and still count as the same.
const noise = 1.25

func sameCostAs(other *row) goal {
	return goal{agentfs, func(r *row) verdict {
		return ratio(fmt.Sprintf("≤ %g× the row above", noise), r.cost(), other.cost(), r.cost() <= noise*other.cost())
	}}
}

func within(limit time.Duration) goal {
	return goal{agentfs, func(r *row) verdict {
		return verdict{fmt.Sprintf("≤ %d ms", limit.Milliseconds()), r.show(agentfs), r.median(agentfs) <= limit.Seconds()}
	}}
}

// A figure is a result that is a size. Most have no target.
type figure struct {
	label, value string
	verdict      verdict
}
