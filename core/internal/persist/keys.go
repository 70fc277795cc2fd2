package persist

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"

	"agentfs/core/internal/b64"
)

// key is an object key that some rule looks at.
type key uint8

const (
	keyOther key = iota
	keyTransient
	keyType
	keyData
	keyResult
	keyMimeType
	keyMediaType // the other spellings of mimeType
	keyImage
	keyImageURL
	keyContent
	keyImages // also "frames"
	keyLineCount
	keyThinkingSignature
	keyTextSignature
	keyThoughtSignature
	keyEncryptedContent
	keyCompaction
	keyCount
)

func classify(name []byte) key {
	switch string(name) {
	case "partialJson", "jsonlEvents":
		return keyTransient
	case "type":
		return keyType
	case "data":
		return keyData
	case "result":
		return keyResult
	case "mimeType":
		return keyMimeType
	case "media_type", "mediaType", "mime_type":
		return keyMediaType
	case "image", "b64_json":
		return keyImage
	case "image_url":
		return keyImageURL
	case "content":
		return keyContent
	case "images", "frames":
		return keyImages
	case "lineCount":
		return keyLineCount
	case "thinkingSignature":
		return keyThinkingSignature
	case "textSignature":
		return keyTextSignature
	case "thoughtSignature":
		return keyThoughtSignature
	case "encrypted_content":
		return keyEncryptedContent
	case "anthropicCompaction":
		return keyCompaction
	}
	return keyOther
}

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
