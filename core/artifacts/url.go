package artifacts

import (
	"net/url"
	"strings"
	"syscall"

	"agentfs/core/jsontree"
	"agentfs/core/store"
)

// address is a parsed internal URL. net/url would not do: ids and queries are
// typed with spaces, brackets and quotes as they are.
type address struct {
	artifact bool
	id       string
	path     []string
	query    *string
}

func (a address) extracts() bool { return len(a.path) > 0 || a.query != nil }

func parseURL(text string) (address, error) {
	var a address
	refuse := func(cause string) (address, error) {
		return address{}, store.Errorf(syscall.EINVAL, "%q: %s", text, cause)
	}
	scheme, rest, _ := strings.Cut(strings.TrimSpace(text), "://")
	switch strings.ToLower(scheme) {
	case "artifact":
		return address{artifact: true, id: strings.TrimSuffix(rest, "/")}, nil
	case "agent":
	default:
		return refuse("a URL starts with artifact:// or agent://")
	}
	rest, query, hasQuery := strings.Cut(rest, "?q=")
	a.id, rest, _ = strings.Cut(rest, "/")
	a.path = strings.FieldsFunc(rest, func(r rune) bool { return r == '/' })
	if hasQuery {
		a.query = &query
	}
	switch {
	case a.id == "":
		return refuse("the output's id is missing")
	case hasQuery && len(a.path) > 0:
		return refuse("a path cannot be combined with ?q=")
	}
	return a, nil
}

// eitherSpelling tries a part of a URL as it is, and then percent-decoded.
func eitherSpelling[T any](part string, try func(string) (T, error)) (T, error) {
	found, err := try(part)
	if decoded, decodeErr := url.PathUnescape(part); err != nil && decodeErr == nil && decoded != part {
		return try(decoded)
	}
	return found, err
}

// extract gives what the mount gives, and JSON where that has a directory.
func (a address) extract(top jsontree.Value) ([]byte, error) {
	if a.query != nil {
		value, err := eitherSpelling(*a.query, top.Query)
		if err != nil {
			return nil, err
		}
		return value.JSON()
	}
	node := jsontree.Node{Value: top}
	for i, part := range a.path {
		if i > 0 && !node.IsDir() {
			return nil, store.Errorf(syscall.ENOTDIR, "%q has nothing below it", strings.Join(a.path[:i], "/"))
		}
		var err error
		if node, err = eitherSpelling(part, func(name string) (jsontree.Node, error) { return node.Value.Lookup(name, i == 0) }); err != nil {
			return nil, err
		}
	}
	if node.IsDir() {
		return node.Value.JSON()
	}
	return node.Bytes()
}
