package fs

import "time"

const (
	// spinLimit covers a caller's waking up and making its next request.
	spinLimit = 200 * time.Microsecond
	// maxSkips bounds how many waits are slept through before spinning is tried again.
	maxSkips = 64
)

// spinner waits without sleeping, while requests arrive in time. Each spin that times
// out doubles the number of waits that skip spinning, so sparse requests and a busy machine
// cost next to nothing.
type spinner struct {
	enabled          bool
	skips, skipsLeft int
}

// until calls done over and over, and reports whether it came true in time.
func (s *spinner) until(done func() bool) bool {
	if !s.enabled || s.skipsLeft > 0 {
		s.skipsLeft--
		return false
	}
	for start := time.Now(); !done(); {
		if time.Since(start) > spinLimit {
			s.skipsLeft, s.skips = s.skips, min(2*s.skips+1, maxSkips)
			return false
		}
	}
	s.skips = 0
	return true
}
