package conversation

import (
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"

	"agentfs/core/timestamp"
)

// maxMembers bounds what is held of an object. No known record comes near it.
const maxMembers = 256

// object is a JSON object, parsed one level deep. Records vary between agents
// and versions, so a member that is absent or of another type reads as empty.
type object []member

type member struct {
	key   string
	value gjson.Result
}

func parseObject(raw string) object { return objectOf(gjson.Parse(raw)) }

func objectOf(v gjson.Result) object {
	if !v.IsObject() {
		return nil
	}
	o := make(object, 0, 8)
	v.ForEach(func(key, value gjson.Result) bool {
		o = append(o, member{key.Str, value})
		return len(o) < maxMembers
	})
	return o
}

// get returns the first of these members that exists.
func (o object) get(keys ...string) gjson.Result {
	for _, key := range keys {
		for i := len(o) - 1; i >= 0; i-- {
			if o[i].key == key {
				return o[i].value
			}
		}
	}
	return gjson.Result{}
}

func (o object) object(key string) object { return objectOf(o.get(key)) }

// str returns the first of these members that is a string with something in it.
func (o object) str(keys ...string) string {
	for _, key := range keys {
		if s := o.get(key).Str; s != "" {
			return s
		}
	}
	return ""
}

// time returns the timestamp, or zero.
func (o object) time() (t time.Time) {
	switch v := o.get("timestamp"); {
	case v.Type == gjson.Number && v.Num < 1e8: // too early for seconds
		t = time.UnixMilli(max(0, v.Int()))
	case v.Exists():
		t, _ = timestamp.Parse(v.String())
	}
	return t.UTC()
}

// elements calls each for an array's elements, or for any other value itself.
func elements(v gjson.Result, each func(gjson.Result)) {
	switch {
	case v.IsArray():
		v.ForEach(func(_, element gjson.Result) bool {
			each(element)
			return true
		})
	case v.Type != gjson.Null:
		each(v)
	}
}

// joinedText returns the text of a string or of a list of blocks.
func joinedText(content gjson.Result) string {
	var texts []string
	blocks(content, func(_ string, b object) {
		if text := b.str("text"); text != "" {
			texts = append(texts, strings.TrimSuffix(text, "\n"))
		}
	})
	return strings.Join(texts, "\n")
}

func isUUID(text string) bool { return len(text) == 36 && uuid.Validate(text) == nil }
