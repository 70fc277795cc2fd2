package jsontree

import (
	"errors"
	"net/url"
	"strconv"
	"strings"
	"syscall"
	"unicode/utf8"

	"agentfs/core/store"
)

const (
	jsonSuffix = ".json"
	// maxName leaves room for the suffix in a file name of 255 bytes.
	maxName = 255 - len(jsonSuffix)
	// A longer name is cut to keptOfLongName bytes, followed by cutMark and
	// the member's position in its object.
	keptOfLongName = 200
	cutMark        = "%~"
	emptyName      = "%"
)

var escaper = strings.NewReplacer("%", "%25", "/", "%2F", "\x00", "%00")

// Entry is a name in a directory.
type Entry struct {
	Name  string
	IsDir bool
}

// Entries lists an object's or array's children in order, with <name>.json
// after each directory unless a key has that name.
//
// In a name, "%", "/" and NUL are percent-encoded, as are the keys "." and
// "..", and the empty key is "%". A name of over 250 bytes is cut to 200,
// followed by "%~" and the member's position.
func (v Value) Entries() []Entry {
	entries := make([]Entry, 0, v.len())
	for i := range v.len() {
		name, isDir := v.name(i), v.child(i).isContainer()
		entries = append(entries, Entry{name, isDir})
		if !isDir {
			continue
		}
		twin := name + jsonSuffix
		if _, taken := v.listed(twin); !taken {
			entries = append(entries, Entry{Name: twin})
		}
	}
	return entries
}

// Lookup resolves a file name: as a key or index, then as one with ".json"
// added and then, if v is the top of the tree, as a query. It fails with
// ENOENT, or EINVAL for a bad query that starts with ".", "[" or "?q=".
func (v Value) Lookup(name string, top bool) (Node, error) {
	// Listed names come first, so that no key hides another's escaped form.
	for _, find := range []func(string) (Value, bool){v.listed, v.member} {
		if child, ok := find(name); ok {
			return Node{Value: child}, nil
		}
		if stem, ok := strings.CutSuffix(name, jsonSuffix); ok {
			if child, ok := find(stem); ok {
				return Node{Value: child, AsJSON: true}, nil
			}
		}
	}
	if top && name != "" {
		query, marked := strings.CutPrefix(name, "?q=")
		found, err := v.Query(query)
		if err == nil {
			return Node{Value: found, AsJSON: true}, nil
		}
		if errors.Is(err, syscall.EINVAL) && (marked || name[0] == '.' || name[0] == '[') {
			return Node{}, err
		}
	}
	return Node{}, absent(name)
}

func absent(name string) error { return store.Errorf(syscall.ENOENT, "no value at %q", name) }

// name returns the file name of the ith child.
func (v Value) name(i int) string {
	if v.isArray() {
		return strconv.Itoa(i)
	}
	key := v.key(i).text()
	name := escape(string(key[:min(len(key), maxName+1)]))
	if len(name) <= maxName {
		return name
	}
	end := keptOfLongName
	for !utf8.RuneStart(name[end]) {
		end--
	}
	return name[:end] + cutMark + strconv.Itoa(i)
}

func escape(key string) string {
	switch key {
	case "":
		return emptyName
	case ".", "..":
		return strings.Repeat("%2E", len(key))
	}
	return escaper.Replace(key)
}

// listed is the inverse of name.
func (v Value) listed(name string) (Value, bool) {
	if v.isArray() {
		return v.item(index(name))
	}
	if name == emptyName {
		return v.member("")
	}
	if _, position, cut := strings.Cut(name, cutMark); cut {
		if i := index(position); i >= 0 && i < v.len() && v.name(i) == name {
			return v.child(i), true
		}
		return Value{}, false
	}
	key, err := url.PathUnescape(name)
	if err != nil || len(name) > maxName || escape(key) != name {
		return Value{}, false
	}
	return v.member(key)
}

// index reads a number in its one plain form, and is negative for anything else.
func index(name string) int {
	if i, err := strconv.Atoi(name); err == nil && strconv.Itoa(i) == name {
		return i
	}
	return -1
}
