package sink

import (
	"bytes"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	fastutf8 "github.com/segmentio/asm/utf8"
	"golang.org/x/text/encoding/unicode"
)

const (
	// blockSize keeps the passes over a large write in the CPU's cache, and
	// bounds the scratch buffers.
	blockSize   = 128 << 10
	replacement = "\uFFFD"
	c1Lead      = 0xC2 // U+0080 to U+009F are this byte, then their own number
)

type scratch struct {
	decoded, stripped []byte
	marks             []uint64
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// cleaner turns a stream of bytes into plain text in two steps: it decodes
// whole characters, and a stripper removes terminal control from them.
type cleaner struct {
	stripper stripper
	partial  [utf8.UTFMax]byte // the start of a character that the next write may finish
	held     int
}

// Clean returns text as a Sink would keep it.
func Clean(text string) string {
	var c cleaner
	var out strings.Builder
	out.Grow(len(text))
	c.clean([]byte(text), func(p []byte) { out.Write(p) })
	out.WriteString(c.ending())
	return out.String()
}

// clean passes the text in p to emit, in pieces that are valid only during the
// call. Input that is already clean is passed on without a copy.
func (c *cleaner) clean(p []byte, emit func([]byte)) {
	for len(p) > 0 {
		if c.held > 0 {
			p = c.finishCharacter(p, emit)
			continue
		}
		block := p[:min(len(p), blockSize)]
		whole := wholeCharacters(block)
		c.cleanBlock(block[:whole], emit)
		if len(block) == len(p) {
			c.held = copy(c.partial[:], p[whole:])
			return
		}
		p = p[whole:]
	}
}

// ending returns the text that the stream still owes if it ends here.
func (c *cleaner) ending() string {
	if c.held == 0 || c.stripper.state.inString() {
		return ""
	}
	return replacement
}

// finishCharacter takes the rest of the held character from p, and returns
// what follows it.
func (c *cleaner) finishCharacter(p []byte, emit func([]byte)) []byte {
	for !utf8.FullRune(c.partial[:c.held]) {
		if len(p) == 0 {
			return nil
		}
		if utf8.RuneStart(p[0]) {
			break
		}
		c.partial[c.held], p = p[0], p[1:]
		c.held++
	}
	c.cleanBlock(c.partial[:c.held], emit)
	c.held = 0
	return p
}

// wholeCharacters returns the length of p less an unfinished last character.
func wholeCharacters(p []byte) int {
	for i := len(p) - 1; i >= 0 && i > len(p)-utf8.UTFMax; i-- {
		if utf8.RuneStart(p[i]) && !utf8.FullRune(p[i:]) {
			return i
		}
	}
	return len(p)
}

func (c *cleaner) cleanBlock(p []byte, emit func([]byte)) {
	buf := scratches.Get().(*scratch)
	defer scratches.Put(buf)
	if valid := fastutf8.Validate(p); !valid.IsASCII() && (valid.IsInvalid() || indexC1(p) >= 0) {
		buf.decoded = decode(buf.decoded, p)
		p = buf.decoded
	}
	buf.marks = resize(buf.marks, len(p)/groupSize+1)
	if markControls(buf.marks, p) || !c.stripper.idle() {
		buf.stripped = resize(buf.stripped, len(p)+stride)
		p = buf.stripped[:c.stripper.strip(buf.stripped, p, buf.marks)]
	}
	if len(p) > 0 {
		emit(p)
	}
}

func resize[T byte | uint64](buf []T, n int) []T { return slices.Grow(buf[:0], n)[:n] }

// decode rewrites p into buf as valid UTF-8. C1 controls become ASCII ones of
// the same length and effect, so that the stripper need only know those.
func decode(buf, p []byte) []byte {
	buf = resize(buf, len(p)*len(replacement))
	n, _, _ := unicode.UTF8.NewDecoder().Transform(buf, p, true) // fails only for want of room
	rest := buf[:n]
	for i := indexC1(rest); i >= 0; i = indexC1(rest) {
		const stringTerminator = 0x9C
		if rest[i+1] == stringTerminator {
			rest[i], rest[i+1] = esc, '\\'
		} else {
			rest[i], rest[i+1] = 0, 0
		}
		rest = rest[i+2:]
	}
	return buf[:n]
}

// indexC1 returns the offset of the first C1 control in valid UTF-8, or -1.
func indexC1(p []byte) int {
	for at := 0; ; at += 2 {
		i := bytes.IndexByte(p[at:], c1Lead)
		if i < 0 {
			return -1
		}
		if at += i; p[at+1] < 0xA0 {
			return at
		}
	}
}
