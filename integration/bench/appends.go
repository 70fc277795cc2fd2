package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"
)

func kibLines(n int) content {
	g := newGenerator()
	lines := make(content, n)
	for i := range lines {
		lines[i] = g.kibLine()
	}
	return lines
}

func openToAppend(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
}

var appendLines = experiment{[]string{"append"}, func(l *lab) error {
	lines := kibLines(l.scaled(10000))
	do := func(v *volume) (time.Duration, error) {
		f, err := openToAppend(v.path(sessionFile))
		if err != nil {
			return 0, err
		}
		start := time.Now()
		for i := 0; i < len(lines) && err == nil; i++ {
			_, err = f.Write(lines[i])
		}
		elapsed := time.Since(start)
		return elapsed, errors.Join(err, f.Close(), v.check(v.path(sessionFile), lines))
	}
	return l.measure(&row{
		name: "append", label: "Append a 1 KiB line to an open file", unit: latency, work: len(lines),
		trials: trials(l.volumes, func(v *volume) error { return v.reset(sessionDir) }, do),
	})
}}

// A cycle appends line to the file at path, and reads the file's last bytes
// into tail. held is that file, open since before the trial.
type cycle func(path string, held *os.File, line, tail []byte) error

// reopenCycle is what Claude Code does for each batch.
func reopenCycle(path string, _ *os.File, line, tail []byte) error {
	f, err := openToAppend(path)
	if err != nil {
		return err
	}
	if _, err = f.Write(line); err == nil {
		err = readTail(f, tail)
	}
	return errors.Join(err, f.Close())
}

// followCycle is what Codex does after nearly every write.
func followCycle(path string, held *os.File, line, tail []byte) error {
	if _, err := held.Write(line); err != nil {
		return err
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(readTail(f, tail), f.Close())
}

func readTail(f *os.File, tail []byte) error {
	info, err := f.Stat()
	if err == nil {
		_, err = f.ReadAt(tail, info.Size()-int64(len(tail)))
	}
	return err
}

// A tailing is a cycle, compared on a transcript of 1 MB and one of 1 GB.
type tailing struct {
	name, label  string
	small, large string // the transcripts' paths
	shape        imageShape
	hold         bool // whether the cycle needs the file held open
	cycle        cycle
}

var (
	reopening = tailing{
		name: "reopen", label: "Open, append, stat, read the tail, close: %s session",
		small: "sessions/small/session.jsonl", large: "sessions/large/session.jsonl",
		shape: piImage, cycle: reopenCycle,
	}
	following = tailing{
		name: "files-append", label: "files/: append, stat, read the new bytes: %s transcript",
		small: "files/small.jsonl", large: "files/large.jsonl",
		shape: codexImage, hold: true, cycle: followCycle,
	}
)

func (t tailing) experiment() experiment {
	return experiment{[]string{t.name + "-small", t.name + "-large"}, func(l *lab) error {
		small, smallErr := l.generate((&screenshots{size: mb, shape: t.shape}).fill)
		large, largeErr := l.generate((&screenshots{size: l.scaled(transcriptSize), shape: t.shape}).fill)
		if err := errors.Join(smallErr, largeErr); err != nil {
			return err
		}
		for _, v := range l.volumes {
			if err := errors.Join(v.reset(), v.seed(t.large, large.kept())); err != nil {
				return err
			}
		}
		lines := kibLines(1000)
		newRow := func(suffix, file string, size int, prepare func(*volume) error) *row {
			return &row{
				name: t.name + suffix, label: fmt.Sprintf(t.label, showSize(size)), unit: latency, work: len(lines),
				trials: trials(l.volumes, prepare, func(v *volume) (time.Duration, error) { return t.run(v, file, lines) }),
			}
		}
		// The small one is written afresh each time, to stay small.
		first := newRow("-small", t.small, mb, func(v *volume) error { return v.seed(t.small, small.kept()) })
		second := newRow("-large", t.large, l.scaled(transcriptSize), nil)
		return l.measure(first, second)
	}}
}

func (t tailing) run(v *volume, file string, lines content) (_ time.Duration, err error) {
	path := v.path(file)
	var held *os.File
	if t.hold {
		if held, err = openToAppend(path); err != nil {
			return 0, err
		}
		defer func() { err = errors.Join(err, held.Close()) }()
	}
	want := slices.Concat(lines...)
	got := make([]byte, len(want))
	start, at := time.Now(), 0
	for _, line := range lines {
		if err := t.cycle(path, held, line, got[at:at+len(line)]); err != nil {
			return 0, err
		}
		at += len(line)
	}
	elapsed := time.Since(start)
	if !v.sizeOnly && !bytes.Equal(got, want) {
		return 0, fmt.Errorf("%s: a tail was not the line just appended", path)
	}
	return elapsed, nil
}
