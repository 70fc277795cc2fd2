package nodes

import (
	"container/list"
	"sync"
	"sync/atomic"
	"time"

	"agentfs/core/sessions"
	"agentfs/core/sink"
)

const (
	// keptResultBytes is how much of finished runs is kept, the newest first.
	keptResultBytes = 16 << 20
	// runOverhead stands for what a run holds beside its output.
	runOverhead = 512
)

type spillKey struct {
	session *sessions.Session
	name    string
}

type spillRun struct {
	*sink.Sink
	key     spillKey
	written atomic.Int64 // when, in Unix nanoseconds

	// Guarded by spillResults.mu.
	writers int
	idle    *list.Element
	bytes   int
}

func (r *spillRun) touch()              { r.written.Store(time.Now().UnixNano()) }
func (r *spillRun) modified() time.Time { return time.Unix(0, r.written.Load()) }

// spillResults has the latest run under each name. The zero value is empty.
type spillResults struct {
	mu    sync.Mutex
	runs  map[spillKey]*spillRun
	idle  list.List // of the runs that nobody writes, the oldest first
	bytes int
}

func (s *spillResults) latest(key spillKey) *spillRun {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.runs[key]
}

// join starts a run or, with resume, goes on with the latest.
func (s *spillResults) join(key spillKey, resume bool, open sink.Opener) *spillRun {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.runs[key]
	if s.drop(key); r == nil || !resume {
		r = &spillRun{Sink: sink.New(open), key: key}
		r.touch()
	}
	if s.runs == nil {
		s.runs = map[spillKey]*spillRun{}
	}
	s.runs[key] = r
	r.writers++
	return r
}

// leave undoes join.
func (s *spillResults) leave(r *spillRun) {
	r.Close() // another writer's next write opens it again
	retained := r.Retained()
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.writers--; r.writers > 0 || s.runs[r.key] != r {
		return
	}
	r.idle, r.bytes = s.idle.PushBack(r), retained+runOverhead
	for s.bytes += r.bytes; s.bytes > keptResultBytes; {
		s.drop(s.idle.Front().Value.(*spillRun).key)
	}
}

func (s *spillResults) forget(key spillKey) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drop(key)
}

func (s *spillResults) drop(key spillKey) {
	if r := s.runs[key]; r != nil && r.idle != nil {
		s.idle.Remove(r.idle)
		s.bytes -= r.bytes
		r.idle = nil
	}
	delete(s.runs, key)
}
