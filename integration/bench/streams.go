package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"
)

const (
	streamSize  = 256 * mb
	sessionDir  = "sessions/s"
	sessionFile = sessionDir + "/session.jsonl"
)

// writing times a copy of in to name on each volume, which is empty each time
// so that no image is there already. agentfs should then show kept at keptAs.
func (l *lab) writing(name string, in *input, keptAs string, kept content) map[contestant]trial {
	return trials(l.volumes,
		func(v *volume) error { return v.reset(path.Dir(name)) },
		func(v *volume) (time.Duration, error) {
			result, want := name, content{in.bytes}
			elapsed, err := writeFile(v.path(name), want)
			if err != nil {
				return 0, err
			}
			if v.who == agentfs {
				result, want = keptAs, kept
			}
			return elapsed, errors.Join(v.check(v.path(result), want), v.wipe())
		})
}

// reading gives each volume c at name, and times the first read after mounting.
func (l *lab) reading(name string, c content) (map[contestant]trial, error) {
	for _, v := range l.volumes {
		if err := v.reset(); err != nil {
			return nil, err
		}
		if err := v.seed(name, c); err != nil {
			return nil, err
		}
	}
	letIdle()
	return trials(l.volumes, (*volume).remount, func(v *volume) (time.Duration, error) { return v.read(v.path(name), c) }), nil
}

// A sessionKind describes a session, with a %s for its size, and generates it.
type sessionKind struct {
	label string
	fill  func(size int) func(*recorder)
}

var (
	textKind    = sessionKind{"a %s text session", textSession}
	imageKind   = sessionKind{"%s of distinct 768 KiB images", func(size int) func(*recorder) { return imageSession(size, 1) }}
	repeatsKind = sessionKind{"%s of images, 20 copies of each", func(size int) func(*recorder) { return imageSession(size, 20) }}
)

func writeSession(name string, kind sessionKind) experiment {
	return experiment{[]string{name}, func(l *lab) error {
		size := l.scaled(streamSize)
		in, err := l.generate(kind.fill(size))
		if err != nil {
			return err
		}
		r := &row{
			name: name, label: "Write " + fmt.Sprintf(kind.label, showSize(size)), work: len(in.bytes),
			trials: l.writing(sessionFile, in, sessionFile, in.kept()),
		}
		if _, err := l.enterOmp(r, func(o *ompProcess) (time.Duration, error) { return o.persist(in) }); err != nil {
			return err
		}
		return l.measure(r)
	}}
}

func readSession(name string, kind sessionKind) experiment {
	return experiment{[]string{name}, func(l *lab) error {
		size := l.scaled(streamSize)
		in, err := l.generate(kind.fill(size))
		if err != nil {
			return err
		}
		r := &row{
			name: name, label: "Read " + fmt.Sprintf(kind.label, showSize(size)) + ", first after mounting",
			work: in.kept().size(),
		}
		if r.trials, err = l.reading(sessionFile, in.kept()); err != nil {
			return err
		}
		o, err := l.enterOmp(r, func(o *ompProcess) (time.Duration, error) { return o.load(in) })
		if err == nil && o != nil {
			_, err = o.run("persist", in)
		}
		if err != nil {
			return err
		}
		return l.measure(r)
	}}
}

// rereadBlobs reads the same bytes as one blob, or as blobs of an image's size,
// where opening and closing count too.
func rereadBlobs(name string, asImages bool) experiment {
	return experiment{[]string{name}, func(l *lab) error {
		count := l.scaled(160)
		in, err := l.generate(func(r *recorder) {
			g := newGenerator()
			for range count {
				r.add(g.bytes(imageSize))
			}
		})
		if err != nil {
			return err
		}
		blobs, label := content{in.bytes}, fmt.Sprintf("Read a %s blob again", showSize(len(in.bytes)))
		if asImages {
			blobs, label = slices.Collect(slices.Chunk(in.bytes, imageSize)), fmt.Sprintf("Read %d blobs of 768 KiB again", count)
		}
		names := make([]string, len(blobs))
		for i, blob := range blobs {
			names[i] = fmt.Sprintf("blobs/%x", sha256.Sum256(blob))
		}
		for _, v := range l.keepers() {
			err := v.reset()
			for i := 0; i < len(blobs) && err == nil; i++ {
				err = v.seed(names[i], blobs[i:i+1])
			}
			if err != nil {
				return err
			}
		}
		readAll := func(v *volume) (sum time.Duration, _ error) {
			for i, name := range names {
				elapsed, err := v.read(v.path(name), blobs[i:i+1])
				if err != nil {
					return 0, err
				}
				sum += elapsed
			}
			return sum, nil
		}
		return l.measure(&row{
			name: name, label: label, work: len(in.bytes),
			trials: trials(l.keepers(), nil, readAll),
		})
	}}
}

// spill has agentfs and oh-my-pi clean the text. The others store it as it is.
func spill(name string, colour bool) experiment {
	return experiment{[]string{name}, func(l *lab) error {
		size := l.scaled(streamSize)
		lines := toolLines(size, colour)
		clean, err := l.generate(toolOutput(lines, false))
		in, kind := clean, "plain"
		if err == nil && colour {
			in, err = l.generate(toolOutput(lines, true))
			kind = "coloured"
		}
		if err != nil {
			return err
		}
		r := &row{
			name: name, label: fmt.Sprintf("Spill %s of %s text", showSize(size), kind), work: len(in.bytes),
			trials: l.writing(sessionDir+"/spill/bash", in, sessionDir+"/artifacts/0.bash.log", content{clean.bytes}),
		}
		if _, err := l.enterOmp(r, func(o *ompProcess) (time.Duration, error) { return o.sink(in, clean) }); err != nil {
			return err
		}
		return l.measure(r)
	}}
}
