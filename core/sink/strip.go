package sink

import "math/bits"

const (
	bel = 0x07
	esc = 0x1B
	del = 0x7F
)

// state is the place in an ECMA-48 escape sequence. It is all that is kept of
// one, so a sequence of any length needs no memory.
type state uint8

const (
	inText         state = iota
	inEscape             // after ESC
	inIntermediate       // after ESC and a byte such as "("
	inCSI                // after ESC [
	inOSC                // after ESC ], until BEL or ESC \
	inDCS                // after ESC P, X, ^ or _, until ESC \
)

func (s state) inString() bool { return s >= inOSC }

// next returns the state after c, inside a sequence. A byte that cannot belong
// to the sequence ends it and is not taken, so that no text is lost to it.
func (s state) next(c byte) (next state, taken bool) {
	switch {
	case c == esc:
		return inEscape, true
	case c == '\n', c == bel && s == inOSC:
		return inText, false
	case s.inString():
		return s, true
	case c < ' ' || c >= del:
		return inText, false
	case s == inCSI && c < '@':
		return inCSI, true
	case c < '0':
		return inIntermediate, true
	case s != inEscape:
		return inText, true
	}
	switch c {
	case '[':
		return inCSI, true
	case ']':
		return inOSC, true
	case 'P', 'X', '^', '_':
		return inDCS, true
	}
	return inText, true
}

// stripper removes escape sequences and ASCII controls, and ends lines in LF.
type stripper struct {
	state   state
	afterCR bool // the last output was a CR's LF, which stands for an LF that follows too
}

func (s *stripper) idle() bool { return s.state == inText && !s.afterCR }

// stride is how much strip copies for any short text, since a fixed copy of
// up to 16 bytes is one load and one store.
const stride = 32

// strip writes the text of src to dst, which is stride bytes longer, and
// returns its length. It visits only the controls, which marks locates.
func (s *stripper) strip(dst, src []byte, marks []uint64) int {
	i, n := 0, 0
	if !s.idle() {
		i, n = s.stripSlowly(dst, src)
	}
	for group, mark := range marks {
		for ; mark != 0; mark &= mark - 1 {
			at := group*groupSize + bits.TrailingZeros64(mark)
			if at < i {
				continue // inside a sequence that is already skipped
			}
			if at-i <= stride && i+stride <= len(src) {
				to, from := (*[stride]byte)(dst[n:n+stride]), (*[stride]byte)(src[i:i+stride])
				*(*[stride / 2]byte)(to[:]) = [stride / 2]byte(from[:])
				*(*[stride / 2]byte)(to[stride/2:]) = [stride / 2]byte(from[stride/2:])
			} else {
				copy(dst[n:], src[i:at])
			}
			n += at - i
			if i = skipCommon(src, at); i == at {
				read, written := s.stripSlowly(dst[n:], src[i:])
				i, n = i+read, n+written
			}
		}
	}
	return n + copy(dst[n:], src[i:])
}

// skipCommon returns the offset after a whole CSI sequence or a CRLF's CR at
// p[at], or else at.
func skipCommon(p []byte, at int) int {
	if at+1 >= len(p) {
		return at
	}
	if p[at] == esc && p[at+1] == '[' {
		for end := at + 2; end < len(p) && p[end]-' ' < del-' '; end++ {
			if p[end] >= '@' {
				return end + 1
			}
		}
	} else if p[at] == '\r' && p[at+1] == '\n' {
		return at + 1
	}
	return at
}

// stripSlowly goes a byte at a time, until the stripper is idle or src ends.
func (s *stripper) stripSlowly(dst, src []byte) (read, written int) {
	for _, c := range src {
		taken := false
		if s.state != inText {
			s.state, taken = s.state.next(c)
		}
		switch {
		case taken:
		case c == esc:
			s.state = inEscape
		case c == '\r':
			dst[written], s.afterCR = '\n', true
			written++
		case c == '\n' && s.afterCR:
			s.afterCR = false
		case !isControl(c):
			dst[written], s.afterCR = c, false
			written++
		}
		if read++; s.idle() {
			break
		}
	}
	return read, written
}
