package main

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"agentfs/integration/internal/agents"
)

//go:embed omp.mjs
var ompScript []byte

// An ompProcess is oh-my-pi's storage code under bun, working on the plain
// disk. omp.mjs says what is timed.
type ompProcess struct {
	reader
	dir    string
	script *agents.Script[ompJob, float64]
}

type ompJob struct{ Job, Input, File, Output, Blobs string }

func (l *lab) startOmp() (*ompProcess, error) {
	home := filepath.Join(l.dir, string(ohMyPi))
	script, err := agents.StartScript[ompJob, float64](l.ctx, l.omp, home, ompScript)
	if err != nil {
		return nil, err
	}
	l.cleanups = append(l.cleanups, script.Close)
	return &ompProcess{reader{window: l.window}, filepath.Join(home, "store"), script}, nil
}

func (o *ompProcess) file() string   { return filepath.Join(o.dir, "file") }
func (o *ompProcess) output() string { return filepath.Join(o.dir, "output") }

func (o *ompProcess) run(job string, in *input) (time.Duration, error) {
	if err := os.MkdirAll(o.dir, 0o700); err != nil {
		return 0, err
	}
	ms, err := o.script.Do(ompJob{job, in.path, o.file(), o.output(), filepath.Join(o.dir, "blobs")})
	if err != nil {
		return 0, fmt.Errorf("%s: %w", job, err)
	}
	return time.Duration(ms * float64(time.Millisecond)), nil
}

// persist stores in, checks that it loads again, and deletes it.
func (o *ompProcess) persist(in *input) (time.Duration, error) {
	elapsed, err := o.run("persist", in)
	if err == nil {
		_, err = o.load(in)
	}
	return elapsed, errors.Join(err, os.RemoveAll(o.dir))
}

// load expects the whole input, since this version keeps partialJson.
func (o *ompProcess) load(in *input) (time.Duration, error) {
	elapsed, err := o.run("load", in)
	if err != nil {
		return 0, err
	}
	return elapsed, errors.Join(o.check(o.output(), content{in.bytes}), os.Remove(o.output()))
}

func (o *ompProcess) sink(in, clean *input) (time.Duration, error) {
	elapsed, err := o.run("sink", in)
	if err != nil {
		return 0, err
	}
	return elapsed, errors.Join(o.check(o.file(), content{clean.bytes}), os.RemoveAll(o.dir))
}
