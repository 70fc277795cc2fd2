package persist

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// reference applies the rules of docs/store.md from the top down, with
// encoding/json. It shares no code and no constant with the package.
type reference struct {
	// inline leaves images in place, which gives a line as it reads back.
	inline bool
	blobs  []string
	cuts   []string
}

// element is a part of an object or an array, with the bytes around it.
type element struct {
	key                      string
	lead, name, value, trail string // name runs up to the value
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

const whiteSpace = " \t\r\n"

func elementsOf(raw string) (list []element) {
	dec := json.NewDecoder(strings.NewReader(raw))
	must(dec.Token())
	for at := 1; dec.More(); {
		var e element
		if raw[0] == '{' {
			e.key = must(dec.Token()).(string)
		}
		var value json.RawMessage
		must(0, dec.Decode(&value))
		end := int(dec.InputOffset())
		before := raw[at : end-len(value)]
		e.name = strings.TrimLeft(before, whiteSpace)
		e.lead, e.value = strings.TrimSuffix(before, e.name), string(value)
		e.trail = raw[end : end+strings.IndexAny(raw[end:], ",]}")]
		list, at = append(list, e), end+len(e.trail)+1
	}
	return list
}

func textOf(raw string) (text string, ok bool) {
	if !strings.HasPrefix(raw, `"`) {
		return "", false
	}
	must(0, json.Unmarshal([]byte(raw), &text))
	return text, true
}

func (r *reference) line(line string) string {
	body := strings.TrimPrefix(line, "\ufeff")
	if !json.Valid([]byte(body)) {
		return line
	}
	value := strings.Trim(body, whiteSpace)
	stored, _ := r.value(value, "", "")
	return strings.Replace(line, value, stored, 1)
}

func (r *reference) value(raw, under, arrayUnder string) (stored string, changed bool) {
	switch raw[0] {
	case '{':
		return r.object(raw, under, arrayUnder)
	case '"':
		return r.text(raw, under)
	case '[':
		var parts []string
		for _, e := range elementsOf(raw) {
			value, c := r.value(e.value, "", under)
			parts, changed = append(parts, e.lead+value+e.trail), changed || c
		}
		if changed {
			return "[" + strings.Join(parts, ",") + "]", true
		}
	}
	return raw, false
}

func (r *reference) blob(content, text string) (string, bool) {
	r.blobs = append(r.blobs, content)
	if r.inline {
		return `"` + text + `"`, true
	}
	return fmt.Sprintf(`"blob:sha256:%x"`, sha256.Sum256([]byte(content))), true
}

func (r *reference) image(raw string) (string, bool) {
	text, _ := textOf(raw)
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil || len(text) < 1024 || base64.StdEncoding.EncodeToString(data) != text {
		return raw, false
	}
	return r.blob(string(data), text)
}

var (
	anImage   = regexp.MustCompile(`^(data:image/[^,]*;base64,|iVBORw0KGg|/9j/|R0lGOD|UklGR|Qk)[-\w+/=\r\n]*$`)
	allBase64 = regexp.MustCompile(`^[-\w+/=\r\n]*$`)
)

func (r *reference) text(raw, under string) (string, bool) {
	const suffix = "\n\n[Session persistence truncated large content]"
	text, _ := textOf(raw)
	if under == "image_url" && strings.HasPrefix(text, "data:image/") && strings.Contains(text, ";base64,") {
		if strings.ContainsFunc(text, func(c rune) bool { return c < ' ' || c > '~' || c == '"' || c == '\\' }) {
			return raw, false
		}
		return r.blob(text, text)
	}
	units := utf16.Encode([]rune(text))
	if len(units) <= 500_000 || slices.Contains([]string{"thinkingSignature", "textSignature", "thoughtSignature"}, under) {
		return raw, false
	}
	if anImage.MatchString(text) || (under == "image" || under == "b64_json") && allBase64.MatchString(text) {
		return raw, false
	}
	r.cuts = append(r.cuts, text)
	units = units[:500_000-len(suffix)]
	if units[len(units)-1]&0xfc00 == 0xd800 {
		units = units[:len(units)-1]
	}
	end := 1
	for _, c := range utf16.Decode(units) {
		switch {
		case strings.HasPrefix(raw[end:], `\u`):
			end += 6 * utf16.RuneLen(c)
		case raw[end] == '\\':
			end += 2
		default:
			_, size := utf8.DecodeRuneInString(raw[end:])
			end += size
		}
	}
	return raw[:end] + strconv.Quote(suffix)[1:], true
}

func (r *reference) object(raw, under, arrayUnder string) (stored string, changed bool) {
	list := elementsOf(raw)
	last := map[string]*element{}
	for i := range list {
		last[list[i].key] = &list[i]
	}
	get := func(key string) (string, bool) {
		if last[key] == nil {
			return "", false
		}
		return textOf(last[key].value)
	}
	kind, _ := get("type")
	mime, _ := get("mimeType")
	signed := under == "anthropicCompaction" || kind == "anthropicCompaction" || kind == "anthropicServerTool"
	if key, ok := map[string]string{
		"thinking": "thinkingSignature", "text": "textSignature", "toolCall": "thoughtSignature",
		"redactedThinking": "data", "reasoning": "encrypted_content",
	}[kind]; ok {
		proof, _ := get(key)
		signed = signed || proof != ""
	}
	gallery := arrayUnder == "images" || arrayUnder == "frames"
	_, hasData := get("data")
	_, hasResult := get("result")
	hasData = hasData && (kind == "image" && (gallery || arrayUnder == "content") || gallery && strings.HasPrefix(strings.ToLower(mime), "image/"))
	hasResult = hasResult && kind == "image_generation_call"

	for i := range list {
		var c bool
		switch e := &list[i]; {
		case isTransient(*e):
			c = true
		case signed:
		case hasData && e == last["data"], hasResult && e == last["result"]:
			e.value, c = r.image(e.value)
		case e == last["data"] && (kind == "image" || strings.HasPrefix(strings.ToLower(mime), "image/")) && e.value[0] == '"':
			e.value, c = r.value(e.value, "image", "")
		default:
			e.value, c = r.value(e.value, e.key, "")
		}
		changed = changed || c
	}
	if !changed {
		return raw, false
	}
	if content, ok := get("content"); ok && !signed && last["lineCount"] != nil && strings.ContainsAny(last["lineCount"].value[:1], "-0123456789") {
		last["lineCount"].value = strconv.Itoa(strings.Count(content, "\n") + 1)
	}
	return joinMembers(list), true
}

func isTransient(e element) bool { return e.key == "partialJson" || e.key == "jsonlEvents" }

// joinMembers leaves out each transient member with the comma before it or, where
// no member is kept before it, with the comma after it.
func joinMembers(list []element) string {
	out := bytes.NewBufferString("{" + list[0].lead)
	kept := false
	for i, e := range list {
		switch {
		case !isTransient(e):
			if kept {
				out.WriteString("," + e.lead)
			}
			out.WriteString(e.name + e.value + e.trail)
			kept = true
		case kept || i == len(list)-1:
			out.WriteString(e.trail)
		}
	}
	return out.String() + "}"
}
