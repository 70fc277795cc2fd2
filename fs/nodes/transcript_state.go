package nodes

import (
	"os"
	"strings"
	"sync"

	"agentfs/core/sessions"
)

// transcriptStates is what the mount knows of transcripts beyond the disk.
type transcriptStates struct {
	mu sync.Mutex
	// hiddenAt has the transcripts whose name was unlinked or renamed away, with
	// their stored size then. Any other size means that one has been written since.
	hiddenAt map[*sessions.Transcript]int64
	open     map[*sessions.Transcript]map[*transcriptHandle]bool
	// cleared counts how often readers were left with a transcript's old content.
	cleared map[*sessions.Transcript]uint64
}

// number goes into a transcript's inode number. It changes when readers keep the
// old content, or grep would refuse to write to "its own input".
func (s *transcriptStates) number(t *sessions.Transcript) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cleared[t]
}

func (s *transcriptStates) renumber(t *sessions.Transcript) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cleared == nil {
		s.cleared = map[*sessions.Transcript]uint64{}
	}
	s.cleared[t]++
}

func (s *transcriptStates) hide(t *sessions.Transcript) error {
	stamp, err := t.StatStored()
	if err == nil {
		s.hideAt(t, stamp.Size)
	}
	return err
}

func (s *transcriptStates) hideAt(t *sessions.Transcript, size int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.hiddenAt == nil {
		s.hiddenAt = map[*sessions.Transcript]int64{}
	}
	s.hiddenAt[t] = size
}

func (s *transcriptStates) show(t *sessions.Transcript) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.hiddenAt, t)
}

func (s *transcriptStates) hidden(t *sessions.Transcript) bool {
	s.mu.Lock()
	size, hidden := s.hiddenAt[t]
	s.mu.Unlock()
	if !hidden {
		return false
	}
	if stamp, err := t.StatStored(); err == nil && stamp.Size != size {
		s.show(t)
		return false
	}
	return true
}

func (s *transcriptStates) add(h *transcriptHandle) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil {
		s.open = map[*sessions.Transcript]map[*transcriptHandle]bool{}
	}
	if s.open[h.transcript] == nil {
		s.open[h.transcript] = map[*transcriptHandle]bool{}
	}
	s.open[h.transcript][h] = true
}

func (s *transcriptStates) remove(h *transcriptHandle) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if delete(s.open[h.transcript], h); len(s.open[h.transcript]) == 0 {
		delete(s.open, h.transcript)
	}
}

// handles returns the transcript's open handles for which keep is true.
func (s *transcriptStates) handles(t *sessions.Transcript, keep func(*transcriptHandle) bool) (found []*transcriptHandle) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for h := range s.open[t] {
		if keep(h) {
			found = append(found, h)
		}
	}
	return found
}

// clear empties a transcript whose name has gone. Those who are reading it keep
// their content, as `(rm f; filter > f) < f` relies on.
func (s *transcriptStates) clear(t *sessions.Transcript) error {
	readers := s.handles(t, func(h *transcriptHandle) bool { return !isWriting(h.flags) })
	if len(readers) == 0 {
		h, err := t.Open(os.O_WRONLY | os.O_TRUNC)
		if err != nil {
			return err
		}
		return h.Close()
	}
	for _, h := range readers {
		if err := h.detach(); err != nil {
			return err
		}
	}
	s.renumber(t)
	return t.Replace(strings.NewReader(""))
}
