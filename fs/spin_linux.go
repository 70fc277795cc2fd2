package fs

import "time"

const (
	// spinLimit covers a caller's waking up and making its next request.
	spinLimit = 200 * time.Microsecond
	// maxRests bounds how many waits are slept through before spinning is tried again.
	maxRests = 64
)

// spinner waits without sleeping, for as long as that pays. Each wait in vain
// doubles the number that it sits out, so sparse requests and a busy machine
// cost next to nothing.
type spinner struct {
	enabled        bool
	rests, resting int
}

// until calls done over and over, and reports whether it came true in time.
func (s *spinner) until(done func() bool) bool {
	if !s.enabled || s.resting > 0 {
		s.resting--
		return false
	}
	for start := time.Now(); !done(); {
		if time.Since(start) > spinLimit {
			s.resting, s.rests = s.rests, min(2*s.rests+1, maxRests)
			return false
		}
	}
	s.rests = 0
	return true
}
