package conversation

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

	// CutNotice ends a string that was shortened.
	CutNotice = " [the rest is in the transcript]"

	readBuffer = 64 << 10
	bom        = "\ufeff"
)

// Line is one line of a transcript, with its long strings shortened.
type Line struct {
	Text    []byte
	Size    int64 // in the transcript
	Ended   bool  // it has its LF
	Clipped bool  // Text is only its start

	cuts []cut
}

// cut says that from the index at on, Text is behind the transcript by some bytes.
type cut struct {
	at     int
	behind int64
}

// Offset returns how far into the whole line the byte Text[i] is.
func (l Line) Offset(i int) int64 {
	offset := int64(i)
	for _, c := range l.cuts {
		if c.at <= i {
			offset = int64(i) + c.behind
		}
	}
	return offset
}

// EachLine visits the lines between two offsets, until visit returns false. A line is
// valid only during its visit.
func EachLine(text io.ReaderAt, from, to int64, visit func(Line) (goOn bool)) error {
	in := bufio.NewReaderSize(io.NewSectionReader(text, from, to-from), int(min(readBuffer, to-from)))
	var l Line
	for {
		var err error
		if l, err = readLine(in, l.Text[:0]); err != nil || l.Size == 0 || !visit(l) {
			return err
		}
	}
}

// readLine returns a line of size 0 at the end. Its Text is appended to buf.
func readLine(in *bufio.Reader, buf []byte) (Line, error) {
	var l Line
	short := shortener{out: buf}
	if start, _ := in.Peek(len(bom)); string(start) == bom {
		n, _ := in.Discard(len(bom))
		l.Size, short.read, short.cuts = int64(n), int64(n), []cut{{0, int64(n)}}
	}
	for {
		piece, err := in.ReadSlice('\n')
		l.Size += int64(len(piece))
		short.write(piece)
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		l.Text, l.cuts, l.Ended, l.Clipped = short.out, short.cuts, err == nil, len(short.out) >= maxKept
		if errors.Is(err, io.EOF) {
			err = nil
		}
		return l, err
	}
}

// shortener copies JSON text and leaves out the ends of long strings.
type shortener struct {
	out  []byte
	cuts []cut
	read int64 // bytes that have been scanned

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
		dropped := s.dropping
		s.step(c)
		if dropped && !s.dropping {
			s.cuts = append(s.cuts, cut{len(s.out), s.read - int64(len(s.out))})
		}
		s.read++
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
			s.out, s.dropping = append(s.out, CutNotice...), true
		}
		s.run++
		if !InBase64[c] {
			s.run = 0
		}
		if c == '\\' {
			s.escape = -1
		}
	}
}

// records passes on the JSON objects that the line starts with, and reports
// whether anything else follows. There are several where a writer left out an LF.
func (l Line) records(each func(record string)) (damaged bool) {
	if persist.IsObject(l.Text) {
		each(string(l.Text))
		return false
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(l.Text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for {
		rest := l.Text[dec.InputOffset():]
		value, err := dec.ReadValue()
		if err != nil || value.Kind() != '{' {
			if record := lastRecord(rest); l.Ended && record != nil {
				each(string(record))
			}
			return l.Clipped || !errors.Is(err, io.EOF)
		}
		each(string(value))
	}
}

// lastRecord returns the record that damaged text ends with, or nil. An agent that was
// killed in the middle of a line appends its next record to that line.
func lastRecord(text []byte) []byte {
	const maxTries = 100
	for at, tries := 1, 0; at < len(text) && tries < maxTries; at++ {
		next := bytes.Index(text[at:], []byte(`{"`))
		if next < 0 {
			break
		}
		at += next
		if before := bytes.TrimRight(text[:at], " "); len(before) > 0 && bytes.IndexByte([]byte(":,["), before[len(before)-1]) >= 0 {
			continue // a value within a record
		}
		tries++
		if persist.IsObject(text[at:]) {
			return text[at:]
		}
	}
	return nil
}

// InBase64 holds both the standard and the URL-safe alphabet.
var InBase64 = func() (set [256]bool) {
	for _, c := range "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_" {
		set[c] = true
	}
	return set
}()
