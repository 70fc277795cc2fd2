package history

import (
	"time"

	"github.com/tidwall/gjson"
)

// maxMembers bounds what is held of an object. No known entry comes near it.
const maxMembers = 256

// object is a JSON object, parsed one level deep. Entries vary between agents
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

func (o object) get(key string) gjson.Result {
	for i := len(o) - 1; i >= 0; i-- {
		if o[i].key == key {
			return o[i].value
		}
	}
	return gjson.Result{}
}

// str returns the first of these members that is a string with something in it.
func (o object) str(keys ...string) string {
	for _, key := range keys {
		if s := o.get(key).Str; s != "" {
			return s
		}
	}
	return ""
}

// time returns the timestamp, which is RFC 3339 or Unix milliseconds.
func (o object) time() time.Time {
	v := o.get("timestamp")
	if v.Type == gjson.Number {
		return time.UnixMilli(v.Int()).UTC()
	}
	return v.Time().UTC()
}

// message returns the message in an entry, or the entry if it is a bare message.
func (o object) message() object {
	if kind := o.str("type"); kind != "" && kind != "message" {
		return nil
	}
	if o.str("role") != "" {
		return o
	}
	return objectOf(o.get("message"))
}

// model returns provider/model.
func (o object) model() string {
	provider, model := o.str("provider"), o.str("model", "modelId")
	if provider == "" || model == "" {
		return model
	}
	return provider + "/" + model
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
