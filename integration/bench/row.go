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
	// files, if set, is how many files a trial handles. The daemons' work is then counted too.
	files int

	times  map[contestant][]time.Duration
	counts map[contestant]counts
	peak   int // agentfs's memory over the row's experiment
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

// A figure is a result that is not a time.
type figure struct{ label, value string }
