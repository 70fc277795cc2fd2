// Package persist holds oh-my-pi's rules that turn a session's lines into their
// stored form, and finds the blob references in stored lines. It splices byte ranges
// and never encodes a line again, so every byte that no rule touches stays, and a
// stored line passes through unchanged. It may import blobstore and core/internal.
//
// Keys and values are compared after their escapes are decoded. If a key is
// repeated, its last value decides what kind of object it is. A line that is not
// JSON, or nests deeper than 10,000, is stored as it came.
//
// # Dropped keys
//
// Members named partialJson or jsonlEvents are removed at any depth, each with one comma.
//
// # Images
//
// These strings go to a blob, and blob:sha256:<hash> takes their place:
//
//   - data, in an element of a content array that has "type":"image"
//   - data, in an element of an images or frames array that has that type or a
//     mimeType starting with image/ in either case
//   - result, beside "type":"image_generation_call"
//   - image_url, in any object, if it starts with data:image/ and contains ;base64,
//
// The first three must be canonical base64 of at least 1,024 characters: standard
// alphabet, padded, on one line, with no stray bits. The blob has the decoded bytes.
// Base64 that is spelled with \/ or \u escapes counts, and reads back without them.
//
// A URL is stored as text, whatever its length. One that needs JSON escapes or is not
// printable ASCII stays in the line, so that a blob's size gives its size in the line.
// If oh-my-pi stored such a URL, it reads back escaped, and the transcript's reported
// size is short by those escapes until the first read of it.
//
// On reading, only a reference in one of these places is replaced. The same
// characters in a prompt, a signed block or a damaged line are text. A reference
// reads as itself if its hash is not 64 lowercase hex digits or its blob is missing.
//
// # Long strings
//
// Any other string value may have 500,000 UTF-16 code units. A longer one keeps its
// first 499,953, or 499,952 if that would halve a surrogate pair, and ends in
// "\n\n[Session persistence truncated large content]". Keys are not shortened, nor
// are thinkingSignature, textSignature and thoughtSignature. The original is saved as
// UTF-8, with U+FFFD for a lone surrogate or an invalid byte, under the line's number
// at that moment and the first 12 digits of its SHA-256.
//
// An image is never cut. Where oh-my-pi would not restore a reference, it stays in
// the line. A string counts as an image if it is base64, in either alphabet and
// wrapped or not, and
//
//   - stands in a data:image/ URL, or starts as PNG, JPEG, GIF, WebP, TIFF, BMP or SVG does;
//   - or is the value of image or b64_json;
//   - or is the data beside "type":"image", or beside a mimeType, mime_type, mediaType
//     or media_type that starts with image/.
//
// If a rule changed anything within an object that has a string content and a numeric
// lineCount, the count becomes the number of LFs in the stored content, plus one.
//
// # Signed blocks
//
// A provider checks these objects when they are sent back, so nothing inside them is
// moved, cut or recounted. Only a dropped key directly in the block is removed.
//
//	type                  signed when this is a non-empty string
//	thinking              thinkingSignature
//	text                  textSignature
//	toolCall              thoughtSignature
//	redactedThinking      data
//	reasoning             encrypted_content
//	anthropicServerTool   always
//	anthropicCompaction   always, as is any value of a key with that name
package persist
