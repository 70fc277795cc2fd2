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

type scratch struct{ decoded, stripped []byte }

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// cleaner turns a stream of bytes into plain text in two steps: it decodes
// whole characters, and a stripper removes terminal control from them.
type cleaner struct {
	stripper stripper
	partial  []byte // the start of a character that the next write may finish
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

// clean passes the text in p to emit, in pieces that are valid only during the call.
func (c *cleaner) clean(p []byte, emit func([]byte)) {
	for block := range slices.Chunk(p, blockSize) {
		if len(c.partial) > 0 {
			block = slices.Concat(c.partial, block)
		}
		whole := wholeCharacters(block)
		c.cleanBlock(block[:whole], emit)
		c.partial = append(c.partial[:0], block[whole:]...)
	}
}

// ending returns the text that the stream still owes if it ends here.
func (c *cleaner) ending() string {
	if len(c.partial) == 0 || c.stripper.state.inString() {
		return ""
	}
	return replacement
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
	if !c.stripper.idle() || hasControls(p) {
		buf.stripped = resize(buf.stripped, len(p))
		p = buf.stripped[:c.stripper.strip(buf.stripped, p)]
	}
	if len(p) > 0 {
		emit(p)
	}
}

func resize(buf []byte, n int) []byte { return slices.Grow(buf[:0], n)[:n] }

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
		at += i
		if p[at+1] < 0xA0 {
			return at
		}
	}
}
