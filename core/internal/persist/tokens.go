package persist

import (
	"encoding/binary"
	"math/bits"
	"strconv"

	"agentfs/core/internal/extent"
)

// The tokenizer is written by hand because a line's bytes are mostly one string
// of base64, which it crosses ten times faster than a general validator. The
// tests hold it to encoding/json.

// peek skips white space and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.pos < len(s.line); s.pos++ {
		if c := s.line[s.pos]; !isSpace(c) {
			return c
		}
	}
	return 0
}

// take consumes the next byte if it is c.
func (s *scanner) take(c byte) bool {
	if s.pos < len(s.line) && s.line[s.pos] == c {
		s.pos++
		return true
	}
	return false
}

func (s *scanner) literal(word string) bool {
	end := min(s.pos+len(word), len(s.line))
	ok := string(s.line[s.pos:end]) == word
	s.pos = end
	return ok
}

func (s *scanner) digits() bool {
	start := s.pos
	for s.pos < len(s.line) && s.line[s.pos]-'0' <= 9 {
		s.pos++
	}
	return s.pos > start
}

func (s *scanner) number() bool {
	s.take('-')
	if !s.take('0') && !s.digits() {
		return false
	}
	if s.take('.') && !s.digits() {
		return false
	}
	if s.take('e') || s.take('E') {
		_ = s.take('+') || s.take('-')
		return s.digits()
	}
	return true
}

// str consumes a string, from its opening quote.
func (s *scanner) str() bool {
	s.pos++
	for {
		s.pos = plainEnd(s.line, s.pos)
		switch {
		case s.take('"'):
			return true
		case !s.take('\\') || s.pos == len(s.line):
			return false
		}
		s.pos++
		switch s.line[s.pos-1] {
		case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		case 'u':
			if _, ok := hex4(s.line[s.pos:]); !ok {
				return false
			}
			s.pos += 4
		default:
			return false
		}
	}
}

// plainEnd returns the place of the first quote, backslash or control byte from
// at on, or the length of b.
func plainEnd(b []byte, at int) int {
	const (
		ones, highs = 0x0101010101010101, 0x8080808080808080
		block       = 4096
	)
	// After a run of plain words it pays to try whole blocks.
	for blocksAt := at + 256; at+8 <= len(b); at += 8 {
		if at >= blocksAt {
			for at+block+8 <= len(b) && extent.Plain(b[at:at+block]) {
				at += block
			}
			blocksAt = at + block
		}
		w := binary.LittleEndian.Uint64(b[at:])
		if hit := ((w ^ '"'*ones - ones) | (w ^ '\\'*ones - ones) | (w - ' '*ones)) &^ w & highs; hit != 0 {
			return at + bits.TrailingZeros64(hit)/8
		}
	}
	for at < len(b) && b[at] >= ' ' && b[at] != '"' && b[at] != '\\' {
		at++
	}
	return at
}

// hex4 reads the four digits of a \u escape.
func hex4(b []byte) (r rune, ok bool) {
	n, err := strconv.ParseUint(string(b[:min(len(b), 4)]), 16, 16)
	return rune(n), err == nil && len(b) >= 4
}
