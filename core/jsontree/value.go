// Package jsontree shows a JSON document as a tree of directories and files.
// One parse builds a compact index, which then serves every name and query. Of
// agentfs it may import only store, for its errors.
package jsontree

import (
	"bytes"
	"hash/maphash"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// document is the source and an index of its objects and arrays. Each has a
// record in the table, which starts with its number of children:
//
//	array:  n, n refs
//	object: n, n pairs of a key's offset and a ref, slots(n) hash slots
//
// A slot holds a pair's position plus one, or 0 when it is free.
type document struct {
	source []byte
	table  []uint32
	seed   maphash.Seed
}

// A ref is a scalar's offset in the source or, with one of these bits, a
// record's offset in the table.
const (
	arrayBit  = 1 << 31
	objectBit = 1 << 30
	kindBits  = arrayBit | objectBit
)

// slots always leaves one free, which ends a search for an absent key.
func slots(members int) int { return members + members/2 + 1 }

// Value is a value in a parsed document. It is immutable, cheap to copy and
// safe for concurrent use. The zero Value is not usable.
type Value struct {
	doc *document
	ref uint32
}

// Footprint returns the bytes of memory that the value's whole document holds.
func (v Value) Footprint() int { return cap(v.doc.source) + 4*cap(v.doc.table) }

func (v Value) isArray() bool     { return v.ref&arrayBit != 0 }
func (v Value) isObject() bool    { return v.ref&objectBit != 0 }
func (v Value) isContainer() bool { return v.ref&kindBits != 0 }

func (v Value) record() []uint32 { return v.doc.table[v.ref&^kindBits:] }

func (v Value) len() int {
	if !v.isContainer() {
		return 0
	}
	return int(v.record()[0])
}

func (v Value) child(i int) Value {
	if v.isArray() {
		return Value{v.doc, v.record()[1+i]}
	}
	return Value{v.doc, v.record()[2+2*i]}
}

// key returns the string that names an object's ith member.
func (v Value) key(i int) Value { return Value{v.doc, v.record()[1+2*i]} }

func (v Value) item(i int) (Value, bool) {
	if !v.isArray() || i < 0 || i >= v.len() {
		return Value{}, false
	}
	return v.child(i), true
}

func (v Value) member(key string) (Value, bool) {
	if !v.isObject() {
		return Value{}, false
	}
	n, record := v.len(), v.record()
	slot := v.doc.find([]byte(key), record[1:], record[1+2*n:][:slots(n)])
	if *slot == 0 {
		return Value{}, false
	}
	return v.child(int(*slot) - 1), true
}

// find returns the slot that has key, or the free one where it would go.
func (d *document) find(key []byte, pairs, slots []uint32) *uint32 {
	for i := int(maphash.Bytes(d.seed, key) % uint64(len(slots))); ; i = (i + 1) % len(slots) {
		if slots[i] == 0 || bytes.Equal(key, Value{d, pairs[2*(slots[i]-1)]}.text()) {
			return &slots[i]
		}
	}
}

// literal returns a scalar as it is in the source, and whether it is a string
// that needs decoding.
func (v Value) literal() (raw []byte, encoded bool) {
	raw = v.doc.source[v.ref:]
	if raw[0] != '"' {
		end := 1
		for end < len(raw) && inBareLiteral(raw[end]) {
			end++
		}
		return raw[:end], false
	}
	for end := 1; ; end++ {
		end += bytes.IndexByte(raw[end:], '"')
		if backslashes := end - len(bytes.TrimRight(raw[:end], `\`)); backslashes%2 == 0 {
			raw = raw[:end+1]
			return raw, bytes.IndexByte(raw, '\\') >= 0 || !utf8.Valid(raw)
		}
	}
}

func inBareLiteral(c byte) bool {
	return 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || c == '.' || c == '-' || c == '+' || c == 'E'
}

// text returns a string's content or another scalar's literal, often as part
// of the source.
func (v Value) text() []byte {
	raw, encoded := v.literal()
	switch {
	case encoded:
		// The syntax has been checked, so an error only tells of a U+FFFD put in.
		text, _ := jsontext.AppendUnquote(nil, raw)
		return text
	case raw[0] == '"':
		return raw[1 : len(raw)-1]
	}
	return raw
}
