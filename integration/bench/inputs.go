package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	mb        = 1e6
	imageSize = 768 << 10
)

type span struct{ from, to int }

// An input is generated content, in a file that is mapped so that the largest
// need not fit in memory.
type input struct {
	path  string
	bytes []byte
	// drops are the parts that agentfs is meant to leave out, in order.
	drops []span
}

// kept is what agentfs should give back.
func (in *input) kept() content {
	var parts content
	from := 0
	for _, drop := range in.drops {
		parts, from = append(parts, in.bytes[from:drop.from]), drop.to
	}
	return append(parts, in.bytes[from:])
}

// A recorder is an input being written. Errors surface when it is flushed.
type recorder struct {
	w     *bufio.Writer
	size  int
	drops []span
	line  []byte
}

func (r *recorder) add(b []byte) {
	_, _ = r.w.Write(b)
	r.size += len(b)
}

// addText adds entries until the input has end bytes.
func (r *recorder) addText(g *generator, end int) {
	for r.size < end {
		var drop span
		if r.line, drop = g.entry(r.line[:0]); drop != (span{}) {
			r.drops = append(r.drops, span{r.size + drop.from, r.size + drop.to})
		}
		r.add(r.line)
	}
}

// generate makes an input that lasts as long as the lab.
func (l *lab) generate(fill func(*recorder)) (*input, error) {
	f, err := os.CreateTemp(l.dir, "input")
	if err != nil {
		return nil, err
	}
	r := &recorder{w: bufio.NewWriterSize(f, 1<<20)}
	fill(r)
	err = r.w.Flush()
	var mapped []byte
	if err == nil {
		mapped, err = unix.Mmap(int(f.Fd()), 0, r.size, unix.PROT_READ, unix.MAP_SHARED)
	}
	if err = errors.Join(err, f.Close()); err != nil {
		return nil, fmt.Errorf("generating %s: %w", filepath.Base(f.Name()), err)
	}
	l.cleanups = append(l.cleanups, func() error { return unix.Munmap(mapped) })
	return &input{path: f.Name(), bytes: mapped, drops: r.drops}, nil
}

func textSession(size int) func(*recorder) {
	return func(r *recorder) {
		r.add(header("s"))
		r.addText(newGenerator(), size)
	}
}

// An imageShape is the rest of an entry, with a %s for the base64.
type imageShape string

const (
	piImage    imageShape = `"message":{"role":"user","content":[{"type":"image","data":"%s","mimeType":"image/png"}]}}` + "\n"
	codexImage imageShape = `"payload":{"role":"user","content":[{"type":"input_image","image_url":"data:image/png;base64,%s"}]}}` + "\n"
)

func (r *recorder) addImage(g *generator, shape imageShape, encoded string) {
	r.line = fmt.Appendf(g.begin(r.line[:0], "message"), string(shape), encoded)
	r.add(r.line)
}

// imageSession goes through its distinct images as many times as there are
// copies, as a session does that is compacted again and again.
func imageSession(size, copies int) func(*recorder) {
	return func(r *recorder) {
		r.add(header("s"))
		count := max(1, size/(imageSize/3*4))
		distinct := (count + copies - 1) / copies
		var g *generator
		for i := range count {
			if i%distinct == 0 {
				g = newGenerator()
				g.ids = i
			}
			r.addImage(g, piImage, g.base64(imageSize))
		}
	}
}

// The proportions of a transcript that a Codex user reported.
const (
	screenshotsPerGB    = 2331
	distinctScreenshots = 22
	screenshotShare     = 0.91
)

// screenshots is a transcript in those proportions.
type screenshots struct {
	size  int
	shape imageShape
	// essential is the size of its text plus its distinct images, decoded.
	// It and count are known once fill has run.
	essential, count int
}

func (s *screenshots) fill(r *recorder) {
	g := newGenerator()
	s.count = max(1, s.size*screenshotsPerGB/1e9)
	decoded := int(float64(s.size)*screenshotShare) / s.count / 4 * 3
	images := make([]string, min(distinctScreenshots, s.count))
	for i := range images {
		images[i] = g.base64(decoded)
	}
	r.add(header("s"))
	for i := range s.count {
		pick := i
		if i >= len(images) {
			pick = g.IntN(len(images))
		}
		r.addImage(g, s.shape, images[pick])
		r.addText(g, s.size/s.count*(i+1))
	}
	s.essential = r.size - s.count*len(images[0]) + len(images)*decoded
}

// toolOutput is a test runner's log. In colour it has the same text, and four
// escape sequences on each line.
func toolOutput(lines int, colour bool) func(*recorder) {
	start, end := "PASS src/%s.test.ts >", " (%d ms)\n"
	if colour {
		start, end = "\x1b[32mPASS\x1b[0m src/%s.test.ts >", " \x1b[2m(%d ms)\x1b[22m\n"
	}
	return func(r *recorder) {
		g := newGenerator()
		for range lines {
			r.line = fmt.Appendf(r.line[:0], start, g.word())
			for range 4 + g.IntN(12) {
				r.line = append(append(r.line, ' '), g.word()...)
			}
			r.line = fmt.Appendf(r.line, end, g.IntN(500))
			r.add(r.line)
		}
	}
}

// toolLines is about how many of toolOutput's lines make size bytes.
func toolLines(size int, colour bool) int {
	const sample = 10000
	r := &recorder{w: bufio.NewWriter(io.Discard)}
	toolOutput(sample, colour)(r)
	return size * sample / r.size
}
