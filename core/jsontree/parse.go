package jsontree

import (
	"bytes"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"slices"
	"syscall"

	"github.com/go-json-experiment/json/jsontext"

	"agentfs/core/store"
)

const (
	// MaxSize is the most bytes that Parse takes.
	MaxSize = 128 << 20
	// MaxDepth is how deeply objects and arrays may nest.
	MaxDepth = 512

	headSize = 512
	blank    = " \t\r\n"
)

// ErrNotJSON is what Parse's error wraps when the content is not one JSON
// value. It matches ENOENT, since such an output has no tree.
var ErrNotJSON = store.Errorf(syscall.ENOENT, "not JSON")

// Parse indexes one JSON value, which may have a BOM before it and a Markdown
// fence around it. Of duplicate keys the last value counts. Lone surrogates
// and invalid UTF-8 read as U+FFFD. The result keeps data, which must not change.
func Parse(data []byte) (Value, error) {
	if len(data) > MaxSize {
		return Value{}, store.Errorf(syscall.EFBIG, "JSON extraction takes at most %d MiB", MaxSize>>20)
	}
	content, fence := openFence(data)
	p := parser{
		document: &document{source: data, seed: maphash.MakeSeed()},
		decoder:  newDecoder(content),
		base:     len(data) - len(content),
	}
	ref, err := p.value(0)
	if err != nil {
		return Value{}, err
	}
	if rest := closeFence(data[p.offset():], fence); len(rest) > 0 {
		return Value{}, p.fault(len(data)-len(rest), errors.New("more text after the value"))
	}
	if cap(p.table)-len(p.table) > len(p.table)/8 {
		p.table = slices.Clone(p.table)
	}
	return Value{p.document, ref}, nil
}

// StartsLikeJSON reports whether the first 512 bytes of head could begin an
// object or array that Parse accepts.
func StartsLikeJSON(head []byte) bool {
	content, fence := openFence(head[:min(len(head), headSize)])
	decoder := newDecoder(content)
	if kind := decoder.PeekKind(); kind != '{' && kind != '[' {
		return false
	}
	if err := decoder.SkipValue(); err != nil {
		return errors.Is(err, io.ErrUnexpectedEOF)
	}
	return len(closeFence(content[decoder.InputOffset():], fence)) == 0
}

// openFence skips a BOM and the line that opens a fence. It returns the rest,
// and the fence's character if there is one.
func openFence(data []byte) (content []byte, fence string) {
	content = bytes.TrimLeft(bytes.TrimPrefix(data, []byte("\uFEFF")), blank)
	if bytes.HasPrefix(content, []byte("```")) || bytes.HasPrefix(content, []byte("~~~")) {
		if end := bytes.IndexAny(content, "\r\n"); end >= 0 {
			return content[end:], string(content[:1])
		}
	}
	return content, ""
}

// closeFence skips what may follow the value. As in Markdown, the end of the
// file closes a fence too.
func closeFence(rest []byte, fence string) []byte {
	return bytes.TrimLeft(bytes.TrimLeft(bytes.TrimLeft(rest, blank), fence), blank)
}

func newDecoder(content []byte) *jsontext.Decoder {
	// The decoder reads a bytes.Buffer in place.
	return jsontext.NewDecoder(bytes.NewBuffer(content), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

type parser struct {
	*document
	decoder *jsontext.Decoder
	base    int      // where the decoder's input starts in the source
	pending []uint32 // the children so far of every open container
}

func (p *parser) offset() int { return p.base + int(p.decoder.InputOffset()) }

// value reads a value or a key inside depth containers, and returns its ref.
func (p *parser) value(depth int) (uint32, error) {
	kind := p.decoder.PeekKind()
	if kind != '{' && kind != '[' {
		raw, err := p.decoder.ReadValue()
		if err != nil {
			return 0, p.syntaxFault(err)
		}
		return uint32(p.offset() - len(raw)), nil
	}
	if depth == MaxDepth {
		return 0, store.Errorf(syscall.EFBIG, "JSON extraction takes at most %d levels of nesting", MaxDepth)
	}
	if _, err := p.decoder.ReadToken(); err != nil {
		return 0, p.syntaxFault(err)
	}
	first := len(p.pending)
	for next := p.decoder.PeekKind(); next != '}' && next != ']'; next = p.decoder.PeekKind() {
		ref, err := p.value(depth + 1)
		if err != nil {
			return 0, err
		}
		p.pending = append(grow(p.pending, 1), ref)
	}
	if _, err := p.decoder.ReadToken(); err != nil {
		return 0, p.syntaxFault(err)
	}
	children, record := p.pending[first:], uint32(len(p.table))
	p.pending = p.pending[:first]
	if kind == '{' {
		p.addObject(children)
		return record | objectBit, nil
	}
	p.table = append(append(grow(p.table, 1+len(children)), uint32(len(children))), children...)
	return record | arrayBit, nil
}

// grow makes room for n more by doubling. The smaller steps of append leave
// several times a large table's size as garbage.
func grow(s []uint32, n int) []uint32 {
	if len(s)+n <= cap(s) {
		return s
	}
	return append(make([]uint32, 0, max(len(s)+n, 2*len(s))), s...)
}

// addObject writes an object's record. A repeated key keeps its first place
// and takes its last value.
func (p *parser) addObject(pairs []uint32) {
	record, size := len(p.table), slots(len(pairs)/2)
	p.table = append(append(grow(p.table, 1+len(pairs)+size), 0), pairs...)
	p.table = append(p.table, make([]uint32, size)...)
	index := p.table[len(p.table)-size:]
	unique := pairs[:0]
	for pair := range slices.Chunk(pairs, 2) {
		if slot := p.find(Value{p.document, pair[0]}.text(), unique, index); *slot != 0 {
			unique[2**slot-1] = pair[1]
		} else {
			unique = append(unique, pair...)
			*slot = uint32(len(unique) / 2)
		}
	}
	p.table[record] = uint32(len(unique) / 2)
	if len(unique) < len(pairs) {
		// The number of slots follows from the number of members.
		p.table = p.table[:record]
		p.addObject(unique)
	}
}

func (p *parser) syntaxFault(err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return p.fault(p.base+int(syntax.ByteOffset), syntax.Err)
	}
	return p.fault(len(p.source), errors.New("no value"))
}

func (p *parser) fault(offset int, cause error) error {
	before := p.source[:offset]
	line, column := bytes.Count(before, []byte{'\n'})+1, offset-bytes.LastIndexByte(before, '\n')
	return fmt.Errorf("%w: line %d, column %d: %w", ErrNotJSON, line, column, cause)
}
