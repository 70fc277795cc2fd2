package persist

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"agentfs/core/internal/b64"
)

// ruleKeys are the keys whose values decide which rules apply to an object.
var ruleKeys = [...]string{
	"type", "data", "result", "content", "lineCount",
	"mimeType", "mime_type", "mediaType", "media_type",
	"thinkingSignature", "textSignature", "thoughtSignature", "encrypted_content",
}

// members holds an object's value for each of ruleKeys. Of two, the last counts.
type members [len(ruleKeys)]span

func (m *members) set(key []byte, value span) {
	if i := slices.Index(ruleKeys[:], string(key)); i >= 0 {
		m[i] = value
	}
}

// get takes one of ruleKeys.
func (m *members) get(key string) span { return m[slices.Index(ruleKeys[:], key)] }

func isOneOf(text []byte, names ...string) bool { return slices.Contains(names, string(text)) }

// unquote returns the text of a valid JSON string. It is a part of quoted unless
// there are escapes.
func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	// The only error left is a lone surrogate or bad UTF-8, which become U+FFFD.
	text, _ := jsontext.AppendUnquote(make([]byte, 0, len(quoted)), quoted)
	return text
}

// longestKey bounds a key that starts a rule, with every letter written \uXXXX.
const longestKey = 6 * len("partialJson")

// mayChange reports whether a rule could touch the line. Most lines are cleared
// by a look at what stands before each colon, which is far cheaper than a parse.
func mayChange(line []byte) bool {
	if len(line) > maxUnits {
		return true
	}
	for at := 0; ; at++ {
		next := bytes.IndexByte(line[at:], ':')
		if next < 0 {
			return false
		}
		at += next
		end := at - 1
		for end > 0 && isSpace(line[end]) {
			end--
		}
		if end < 1 || line[end] != '"' || line[end-1] == '\\' {
			continue
		}
		start := end - 1
		for start > 0 && line[start] != '"' && end-start <= longestKey {
			if line[start] == '\\' {
				return true
			}
			start--
		}
		switch string(line[start+1 : end]) {
		case "partialJson", "jsonlEvents", "image_url":
			return true
		case "data", "result":
			if len(line)-at > b64.MinLength {
				return true
			}
		}
	}
}

func isSpace(c byte) bool { return c <= ' ' && (c == ' ' || c == '\t' || c == '\r' || c == '\n') }
