package jsontree

import (
	"slices"
	"strings"
	"syscall"

	"github.com/go-json-experiment/json/jsontext"

	"agentfs/core/store"
)

// MaxJSONSize is the most bytes that a value may take once indented.
// Indentation can make a deep and wide document hundreds of times larger.
const MaxJSONSize = 256 << 20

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
		return n.Value.jsonSize(0) + 1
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
// LF. Past MaxJSONSize it fails with EFBIG, before it takes the memory.
func (v Value) JSON() ([]byte, error) {
	size := v.jsonSize(0) + 1
	if size > MaxJSONSize {
		return nil, store.Errorf(syscall.EFBIG, "indented, this value has %d bytes; JSON extraction gives at most %d MiB", size, MaxJSONSize>>20)
	}
	return append(v.appendJSON(make([]byte, 0, size), 0), '\n'), nil
}

// jsonSize returns how much appendJSON appends.
func (v Value) jsonSize(depth int) int64 {
	if !v.isContainer() {
		return int64(len(v.scalarJSON()))
	}
	size := int64(len("[]"))
	for i := range v.len() {
		size += int64(len(",")+len(newline(depth+1))) + v.child(i).jsonSize(depth+1)
		if v.isObject() {
			size += int64(len(v.key(i).scalarJSON()) + len(": "))
		}
	}
	if v.len() > 0 {
		size += int64(len(newline(depth)) - len(","))
	}
	return size
}

func (v Value) appendJSON(out []byte, depth int) []byte {
	if !v.isContainer() {
		return append(out, v.scalarJSON()...)
	}
	brackets := "[]"
	if v.isObject() {
		brackets = "{}"
	}
	out = append(out, brackets[0])
	for i := range v.len() {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, newline(depth+1)...)
		if v.isObject() {
			out = append(append(out, v.key(i).scalarJSON()...), ": "...)
		}
		out = v.child(i).appendJSON(out, depth+1)
	}
	if v.len() > 0 {
		out = append(out, newline(depth)...)
	}
	return append(out, brackets[1])
}

// scalarJSON gives a string the same form however the source escaped it.
func (v Value) scalarJSON() []byte {
	raw, encoded := v.literal()
	if encoded {
		raw, _ = jsontext.AppendQuote(nil, v.text()) // the text is valid UTF-8
	}
	return raw
}

var deepestNewline = "\n" + strings.Repeat("  ", MaxDepth)

func newline(depth int) string { return deepestNewline[:1+2*depth] }
