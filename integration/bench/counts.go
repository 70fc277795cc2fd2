package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// counts is a daemon's work in one trial. Unlike times, it holds on any machine.
type counts struct{ requests, calls int }

const (
	requestEvent = "fuse:fuse_request_end"
	callEvent    = "raw_syscalls:sys_exit"
)

// waitingCalls are left out, since their number depends on how long the trial takes.
// So is any call that fails with EAGAIN.
var waitingCalls = []string{"futex", "nanosleep", "sched_yield", "epoll_pwait", "ppoll"}

// countRound runs a row once more, and counts what agentfs and bindfs do.
func (l *lab) countRound(r *row) error {
	l.counting = r
	defer func() { l.counting = nil }()
	for _, who := range []contestant{agentfs, bindfs} {
		if trial := r.trials[who]; trial != nil && r.files > 0 && l.countingFailed == nil {
			if _, err := trial(); err != nil {
				return err
			}
		}
	}
	return nil
}

// count runs do under perf, which uses the kernel's tracepoints and so barely slows the daemon.
func (v *volume) count(r *row, do func(*volume) (time.Duration, error)) error {
	args := []string{"stat", "-x,", "-p", strconv.Itoa(v.daemon.Process.Pid), "-e", requestEvent, "-e", callEvent, "--filter", "ret != -11"}
	for _, name := range waitingCalls {
		args = append(args, "-e", "syscalls:sys_exit_"+name, "--filter", "ret != -11")
	}
	// perf counts for as long as cat runs, which echoes a line once it has started.
	perf := v.lab.command("perf", append(args, "cat")...)
	var report bytes.Buffer
	perf.Stderr = &report
	stdin, inErr := perf.StdinPipe()
	stdout, outErr := perf.StdoutPipe()
	if v.lab.countingFailed = errors.Join(inErr, outErr, perf.Start()); v.lab.countingFailed != nil {
		return nil
	}
	_, _ = fmt.Fprintln(stdin) // a failure shows in Wait
	_, _ = bufio.NewReader(stdout).ReadString('\n')
	_, err := do(v)
	if failed := errors.Join(stdin.Close(), perf.Wait()); failed != nil {
		v.lab.countingFailed = fmt.Errorf("perf: %w", failed)
		return err
	}
	if r.counts == nil {
		r.counts = map[contestant]counts{}
	}
	r.counts[v.who] = parseCounts(report.String())
	return err
}

// parseCounts reads lines of the form count,unit,event,...
func parseCounts(report string) (c counts) {
	for line := range strings.Lines(report) {
		count, rest, _ := strings.Cut(line, ",,")
		n, _ := strconv.Atoi(count) // 0 for a line that is no count
		switch event, _, _ := strings.Cut(rest, ","); event {
		case requestEvent:
			c.requests = n
		case callEvent:
			c.calls += n
		default:
			c.calls -= n
		}
	}
	return c
}
