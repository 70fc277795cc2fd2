package sink

import (
	"container/list"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// keptBytes is how much of finished runs is kept, the newest first.
	keptBytes = 16 << 20
	// runOverhead stands for what a run holds beside its output.
	runOverhead = 512
)

// Run is a Sink under a name in Runs.
type Run struct {
	*Sink
	name    string
	written atomic.Int64 // when, in Unix nanoseconds

	// Guarded by Runs.mu.
	writers int
	idle    *list.Element
	bytes   int
}

// Write is the Sink's, and notes the time.
func (r *Run) Write(p []byte) (int, error) {
	r.written.Store(time.Now().UnixNano())
	return r.Sink.Write(p)
}

// Modified returns when the run began or was last written.
func (r *Run) Modified() time.Time { return time.Unix(0, r.written.Load()) }

// Runs has the latest run under each name. The zero value is empty.
type Runs struct {
	mu    sync.Mutex
	runs  map[string]*Run
	idle  list.List // of the runs that nobody writes, the oldest first
	bytes int
}

// Latest returns the run under a name, or nil.
func (s *Runs) Latest(name string) *Run {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.runs[name]
}

// Join starts a run or, with resume, goes on with the latest.
func (s *Runs) Join(name string, resume bool, open Opener) *Run {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.runs[name]
	s.drop(name)
	if r == nil || !resume {
		r = &Run{Sink: New(open), name: name}
		r.written.Store(time.Now().UnixNano())
	}
	if s.runs == nil {
		s.runs = map[string]*Run{}
	}
	s.runs[name] = r
	r.writers++
	return r
}

// Leave undoes Join.
func (s *Runs) Leave(r *Run) {
	r.Close() // another writer's next write opens it again
	retained := r.retained()
	s.mu.Lock()
	defer s.mu.Unlock()
	r.writers--
	if r.writers > 0 || s.runs[r.name] != r {
		return
	}
	r.idle, r.bytes = s.idle.PushBack(r), retained+runOverhead
	for s.bytes += r.bytes; s.bytes > keptBytes; {
		s.drop(s.idle.Front().Value.(*Run).name)
	}
}

// Forget drops a name's result. Its artifact stays.
func (s *Runs) Forget(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drop(name)
}

func (s *Runs) drop(name string) {
	if r := s.runs[name]; r != nil && r.idle != nil {
		s.idle.Remove(r.idle)
		s.bytes -= r.bytes
		r.idle = nil
	}
	delete(s.runs, name)
}
