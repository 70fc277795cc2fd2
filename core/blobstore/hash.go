package blobstore

import (
	"crypto/sha256"
	"encoding/hex"
	"log/slog"
)

// Hash is the SHA-256 of a blob's content, and its name.
type Hash [sha256.Size]byte

// Sum returns the name that data is stored under.
func Sum(data []byte) Hash { return sha256.Sum256(data) }

// String returns the hash as 64 lowercase hex digits.
func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// RefPrefix starts a reference, which stands for a blob in a transcript's text.
const RefPrefix = "blob:sha256:"

// RefLength is the length of a reference.
const RefLength = len(RefPrefix) + 2*sha256.Size

// Reference returns the text that stands for the blob.
func (h Hash) Reference() string { return RefPrefix + h.String() }

// LogValue makes every log handler print the hex digits.
func (h Hash) LogValue() slog.Value { return slog.StringValue(h.String()) }

// ParseHash reads exactly 64 lowercase hex digits.
func ParseHash[T string | []byte](text T) (h Hash, ok bool) {
	if len(text) != 2*len(h) {
		return h, false
	}
	for i := range len(text) {
		switch c := text[i]; {
		case '0' <= c && c <= '9':
			h[i/2] = h[i/2]<<4 | (c - '0')
		case 'a' <= c && c <= 'f':
			h[i/2] = h[i/2]<<4 | (c - 'a' + 10)
		default:
			return Hash{}, false
		}
	}
	return h, true
}
