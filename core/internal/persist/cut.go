package persist

import (
	"bytes"
	"slices"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	// maxUnits is the longest string that is kept, in UTF-16 code units.
	maxUnits = 500_000

	cutNotice = "[Session persistence truncated large content]"
	cutSuffix = `\n\n` + cutNotice
	keptUnits = maxUnits - len("\n\n"+cutNotice)
)

// cutPoint takes the inside of a valid JSON string and, if its text is over the
// limit, returns how many of its bytes stay.
func cutPoint(raw []byte) (keep int, over bool) {
	for at, units := 0, 0; at < len(raw); {
		size, n := nextChar(raw[at:])
		at, units = at+size, units+n
		if units <= keptUnits {
			keep = at
		} else if units > maxUnits {
			return keep, true
		}
	}
	return 0, false
}

// nextChar measures the first character in bytes and in UTF-16 code units.
func nextChar(raw []byte) (size, units int) {
	const escape = len(`\uXXXX`)
	switch {
	case raw[0] != '\\':
		r, size := utf8.DecodeRune(raw)
		return size, utf16.RuneLen(r)
	case raw[1] != 'u':
		return 2, 1
	case len(raw) >= 2*escape && string(raw[escape:escape+2]) == `\u`:
		high, _ := hex4(raw[2:])
		low, _ := hex4(raw[escape+2:])
		if utf16.DecodeRune(high, low) != utf8.RuneError {
			return 2 * escape, 2
		}
	}
	return escape, 1
}

// imageStarts are the base64 forms of the first bytes of PNG, JPEG, GIF, WebP, TIFF
// in both byte orders, BMP and SVG.
var imageStarts = []string{"iVBORw0KGg", "/9j/", "_9j_", "R0lGOD", "UklGR", "SUkqA", "TU0AK", "Qk", "PHN2Zy"}

// isImage reports whether a long text is an image, of which a part is worth
// nothing: base64 in any alphabet or wrapping, that is declared to be one, starts as
// one, or stands in an image's data URL.
func isImage(text []byte, declared bool) bool {
	if bytes.HasPrefix(text, []byte(urlPrefix)) {
		_, text, declared = bytes.Cut(text, []byte(urlMarker))
	}
	starts := func(start string) bool { return bytes.HasPrefix(text, []byte(start)) }
	return (declared || slices.ContainsFunc(imageStarts, starts)) && len(bytes.TrimLeft(text, base64Characters)) == 0
}

const base64Characters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_=\r\n"
