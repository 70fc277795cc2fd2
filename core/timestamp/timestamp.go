// Package timestamp parses times: those in transcripts, and the dates and ages that
// users type. It imports nothing from agentfs.
package timestamp

import (
	"strconv"
	"strings"
	"time"
)

// layouts are ISO 8601 as programs write it, and the date of mail and HTTP.
// Parsing takes a fraction after the seconds of any.
var layouts = func() []string {
	all := []string{time.RFC3339}
	for _, moment := range []string{"2006-01-02T15:04:05", "2006-01-02 15:04:05", "2006-01-02T15:04", "2006-01-02 15:04", "20060102T150405"} {
		for _, zone := range []string{"Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " -0700 MST", ""} {
			all = append(all, moment+zone)
		}
	}
	return append(all, time.RFC1123Z)
}()

// Parse reads a time. As in JavaScript, a time with no zone is local
// and a bare date is UTC.
func Parse(text string) (time.Time, bool) {
	text = strings.ToUpper(strings.TrimSpace(text))
	for _, zone := range []string{" UTC", " GMT"} {
		if rest, ok := strings.CutSuffix(text, zone); ok && !strings.Contains(rest, "+") {
			text = rest + " +0000"
		}
	}
	for _, layout := range layouts {
		if t, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return t, true
		}
	}
	if t, err := time.Parse(time.DateOnly, text); err == nil {
		return t, true
	}
	// From 1973 to 5138, Unix times in seconds and in milliseconds do not overlap.
	switch n, _ := strconv.ParseFloat(text, 64); {
	case 1e8 <= n && n < 1e11:
		return time.UnixMilli(int64(n * 1000)).UTC(), true
	case 1e11 <= n && n < 1e14:
		return time.UnixMilli(int64(n)).UTC(), true
	}
	return time.Time{}, false
}
