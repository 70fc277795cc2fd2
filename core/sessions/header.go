package sessions

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"agentfs/core/timestamp"
)

// headLimit is how far into a file its title and header are looked for.
const headLimit = 1 << 20

const bom = "\ufeff"

// Header is what the first lines of a session say about it. Any of it may be
// missing.
type Header struct {
	// Found says that there is a header line. oh-my-pi resumes no session without.
	Found  bool
	Title  string
	Cwd    string
	Parent string
	Time   time.Time
}

// Header reads the session's title line and header. It waits for no writer.
func (s *Session) Header() (Header, error) {
	var h head
	err := s.atFile(func(name string) error {
		file, err := s.catalog.dir.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		h, err = readHead(file, headLimit)
		return err
	})
	if h.badTime != "" {
		s.catalog.warned.warn(s.catalog.store.Log(), "time "+s.base, "a header's time is not understood, so the session is dated by its file",
			slog.String("session", s.id), slog.String("timestamp", fmt.Sprintf("%.60s", h.badTime)))
	}
	return h.Header, err
}

// ParseHeader reads a title line or a header, and reports whether line is either.
// Only for a header is Found set.
func ParseHeader(line []byte) (h Header, ok bool) {
	h, _, ok = parseHeader(line)
	return h, ok
}

// parseHeader also returns the header's time as written, if it is not understood.
func parseHeader(line []byte) (h Header, badTime string, ok bool) {
	var entry struct {
		Type, Title, Cwd, ParentSession, BranchedFrom string
		Timestamp                                     json.RawMessage
	}
	_ = json.Unmarshal(line, &entry) // a field of another type stays empty
	if entry.Type != "session" {
		return Header{Title: entry.Title}, "", entry.Type == "title"
	}
	h = Header{Found: true, Title: entry.Title, Cwd: entry.Cwd, Parent: cmp.Or(entry.ParentSession, entry.BranchedFrom)}
	written := string(entry.Timestamp)
	_ = json.Unmarshal(entry.Timestamp, &written) // a number stays as its digits
	if h.Time, ok = timestamp.Parse(written); !ok && written != "null" {
		badTime = written
	}
	return h, badTime, true
}

// ParentID returns the id in a header's parent, which is an id or, as pi writes
// it, the path of a session's file.
func ParentID(parent string) string {
	base, isFile := strings.CutSuffix(path.Base(parent), ".jsonl")
	if !isFile {
		return parent
	}
	id, _, _ := parseBase(base)
	return id
}

// head is the start of a session's file.
type head struct {
	Header
	before  []byte // a BOM, the title line, empty lines and, before a header, damaged ones
	line    []byte // the header, if there is one
	badTime string
}

func (h head) size() int64 { return int64(len(h.before) + len(h.line)) }

func readHead(file io.ReaderAt, size int64) (head, error) {
	var h head
	lines := bufio.NewReaderSize(io.NewSectionReader(file, 0, min(size, headLimit)), 1024)
	if start, _ := lines.Peek(len(bom)); string(start) == bom {
		h.before = []byte(bom)
		_, _ = lines.Discard(len(bom))
	}
	// oh-my-pi passes over lines that are not JSON. If no header follows them, they
	// are content, and a new header goes before them.
	headless, damaged := h, false
	for {
		line, err := lines.ReadBytes('\n')
		if err != nil && !errors.Is(err, io.EOF) || len(line) == 0 {
			return headless, ignoreEOF(err)
		}
		switch entry, badTime, ok := parseHeader(line); {
		case entry.Found:
			entry.Title = cmp.Or(h.Title, entry.Title)
			h.line, h.Header, h.badTime = line, entry, badTime
			return h, nil
		case ok:
			h.Title = entry.Title
		case json.Valid(line):
			return headless, nil
		case !isBlank(line):
			damaged = true
		}
		h.before = append(h.before, line...)
		if !damaged {
			headless = h
		}
	}
}

func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func isBlank(line []byte) bool { return len(bytes.TrimSpace(line)) == 0 }

func formatTime(t time.Time) string { return t.UTC().Format(timeLayout) }

func newHeader(id string, created time.Time, cwd string) []byte {
	return setFields([]byte(`{"type":"session","version":3}`+"\n"),
		field{"id", id}, field{"timestamp", formatTime(created)}, field{"cwd", cwd})
}

// rewritten returns the head with some fields of its header set. A session
// without a header gets one.
func (h head) rewritten(s *Session, fields ...field) []byte {
	if h.Found {
		return slices.Concat(h.before, setFields(h.line, fields...))
	}
	before := h.before
	if len(before) > 0 && string(before) != bom && before[len(before)-1] != '\n' {
		before = slices.Concat(before, []byte("\n"))
	}
	return slices.Concat(before, setFields(newHeader(s.id, s.created, ""), fields...))
}

type field struct{ key, value string }

// setFields sets string members of a JSON object that has at least one member,
// and keeps every other byte.
func setFields(object []byte, fields ...field) []byte {
	for _, f := range fields {
		value, _ := jsontext.AppendQuote(nil, f.value)
		dec := jsontext.NewDecoder(bytes.NewReader(object), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
		_, err := dec.ReadToken()
		start, end := -1, 0
		for err == nil && dec.PeekKind() == '"' {
			name, _ := dec.ReadToken()
			wanted := name.String() == f.key
			var old jsontext.Value
			old, err = dec.ReadValue()
			if wanted {
				end = int(dec.InputOffset())
				start = end - len(old)
			}
		}
		if start < 0 {
			start, end = int(dec.InputOffset()), int(dec.InputOffset())
			value = slices.Concat([]byte(`,"`+f.key+`":`), value)
		}
		object = slices.Concat(object[:start], value, object[end:])
	}
	return object
}
