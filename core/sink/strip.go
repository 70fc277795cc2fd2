package sink

import (
	"encoding/binary"
	"math/bits"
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

// passes reports whether strip would change neither p nor the stripper.
func (s *stripper) passes(p []byte) bool {
	if *s != (stripper{}) {
		return false
	}
	for ; len(p) >= 32; p = p[32:] {
		if controls(word(p))|controls(word(p[8:]))|controls(word(p[16:]))|controls(word(p[24:])) != 0 {
			return false
		}
	}
	for _, c := range p {
		if isControl(c) {
			return false
		}
	}
	return true
}

// strip writes the text of src to dst, which is as long, and returns its length.
func (s *stripper) strip(dst, src []byte) int {
	n := 0
	for i := 0; i < len(src); {
		if *s == (stripper{}) {
			read, written := stripCommon(dst[n:], src[i:])
			if i, n = i+read, n+written; i == len(src) {
				break
			}
		}
		c := src[i]
		i++
		if s.state != inText {
			var taken bool
			if s.state, taken = s.state.next(c); taken {
				continue
			}
		}
		switch {
		case c == esc:
			s.state = inEscape
		case c == '\r':
			dst[n], s.afterCR = '\n', true
			n++
		case c == '\n' && s.afterCR:
			s.afterCR = false
		case !isControl(c):
			dst[n], s.afterCR = c, false
			n++
		}
	}
	return n
}

// stripCommon is strip's fast path, for text, whole CSI sequences and CRLF. It
// stops before anything else, and a little before the end of src.
func stripCommon(dst, src []byte) (i, n int) {
	for i+8 <= len(src) {
		w := word(src[i : i+8])
		switch uint16(w) {
		case '['<<8 | esc:
			end := i + 2
			for end < len(src) && src[end]-' ' < '@'-' ' {
				end++
			}
			if end == len(src) || src[end]-'@' >= del-'@' {
				return i, n
			}
			i = end + 1
			continue
		case '\n'<<8 | '\r':
			i++
			continue
		}
		binary.LittleEndian.PutUint64(dst[n:n+8], w)
		found := controls(w)
		if found == 0 {
			i, n = i+8, n+8
			continue
		}
		text := bits.TrailingZeros64(found) / 8
		if text == 0 {
			break
		}
		i, n = i+text, n+text
	}
	return i, n
}

func isControl(c byte) bool { return c < ' ' && c != '\t' && c != '\n' || c == del }

func word(p []byte) uint64 { return binary.LittleEndian.Uint64(p) }

// controls is isControl for eight bytes at once: it sets the top bit of each
// that is one. No sum carries into the next byte.
func controls(w uint64) uint64 {
	const each = 0x0101010101010101
	// Adding one wraps DEL to 0, next to the other controls, and makes tab and
	// LF differ only in their lowest bit.
	shifted := (w&(0x7F*each) + each) & (0x7F * each)
	printable := shifted + (0x80-'!')*each
	notTabOrLF := ((shifted | each) ^ ('\n'+1)*each) + 0x7F*each
	return notTabOrLF &^ (printable | w) & (0x80 * each)
}
