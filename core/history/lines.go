package history

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"agentfs/core/internal/persist"
)

// These limits bound the memory of one line, however long it is. Each depends
// only on the bytes before it, so a line that grows keeps what it has shown.
const (
	verbatim   = 2 << 20   // the start of a line that is taken as it is
	longString = 512 << 10 // after that, the most that is kept of a string
	longRun    = 1024      // or of one with a run of base64
	maxKept    = 8 << 20

	cutNotice = " [the rest is in session.jsonl]"
)

// line is one stored line, with its long strings shortened.
type line struct {
	text    []byte
	size    int64 // as stored
	ended   bool  // it has its LF
	clipped bool  // text is only its start
}

// lineReader reads lines, each valid until the next.
type lineReader struct {
	in  *bufio.Reader
	buf []byte
}

func newLineReader(stored io.ReaderAt, from, to int64, buffer int64) *lineReader {
	return &lineReader{in: bufio.NewReaderSize(io.NewSectionReader(stored, from, to-from), int(min(buffer, to-from)))}
}

// next returns a line of size 0 at the end.
func (r *lineReader) next() (line, error) {
	var l line
	if start, _ := r.in.Peek(len(bom)); string(start) == bom {
		n, _ := r.in.Discard(len(bom))
		l.size = int64(n)
	}
	short := shortener{out: r.buf[:0]}
	for {
		piece, err := r.in.ReadSlice('\n')
		l.size += int64(len(piece))
		short.write(piece)
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		r.buf, l.text, l.ended, l.clipped = short.out, short.out, err == nil, len(short.out) >= maxKept
		if errors.Is(err, io.EOF) {
			err = nil
		}
		return l, err
	}
}

// shortener copies JSON text and leaves out the ends of long strings.
type shortener struct {
	out []byte

	scanning, inString, dropping bool
	escape                       int // bytes left of an escape, or -1 after its backslash
	length, run                  int // of the string so far, and of the base64 at its end
}

func (s *shortener) write(p []byte) {
	if !s.scanning {
		if len(s.out)+len(p) <= verbatim {
			s.out = append(s.out, p...)
			return
		}
		held := s.out // is copied onto itself
		s.scanning, s.out = true, s.out[:0]
		s.write(held)
	}
	for _, c := range p {
		if len(s.out) >= maxKept {
			return
		}
		s.step(c)
		if !s.dropping {
			s.out = append(s.out, c)
		}
	}
}

func (s *shortener) step(c byte) {
	s.length++
	switch {
	case s.escape < 0 && c == 'u':
		s.escape = len("0000")
	case s.escape != 0:
		s.escape = max(0, s.escape-1)
	case c == '"':
		s.inString, s.dropping, s.length, s.run = !s.inString, false, 0, 0
	case s.inString:
		if !s.dropping && len(s.out) >= verbatim && (s.length > longString || s.run > longRun) && utf8.RuneStart(c) {
			s.out, s.dropping = append(s.out, cutNotice...), true
		}
		if s.run++; !inBase64[c] {
			s.run = 0
		}
		if c == '\\' {
			s.escape = -1
		}
	}
}

// records passes on the JSON objects that the line starts with, and reports
// whether anything else follows. There are several where a writer left out an LF.
func (l line) records(each func(record string)) (damaged bool) {
	if persist.IsObject(l.text) {
		each(string(l.text))
		return false
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(l.text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for {
		value, err := dec.ReadValue()
		if err != nil || value.Kind() != '{' {
			return l.clipped || !errors.Is(err, io.EOF)
		}
		each(string(value))
	}
}
