package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"
)

// chunk is the size of every read and write of a long file, as in cat.
const chunk = 128 << 10

// content is a file's bytes, in parts.
type content [][]byte

func (c content) size() int {
	n := 0
	for _, part := range c {
		n += len(part)
	}
	return n
}

// writeFile times from open to close. Nobody is asked to sync.
func writeFile(path string, c content) (time.Duration, error) {
	start := time.Now()
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return 0, err
	}
	for _, part := range c {
		for piece := range slices.Chunk(part, chunk) {
			if _, err := f.Write(piece); err != nil {
				return 0, errors.Join(err, f.Close())
			}
		}
	}
	err = f.Close()
	return time.Since(start), err
}

// A reader times reads, and checks the very bytes that they returned: it reads
// into a window, and stops the clock to compare whenever that is full.
type reader struct {
	window []byte
	// sizeOnly is for the mount that keeps no bytes.
	sizeOnly bool
}

// newWindow has its pages in place, so that no contestant pays for them.
func newWindow() []byte { return bytes.Repeat([]byte{1}, 64<<20) }

// read times from open to close, and fails unless the file holds want.
func (r reader) read(path string, want content) (time.Duration, error) {
	c := checker{want: slices.Clone(want), sizeOnly: r.sizeOnly}
	var elapsed time.Duration
	start := time.Now()
	f, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	filled := 0
	for err == nil {
		var n int
		n, err = f.Read(r.window[filled : filled+chunk])
		if filled += n; err == nil && filled+chunk > len(r.window) {
			elapsed += time.Since(start)
			err = c.next(r.window[:filled])
			filled, start = 0, time.Now()
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	err = errors.Join(err, f.Close())
	elapsed += time.Since(start)
	if err == nil {
		err = c.next(r.window[:filled])
	}
	if err == nil && c.want.size() > 0 {
		err = fmt.Errorf("ends after %d of %d bytes", c.offset, want.size())
	}
	if err != nil {
		return 0, fmt.Errorf("%s: %w", path, err)
	}
	return elapsed, nil
}

func (r reader) check(path string, want content) error {
	_, err := r.read(path, want)
	return err
}

// A checker consumes want as the bytes arrive.
type checker struct {
	want     content
	offset   int
	sizeOnly bool
}

func (c *checker) next(got []byte) error {
	for len(got) > 0 {
		if len(c.want) == 0 {
			return fmt.Errorf("goes on past its %d bytes", c.offset)
		}
		n := min(len(got), len(c.want[0]))
		if !c.sizeOnly && !bytes.Equal(got[:n], c.want[0][:n]) {
			i := 0
			for got[i] == c.want[0][i] {
				i++
			}
			return fmt.Errorf("byte %d: got %.40q, want %.40q", c.offset+i, got[i:n], c.want[0][i:n])
		}
		got, c.offset = got[n:], c.offset+n
		if c.want[0] = c.want[0][n:]; len(c.want[0]) == 0 {
			c.want = c.want[1:]
		}
	}
	return nil
}
