package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

const needle = "checkout button"

// A population is many short sessions, one in a hundred with the needle in it.
type population struct {
	ids, hits []string
}

// populate writes agentfs's store directly, in 50 projects, and gives the
// others the tree that agentfs presents for it.
func (l *lab) populate(volumes []*volume, count int) (population, error) {
	for _, v := range volumes {
		if err := v.reset(); err != nil {
			return population{}, err
		}
	}
	var p population
	g := newGenerator()
	for i := range count {
		id := fmt.Sprintf("%08x-0000-7000-8000-%012x", i, g.Uint64()>>16)
		p.ids = append(p.ids, id)
		text := header(id)
		for range 4 {
			text = append(text, g.kibLine()...)
		}
		if i%100 == 0 {
			line := fmt.Sprintf(`{"type":"label","label":"%s %d"}`, needle, i)
			text = append(text, line+"\n"...)
			p.hits = append(p.hits, "sessions/"+id+"/session.jsonl:"+line)
		}
		for _, v := range volumes {
			dir := v.seedPath("sessions/" + id)
			file, dirs := dir+"/session.jsonl", []string{dir + "/artifacts", dir + "/agent", dir + "/spill"}
			if v.who == agentfs {
				file = fmt.Sprintf("%s/sessions/--srv-%d--/2026-03-02T09-30-00-000Z_%s.jsonl", v.backing, i%50, id)
				dirs = []string{filepath.Dir(file)}
			}
			for _, dir := range dirs {
				if err := os.MkdirAll(dir, 0o700); err != nil {
					return population{}, err
				}
			}
			if err := os.WriteFile(file, text, 0o600); err != nil {
				return population{}, err
			}
		}
	}
	return p, nil
}

// tool times a command in the volume's root, which should print the sorted
// lines want in any order.
func (v *volume) tool(want []string, name string, args ...string) (time.Duration, error) {
	cmd := v.lab.command(name, args...)
	cmd.Dir = v.root
	start := time.Now()
	out, err := output(cmd)
	elapsed := time.Since(start)
	got := slices.Sorted(strings.SplitSeq(string(bytes.TrimSpace(out)), "\n"))
	if err == nil && !slices.Equal(got, want) {
		err = fmt.Errorf("%s printed %d lines that are not the %d expected", name, len(got), len(want))
	}
	return elapsed, err
}

var manySessions = experiment{[]string{"ls", "grep"}, func(l *lab) error {
	volumes := l.browsable()
	p, err := l.populate(volumes, l.scaled(10000))
	if err != nil {
		return err
	}
	count := humanize.Comma(int64(len(p.ids)))
	err = l.measure(&row{
		name: "ls", label: "`ls sessions/` with " + count + " sessions, first after mounting", unit: total, work: len(p.ids),
		trials: trials(volumes, (*volume).remount, func(v *volume) (time.Duration, error) { return v.tool(p.ids, "ls", "sessions/") }),
	})
	for _, v := range volumes {
		err = errors.Join(err, v.remount())
	}
	if err != nil {
		return err
	}
	letIdle()
	// The round that warms up is the first time.
	return l.measure(&row{
		name: "grep", label: "`grep -r` over " + count + " sessions, again", unit: total, work: len(p.ids), files: len(p.ids),
		trials: trials(volumes, nil, func(v *volume) (time.Duration, error) { return v.tool(p.hits, "grep", "-r", needle, "sessions") }),
	})
}}

var mounting = experiment{[]string{"mount-empty", "mount-full"}, func(l *lab) error {
	full, empty := l.volumes[0], l.newVolume(agentfs)
	empty.backing, empty.root = full.backing+"-empty", full.root+"-empty"
	p, err := l.populate([]*volume{full}, l.scaled(10000))
	if err = errors.Join(err, empty.reset()); err != nil {
		return err
	}
	const mounts = 10
	newRow := func(name, label string, v *volume) *row {
		do := func(v *volume) (sum time.Duration, _ error) {
			for range mounts {
				if err := v.unmount(); err != nil {
					return 0, err
				}
				elapsed, err := v.mount()
				if err != nil {
					return 0, err
				}
				sum += elapsed
			}
			return sum, nil
		}
		return &row{name: name, label: label, unit: latency, work: mounts, trials: trials([]*volume{v}, nil, do)}
	}
	first := newRow("mount-empty", "Mount an empty store", empty)
	second := newRow("mount-full", "Mount a store of "+humanize.Comma(int64(len(p.ids)))+" sessions", full)
	return l.measure(first, second)
}}
