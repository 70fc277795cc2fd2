// Package sink takes a tool's output, cleans it of terminal control, keeps its
// tail in memory and, once it outgrows the tail, streams it to an artifact. It
// imports nothing of agentfs.
package sink

import (
	"bytes"
	"io"
	"slices"
	"sync"
)

// tailSize is how much of the end of a run is kept in memory.
const tailSize = 51200

// Artifact is a file, opened for appending, that receives a run's whole output.
type Artifact interface {
	io.WriteCloser
	Truncate(size int64) error
	Sync() error
}

// Opener allocates a new artifact when id is empty, and otherwise reopens that
// one. It runs under the Sink's lock, so it must not call the Sink.
type Opener func(id string) (newID string, a Artifact, err error)

// Sink is one run of a tool. It is safe for concurrent use.
type Sink struct {
	open Opener

	mu       sync.Mutex // guards the rest
	cleaner  cleaner
	tail     []byte
	total    int64 // cleaned bytes, less an unfinished character
	newlines int64
	id       string
	artifact Artifact // nil until the run spills, after Close and after a failure
	padded   bool     // Close put a U+FFFD after the artifact's first total bytes
	failure  error
}

// New starts a run, which calls open only if it outgrows its tail.
func New(open Opener) *Sink {
	return &Sink{open: open}
}

// Write cleans p and, if the run has spilled, appends it to the artifact. It
// never fails: the Summary tells of an artifact that could not be written.
func (s *Sink) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.padded && len(p) > 0 && s.attach() {
		s.padded = false
		s.check(s.artifact.Truncate(s.total))
	}
	s.cleaner.clean(p, s.keep)
	return len(p), nil
}

// Close ends the run for now and releases the artifact. A later Write goes on
// as if the run had not been closed.
func (s *Sink) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if end := s.cleaner.ending(); end != "" && !s.padded && s.spills(len(end)) {
		s.padded = s.store([]byte(end))
	}
	s.tail = bytes.Clone(s.tail) // frees its spare capacity, since many finished runs are kept
	s.detach()
}

// Sync flushes the artifact to disk, if there is one.
func (s *Sink) Sync() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.artifact == nil {
		if s.id == "" || !s.attach() {
			return nil
		}
		defer s.detach()
	}
	return s.artifact.Sync()
}

// retained returns the bytes of output that the Sink holds, at most 51,200.
func (s *Sink) retained() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.tail)
}

func (s *Sink) keep(text []byte) {
	if s.spills(len(text)) {
		s.store(text)
	}
	end := text[max(0, len(text)-tailSize):]
	s.tail = append(slices.Delete(s.tail, 0, max(0, len(s.tail)+len(end)-tailSize)), end...)
	s.total += int64(len(text))
	s.newlines += int64(bytes.Count(text, []byte{'\n'}))
}

// spills reports whether n more bytes belong in an artifact. A run can have one
// while still within the tail, if a U+FFFD that was taken back carried it over.
func (s *Sink) spills(n int) bool {
	return s.id != "" || s.total+int64(n) > tailSize
}

// attach reports whether the artifact is open, opening it if need be. A new
// one starts with the tail, which until then is the whole output.
func (s *Sink) attach() bool {
	if s.artifact != nil || s.failure != nil {
		return s.failure == nil
	}
	id, artifact, err := s.open(s.id)
	if !s.check(err) {
		return false
	}
	s.artifact = artifact
	if s.id != "" {
		return true
	}
	s.id = id
	return s.total == 0 || s.store(s.tail)
}

func (s *Sink) store(text []byte) bool {
	if !s.attach() {
		return false
	}
	_, err := s.artifact.Write(text)
	return s.check(err)
}

func (s *Sink) detach() {
	if artifact := s.artifact; artifact != nil {
		s.artifact = nil
		s.check(artifact.Close())
	}
}

// check gives the artifact up at its first error: with a gap in it, it could
// never be the full output again.
func (s *Sink) check(err error) bool {
	if err != nil && s.failure == nil {
		s.failure = err
		s.detach()
	}
	return err == nil
}
