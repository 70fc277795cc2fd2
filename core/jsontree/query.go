package jsontree

import (
	"regexp"
	"strings"
	"syscall"

	"github.com/go-json-experiment/json/jsontext"

	"agentfs/core/store"
)

// stepSyntax captures a step's bare key, index or quoted key.
var stepSyntax = regexp.MustCompile(
	`^(?:\.([\pL\pM\pN_-]+)|\.?\[\s*(?:(\d+)|("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'))\s*\])`)

// requote turns the inside of either kind of quotes into a JSON string's.
var requote = strings.NewReplacer(`\\`, `\\`, `\"`, `\"`, `\'`, `'`, `"`, `\"`)

// step selects an object's key, an array's index or, for a form like .0, either.
type step struct {
	key    string
	hasKey bool
	index  int // negative for none
}

// Query returns the value at a path of .key, [n], ["key"] and ['key'] steps.
// The first dot is optional, .0 indexes an array too, and quoted keys take
// JSON's escapes. An absent value is ENOENT, and a bad query EINVAL.
func (v Value) Query(q string) (Value, error) {
	steps, err := parseQuery(q)
	if err != nil {
		return Value{}, err
	}
	for _, s := range steps {
		var ok bool
		if s.hasKey && v.isObject() {
			v, ok = v.member(s.key)
		} else {
			v, ok = v.item(s.index)
		}
		if !ok {
			return Value{}, absent(q)
		}
	}
	return v, nil
}

func parseQuery(q string) ([]step, error) {
	rest := "." + strings.TrimPrefix(q, ".")
	if rest == "." {
		return nil, nil
	}
	var steps []step
	for rest != "" {
		match := stepSyntax.FindStringSubmatch(rest)
		if match == nil {
			return nil, store.Errorf(syscall.EINVAL, `bad query %q: expected .key, [n] or ["key"] at %q`, q, rest)
		}
		rest = rest[len(match[0]):]
		switch bare, number, quoted := match[1], match[2], match[3]; {
		case bare != "":
			steps = append(steps, step{key: bare, hasKey: true, index: index(bare)})
		case number != "":
			steps = append(steps, step{index: index(number)})
		default:
			key, err := jsontext.AppendUnquote(nil, `"`+requote.Replace(quoted[1:len(quoted)-1])+`"`)
			if err != nil {
				return nil, store.Errorf(syscall.EINVAL, "bad query %q: %q is not a valid string", q, quoted)
			}
			steps = append(steps, step{key: string(key), hasKey: true, index: -1})
		}
	}
	return steps, nil
}
