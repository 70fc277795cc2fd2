package sink

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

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

func isControl(c byte) bool { return c < ' ' && c != '\t' && c != '\n' || c == del }

// controlsIn is isControl for eight bytes at once. It sets the top bit of each that is one.
func controlsIn(word uint64) uint64 {
	const each = 0x0101010101010101
	// Adding one wraps DEL to 0, next to the other controls, and makes tab and LF
	// differ only in their lowest bit. No sum carries into the next byte.
	shifted := (word&(0x7F*each) + each) & (0x7F * each)
	printable := shifted + (0x80-'!')*each
	notTabOrLF := ((shifted | each) ^ ('\n'+1)*each) + 0x7F*each
	return notTabOrLF &^ (printable | word) & (0x80 * each)
}

// hasControls reports whether isControl is true of any byte in p.
func hasControls(p []byte) bool {
	le := binary.LittleEndian
	for ; len(p) >= 32; p = p[32:] {
		if controlsIn(le.Uint64(p))|controlsIn(le.Uint64(p[8:]))|controlsIn(le.Uint64(p[16:]))|controlsIn(le.Uint64(p[24:])) != 0 {
			return true
		}
	}
	return slices.ContainsFunc(p, isControl)
}

// strip writes the text of src to dst, which is as long, and returns its length.
func (s *stripper) strip(dst, src []byte) (written int) {
	for read := 0; read < len(src); {
		if s.idle() {
			read, written = stripCommon(dst, src, read, written)
		}
		r, w := s.stripSlowly(dst[written:], src[read:])
		read, written = read+r, written+w
	}
	return written
}

// stripCommon goes eight bytes at a time, for as long as the only controls are those
// that skipCommon knows. It returns the new offsets in src and dst.
func stripCommon(dst, src []byte, read, written int) (int, int) {
	for read+8 <= len(src) {
		word := binary.LittleEndian.Uint64(src[read : read+8])
		binary.LittleEndian.PutUint64(dst[written:written+8], word)
		controls := controlsIn(word)
		if controls == 0 {
			read, written = read+8, written+8
			continue
		}
		plain := bits.TrailingZeros64(controls) / 8
		at := read + plain
		read, written = skipCommon(src, at), written+plain
		if read == at {
			break
		}
	}
	return read, written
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
		read++
		if s.idle() {
			break
		}
	}
	return read, written
}
