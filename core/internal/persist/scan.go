package persist

import (
	"bytes"
	"cmp"
	"math"
	"slices"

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
	ok := len(line) <= math.MaxInt32 && s.value(keyOther, keyOther)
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
func (s *scanner) value(under, arrayUnder key) bool {
	switch s.peek() {
	case '{':
		return s.object(under, arrayUnder)
	case '[':
		return s.array(under)
	case '"':
		start := s.pos
		if !s.str() {
			return false
		}
		switch text := s.since(start); {
		case under == keyImageURL:
			s.add(site{span: text, kind: siteImageURL})
		case under == keyThinkingSignature, under == keyTextSignature, under == keyThoughtSignature:
		case text.len() > maxUnits && under == keyImage:
			s.add(site{span: text, kind: siteLongImage})
		case text.len() > maxUnits:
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
		return (st.kind == siteImage || st.kind == siteImageURL) && bytes.HasPrefix(s.bytes(st.inside()), []byte(RefPrefix))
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
	if s.depth++; s.depth > maxDepth {
		return false
	}
	for comma, more := 0, s.peek() != closer; more; more = s.take(',') {
		if s.peek(); !item(comma) {
			return false
		}
		s.peek()
		comma = s.pos
	}
	s.depth--
	return s.take(closer)
}

func (s *scanner) array(under key) bool {
	return s.list(']', func(int) bool { return s.value(keyOther, under) })
}

// members holds the value of each key that rules look at. Of two, the last counts.
type members [keyCount]span

func (s *scanner) object(under, arrayUnder key) bool {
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
		k := classify(unquote(s.line[start:s.pos]))
		if s.peek(); !s.take(':') {
			return false
		}
		s.peek()
		valueStart, inner := s.pos, len(s.sites)
		if !s.value(k, keyOther) {
			return false
		}
		m[k] = s.since(valueStart)
		if k != keyTransient {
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
func (s *scanner) judge(m *members, opened int32, first int, under, arrayUnder key) {
	kind := s.text(m[keyType])
	if under == keyCompaction || s.signed(kind, m) {
		own := slices.DeleteFunc(s.sites[first:], func(st site) bool { return st.kind != siteDrop || st.depth != s.depth+1 })
		s.sites = s.sites[:first+len(own)]
		return
	}
	if arrayUnder == keyContent && string(kind) == "image" ||
		arrayUnder == keyImages && (string(kind) == "image" || isImageType(s.text(m[keyMimeType]))) {
		s.addImage(m[keyData], first)
	} else if m[keyData].len() > maxUnits && (string(kind) == "image" || isImageType(s.text(m[keyMimeType])) || isImageType(s.text(m[keyMediaType]))) {
		if i := slices.IndexFunc(s.sites[first:], func(st site) bool { return st.span == m[keyData] }); i >= 0 {
			s.sites[first+i].kind = siteLongImage
		}
	}
	if string(kind) == "image_generation_call" {
		s.addImage(m[keyResult], first)
	}
	if count := m[keyLineCount]; len(s.sites) > first && s.isString(m[keyContent]) && s.isNumber(count) {
		s.add(site{span: count, kind: siteLineCount, content: m[keyContent], object: opened})
	}
}

func (s *scanner) signed(kind []byte, m *members) bool {
	var proof key
	switch string(kind) {
	case "anthropicServerTool", "anthropicCompaction":
		return true
	case "thinking":
		proof = keyThinkingSignature
	case "text":
		proof = keyTextSignature
	case "toolCall":
		proof = keyThoughtSignature
	case "redactedThinking":
		proof = keyData
	case "reasoning":
		proof = keyEncryptedContent
	default:
		return false
	}
	return s.isString(m[proof]) && m[proof].len() > len(`""`)
}

func (s *scanner) addImage(p span, first int) {
	if !s.isString(p) {
		return
	}
	if p.len() <= maxUnits || s.purpose != persisting {
		s.add(site{span: p, kind: siteImage})
		return
	}
	own := s.sites[first:] // it is there already, as a long string
	own[slices.IndexFunc(own, func(st site) bool { return st.span == p })].kind = siteImage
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
