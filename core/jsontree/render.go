package jsontree

import (
	"slices"
	"strings"
	"syscall"

	"github.com/go-json-experiment/json/jsontext"

	"agentfs/core/store"
)

// maxJSONSize is the most bytes that a value may take once indented.
// Indentation can make a deep and wide document hundreds of times larger.
const maxJSONSize = 256 << 20

// Node is a file or directory in the tree.
type Node struct {
	Value Value
	// AsJSON makes the node a file with the value as JSON.
	AsJSON bool
}

// IsDir reports whether the node is a directory.
func (n Node) IsDir() bool { return !n.AsJSON && n.Value.isContainer() }

// Size returns the length of a file without building it, or 0 for a directory.
func (n Node) Size() int64 {
	switch {
	case n.AsJSON:
		return n.Value.jsonSize()
	case n.IsDir():
		return 0
	}
	return int64(len(n.Value.text())) + 1
}

// Bytes returns a file's content: JSON, or a scalar as jq -r prints it. It
// fails as Value.JSON does, and with EISDIR for a directory.
func (n Node) Bytes() ([]byte, error) {
	switch {
	case n.AsJSON:
		return n.Value.JSON()
	case n.IsDir():
		return nil, store.Errorf(syscall.EISDIR, "an object or array is a directory: add .json to read it")
	}
	return slices.Concat(n.Value.text(), []byte{'\n'}), nil
}

// JSON returns the value indented by two, with keys in their order and a final
// LF. Past maxJSONSize it fails with EFBIG, before it takes the memory.
func (v Value) JSON() ([]byte, error) {
	size := v.jsonSize()
	if size > maxJSONSize {
		return nil, store.Errorf(syscall.EFBIG, "indented, this value has %d bytes; JSON extraction gives at most %d MiB", size, maxJSONSize>>20)
	}
	out := make([]byte, 0, size)
	v.render(0, func(piece string) { out = append(out, piece...) })
	return append(out, '\n'), nil
}

// jsonSize returns the length of what JSON returns.
func (v Value) jsonSize() int64 {
	size := int64(len("\n"))
	v.render(0, func(piece string) { size += int64(len(piece)) })
	return size
}

// render passes the value's indented JSON to emit, piece by piece.
func (v Value) render(depth int, emit func(string)) {
	if !v.isContainer() {
		emit(v.scalarJSON())
		return
	}
	brackets := "[]"
	if v.isObject() {
		brackets = "{}"
	}
	emit(brackets[:1])
	for i := range v.len() {
		if i > 0 {
			emit(",")
		}
		emit(newline(depth + 1))
		if v.isObject() {
			emit(v.key(i).scalarJSON() + ": ")
		}
		v.child(i).render(depth+1, emit)
	}
	if v.len() > 0 {
		emit(newline(depth))
	}
	emit(brackets[1:])
}

// scalarJSON gives a string the same form however the source escaped it.
func (v Value) scalarJSON() string {
	raw, encoded := v.literal()
	if encoded {
		raw, _ = jsontext.AppendQuote(nil, v.text()) // the text is valid UTF-8
	}
	return string(raw)
}

var deepestNewline = "\n" + strings.Repeat("  ", MaxDepth)

func newline(depth int) string { return deepestNewline[:1+2*depth] }
