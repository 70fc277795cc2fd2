package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"
)

// An experiment prepares what its rows share, and measures them.
type experiment struct {
	rows []string
	run  func(*lab) error
}

// A lab is the scratch directory, mounts and processes of one experiment.
type lab struct {
	*bench
	ctx      context.Context
	dir      string
	volumes  []*volume // agentfs comes first
	cleanups []func() error
	peak     int  // agentfs's, in bytes
	ownLimit bool // the peak is of a special load, and is not part of the run's
	// counting is set during the round in which the daemons' work is counted.
	counting *row
	results
}

// results are what experiments found.
type results struct {
	rows    []*row
	figures []figure
}

// conduct runs e and removes all that it made.
func (b *bench) conduct(ctx context.Context, e experiment) (_ results, err error) {
	// A mount that hangs is killed, which frees whoever waits for it.
	ctx, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	l := &lab{bench: b, ctx: ctx}
	if l.dir, err = os.MkdirTemp(b.dir, "lab"); err != nil {
		return results{}, err
	}
	for _, who := range b.contestants {
		if who != ohMyPi {
			l.volumes = append(l.volumes, l.newVolume(who))
		}
	}
	err = e.run(l)
	for _, cleanup := range slices.Backward(l.cleanups) {
		err = errors.Join(err, cleanup())
	}
	for _, r := range l.rows {
		r.peak = l.peak
	}
	if !l.ownLimit {
		b.peak = max(b.peak, l.peak)
	}
	return l.results, errors.Join(err, os.RemoveAll(l.dir))
}

func (l *lab) scaled(n float64) int { return max(1, int(n*l.scale)) }

// command is in a process group of its own, so that Ctrl-C reaches it only
// through the lab.
func (l *lab) command(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(l.ctx, name, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Env = append(os.Environ(), "LC_ALL=C", "XDG_CACHE_HOME="+l.cacheDir(), "XDG_STATE_HOME="+filepath.Join(l.dir, "state"))
	return cmd
}

func (l *lab) cacheDir() string { return filepath.Join(l.dir, "cache") }

// keepers are the volumes that keep what is written to them.
func (l *lab) keepers() []*volume {
	return slices.DeleteFunc(slices.Clone(l.volumes), func(v *volume) bool { return v.who == idle })
}

// browsable are the keepers for rows of many files. gocryptfs would add minutes.
func (l *lab) browsable() []*volume {
	return slices.DeleteFunc(l.keepers(), func(v *volume) bool { return v.who == gocryptfs })
}

// A trial does a row's work once, checks the result, and returns the time of
// the work alone.
type trial func() (time.Duration, error)

// settle keeps what came before out of the time of what comes next: dirty
// pages, the journal and our own garbage.
func settle() {
	runtime.GC()
	syscall.Sync()
}

// letIdle waits until agentfs takes the files just written for idle, as nearly all
// that people read are. Only those go through the kernel's caches.
func letIdle() { time.Sleep(1100 * time.Millisecond) }

// trials makes a trial of do for each volume. Before each, prepare runs if it
// is not nil, and the machine settles.
func trials(volumes []*volume, prepare func(*volume) error, do func(*volume) (time.Duration, error)) map[contestant]trial {
	all := map[contestant]trial{}
	for _, v := range volumes {
		all[v.who] = func() (time.Duration, error) {
			if prepare != nil {
				if err := prepare(v); err != nil {
					return 0, err
				}
			}
			settle()
			if r := v.lab.counting; r != nil {
				return 0, v.count(r, do)
			}
			return do(v)
		}
	}
	return all
}

// enterOmp adds oh-my-pi to r, if it takes part.
func (l *lab) enterOmp(r *row, do func(*ompProcess) (time.Duration, error)) (*ompProcess, error) {
	if !slices.Contains(l.contestants, ohMyPi) {
		return nil, nil
	}
	o, err := l.startOmp()
	r.trials[ohMyPi] = func() (time.Duration, error) {
		settle()
		return do(o)
	}
	return o, err
}

// enough is the time after which a peer sits out a row's
// remaining rounds, which keeps a run short.
const enough = 2 * time.Second

// measure runs the wanted rows side by side. After a round that only warms up,
// each round has every trial once, and starts with another contestant.
func (l *lab) measure(rows ...*row) error {
	rows = slices.DeleteFunc(rows, func(r *row) bool { return !l.only.MatchString(r.name) })
	for _, r := range rows {
		log.Printf("%s: %s", r.name, r.label)
		r.times = map[contestant][]time.Duration{}
	}
	for round := range 1 + l.rounds {
		for _, r := range rows {
			order := slices.Sorted(maps.Keys(r.trials))
			for i := range order {
				who := order[(i+round)%len(order)]
				// One trial says little, since it may have met cold memory.
				if r.spent(who) > enough && who != disk && who != agentfs {
					continue
				}
				elapsed, err := r.trials[who]()
				if err = errors.Join(l.ctx.Err(), err); err != nil {
					return fmt.Errorf("%s, %s: %w", r.name, who, err)
				}
				if round > 0 {
					r.times[who] = append(r.times[who], elapsed)
				}
			}
		}
	}
	for _, r := range rows {
		if err := l.countRound(r); err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
		r.trials = nil // they hold the inputs
	}
	l.rows = append(l.rows, rows...)
	return nil
}
