// Package b64 converts canonical base64, the only kind that can be stored
// decoded and come back the same, with vector instructions. It imports
// nothing of agentfs.
package b64

import (
	"bytes"

	"github.com/segmentio/asm/base64"
)

// MinLength is the length from which base64 text is worth a blob.
const MinLength = 1024

// EncodedLen returns the length of the text for n bytes.
func EncodedLen(n int64) int64 { return (n + 2) / 3 * 4 }

// Encode fills dst, which has EncodedLen(len(src)) bytes.
func Encode(dst, src []byte) { base64.StdEncoding.Encode(dst, src) }

// Decode decodes text into buf, which it grows if needed. It reports false
// unless encoding the result gives text again: padded, unwrapped, in the
// standard alphabet and with no stray bits in the last character.
func Decode(buf, text []byte) (data []byte, ok bool) {
	if len(text) == 0 || len(text)%4 != 0 {
		return buf, false
	}
	// The vector code stores whole registers.
	if need := len(text)/4*3 + 32; cap(buf) < need {
		buf = make([]byte, need)
	}
	n, err := base64.StdEncoding.Decode(buf[:cap(buf)], text)
	// Skipped line breaks show as a shorter result.
	if err != nil || EncodedLen(int64(n)) != int64(len(text)) {
		return buf, false
	}
	var last [4]byte
	Encode(last[:], buf[(n-1)/3*3:n])
	return buf[:n], bytes.HasSuffix(text, last[:])
}
