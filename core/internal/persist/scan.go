package persist

import (
	"bytes"
	"cmp"
	"math"
	"slices"

	"agentfs/core/blobstore"
	"agentfs/core/internal/b64"
)

// maxDepth is the nesting past which a line is not taken for JSON.
const maxDepth = 10_000

const bom = "\ufeff"

// span is a range of the line. A string's span includes its quotes. Offsets are
// narrow because a line can have a site every few bytes.
type span struct{ start, end int32 }

func (p span) len() int { return int(p.end - p.start) }

func (p span) inside() span { return span{p.start + 1, p.end - 1} }

type siteKind uint8

const (
	siteDrop      siteKind = iota // a transient member, with one comma
	siteLong                      // a string that may be over the limit
	siteLongImage                 // such a string, in a place that says it is an image
	siteImage                     // a string in a position for base64
	siteImageURL                  // a string under image_url
	siteLineCount                 // a number beside a string content
)

// site is a place where a rule may apply.
type site struct {
	span
	kind  siteKind
	depth uint16
	// For siteLineCount: the content, and where the object starts.
	content span
	object  int32
}

const (
	// manySites is more than an ordinary line has.
	manySites = 1024
	// siteBytes is the least that a listed site takes of its line.
	siteBytes = len(`"partialJson":0,`)
)

// purpose says which sites a scan lists.
type purpose uint8

const (
	validating purpose = iota // none
	persisting                // those that a rule may change
	finding                   // those that hold a reference
)

// scanner validates one line and lists its sites, each object's own after those
// of the values inside it. Writing and reading both use it, so they agree on
// which positions hold images.
type scanner struct {
	line    []byte
	purpose purpose
	pos     int
	depth   uint16
	sites   []site
}

// scan reports whether line is one JSON value.
func (s *scanner) scan(line []byte, why purpose) bool {
	*s = scanner{line: line, purpose: why, sites: s.sites[:0]}
	if bytes.HasPrefix(line, []byte(bom)) {
		s.pos = len(bom)
	}
	ok := len(line) <= math.MaxInt32 && s.value(nil, nil)
	s.peek()
	return ok && s.pos == len(line)
}

// since returns the span from start to the scanner's place.
func (s *scanner) since(start int) span { return span{int32(start), int32(s.pos)} }

func (s *scanner) bytes(p span) []byte { return s.line[p.start:p.end] }

// Valid reports whether line is one JSON value, after an optional BOM.
func Valid(line []byte) bool { return new(scanner).scan(line, validating) }

// StartsObject reports whether line starts as a JSON object does.
func StartsObject(line []byte) bool {
	s := scanner{line: bytes.TrimPrefix(line, []byte(bom))}
	return s.peek() == '{'
}

// IsObject reports whether line is one JSON object, as a record is.
func IsObject(line []byte) bool { return StartsObject(line) && Valid(line) }

// value consumes a value that stands under a key, or in an array under one.
func (s *scanner) value(under, arrayUnder []byte) bool {
	switch s.peek() {
	case '{':
		return s.object(under, arrayUnder)
	case '[':
		return s.list(']', func(int) bool { return s.value(nil, under) })
	case '"':
		start := s.pos
		if !s.str() {
			return false
		}
		switch text := s.since(start); {
		case string(under) == "image_url":
			s.add(site{span: text, kind: siteImageURL})
		case text.len() <= maxUnits, isOneOf(under, "thinkingSignature", "textSignature", "thoughtSignature"):
		case isOneOf(under, "image", "b64_json"):
			s.add(site{span: text, kind: siteLongImage})
		default:
			s.add(site{span: text, kind: siteLong})
		}
		return true
	case 't':
		return s.literal("true")
	case 'f':
		return s.literal("false")
	case 'n':
		return s.literal("null")
	}
	return s.number()
}

func (s *scanner) add(st site) {
	if !s.wants(st) {
		return
	}
	if len(s.sites) == manySites { // growing by steps would allocate five times as much
		s.sites = slices.Grow(s.sites, len(s.line)/siteBytes)
	}
	st.depth = s.depth
	s.sites = append(s.sites, st)
}

func (s *scanner) wants(st site) bool {
	switch {
	case s.purpose == validating:
		return false
	case s.purpose == finding:
		return (st.kind == siteImage || st.kind == siteImageURL) && bytes.HasPrefix(s.bytes(st.inside()), []byte(blobstore.RefPrefix))
	case st.kind == siteImage:
		return st.len() >= b64.MinLength
	case st.kind == siteImageURL:
		return st.len() >= len(urlPrefix+urlMarker)
	}
	return true
}

// list consumes an array's or an object's brackets and commas, and calls item at
// each element with the place of the comma before it.
func (s *scanner) list(closer byte, item func(comma int) bool) bool {
	s.pos++
	s.depth++
	if s.depth > maxDepth {
		return false
	}
	for comma, more := 0, s.peek() != closer; more; more = s.take(',') {
		s.peek()
		if !item(comma) {
			return false
		}
		s.peek()
		comma = s.pos
	}
	s.depth--
	return s.take(closer)
}

func (s *scanner) object(under, arrayUnder []byte) bool {
	var m members
	opened, first, kept, leadingDrop := int32(s.pos), len(s.sites), false, false
	ok := s.list('}', func(comma int) bool {
		start := s.pos
		if leadingDrop { // with nothing before it, a dropped member takes the comma after it
			s.sites[len(s.sites)-1].end, leadingDrop = int32(start), false
		}
		if s.peek() != '"' || !s.str() {
			return false
		}
		key := unquote(s.line[start:s.pos])
		s.peek()
		if !s.take(':') {
			return false
		}
		s.peek()
		valueStart, inner := s.pos, len(s.sites)
		if !s.value(key, nil) {
			return false
		}
		m.set(key, s.since(valueStart))
		if !isOneOf(key, "partialJson", "jsonlEvents") {
			kept = true
			return true
		}
		if kept {
			start = comma
		}
		s.sites, leadingDrop = s.sites[:inner], !kept && s.purpose == persisting
		s.add(site{span: s.since(start), kind: siteDrop})
		return true
	})
	if ok && s.purpose != validating {
		s.judge(&m, opened, first, under, arrayUnder)
	}
	return ok
}

// judge applies the rules that depend on an object's other keys.
func (s *scanner) judge(m *members, opened int32, first int, under, arrayUnder []byte) {
	kind := string(s.text(m.get("type")))
	if string(under) == "anthropicCompaction" || s.signed(kind, m) {
		own := slices.DeleteFunc(s.sites[first:], func(st site) bool { return st.kind != siteDrop || st.depth != s.depth+1 })
		s.sites = s.sites[:first+len(own)]
		return
	}
	saysImage := func(key string) bool { return isImageType(s.text(m.get(key))) }
	switch data := m.get("data"); {
	case string(arrayUnder) == "content" && kind == "image",
		isOneOf(arrayUnder, "images", "frames") && (kind == "image" || saysImage("mimeType")):
		s.mark(data, siteImage, first)
	case data.len() > maxUnits && (kind == "image" || slices.ContainsFunc(mimeKeys, saysImage)):
		s.mark(data, siteLongImage, first)
	}
	if kind == "image_generation_call" {
		s.mark(m.get("result"), siteImage, first)
	}
	if len(s.sites) > first && s.isString(m.get("content")) && s.isNumber(m.get("lineCount")) {
		s.add(site{span: m.get("lineCount"), kind: siteLineCount, content: m.get("content"), object: opened})
	}
}

var mimeKeys = []string{"mimeType", "mime_type", "mediaType", "media_type"}

// signatureKeys has, for each type of block that may be signed, the key of its signature.
var signatureKeys = map[string]string{
	"thinking":         "thinkingSignature",
	"text":             "textSignature",
	"toolCall":         "thoughtSignature",
	"redactedThinking": "data",
	"reasoning":        "encrypted_content",
}

func (s *scanner) signed(kind string, m *members) bool {
	if key, ok := signatureKeys[kind]; ok {
		return s.isString(m.get(key)) && m.get(key).len() > len(`""`)
	}
	return kind == "anthropicServerTool" || kind == "anthropicCompaction"
}

// mark makes a member a site of the given kind, if it is a string. first is where
// the sites of its object start.
func (s *scanner) mark(value span, kind siteKind, first int) {
	switch {
	case !s.isString(value):
	case value.len() <= maxUnits || s.purpose != persisting:
		s.add(site{span: value, kind: kind})
	default: // it is listed already, as a long string
		own := s.sites[first:]
		own[slices.IndexFunc(own, func(st site) bool { return st.span == value })].kind = kind
	}
}

func isImageType(mime []byte) bool {
	const prefix = "image/"
	return len(mime) >= len(prefix) && bytes.EqualFold(mime[:len(prefix)], []byte(prefix))
}

func (s *scanner) isString(p span) bool { return p.len() > 0 && s.line[p.start] == '"' }

func (s *scanner) isNumber(p span) bool {
	return p.len() > 0 && (s.line[p.start] == '-' || s.line[p.start]-'0' <= 9)
}

// text returns a string's text, and nothing for any other value.
func (s *scanner) text(p span) []byte {
	if !s.isString(p) {
		return nil
	}
	return unquote(s.bytes(p))
}

// sortSites puts the sites in the order of the line.
func (s *scanner) sortSites() {
	slices.SortFunc(s.sites, func(a, b site) int { return cmp.Compare(a.start, b.start) })
}
