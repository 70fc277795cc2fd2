package search

import (
	"regexp"
	"slices"
	"strings"
	"syscall"
	"unicode"
	"unicode/utf8"

	"agentfs/core/history"
	"agentfs/core/store"
)

// maxWords lets a uint64 hold a bit for each word.
const maxWords = 63

// Query is a search. Only Words must be set.
type Query struct {
	// Words must all be in a conversation. Each is literal text, and may have spaces.
	Words []string
	Filter
	// Role is one of Roles, if the words must be in the text of that role.
	Role string
	// Limit is the most matches, or 0 for all.
	Limit int
	// NearMisses is the most conversations to return that lack one of the words.
	NearMisses int
	// Progress may be nil.
	Progress history.Progress
}

var roles = map[string]history.Role{"user": history.UserRole, "assistant": history.AssistantRole, "tool": history.ToolRole}

// Roles returns the values of Query.Role.
func Roles() []string { return []string{"user", "assistant", "tool"} }

var word = regexp.MustCompile(`"[^"]*\s[^"]*"(?:\s|$)|\S+`)

// SplitWords splits a query that no shell has split: at spaces, except within a phrase
// that stands in double quotes.
func SplitWords(text string) (words []string) {
	for _, w := range word.FindAllString(text, -1) {
		words = append(words, Unquote(strings.TrimSpace(w)))
	}
	return words
}

// Unquote removes the double quotes around a phrase. Those around a single word stay:
// it needs none, so they are part of what is searched for.
func Unquote(w string) string {
	if len(w) > 2 && w[0] == '"' && strings.IndexByte(w[1:], '"') == len(w)-2 && strings.ContainsFunc(w, unicode.IsSpace) {
		return w[1 : len(w)-1]
	}
	return w
}

func invalid(format string, args ...any) error { return store.Errorf(syscall.EINVAL, format, args...) }

// Check says what is wrong with the query, whatever the store holds.
func (q *Query) Check() error {
	switch {
	case len(q.Words) == 0 || slices.ContainsFunc(q.Words, func(w string) bool { return strings.TrimSpace(w) == "" }):
		return invalid("a word to search for is empty")
	case len(q.Words) > maxWords:
		return invalid("a search takes at most %d words; put a longer text in quotes", maxWords)
	case slices.ContainsFunc(q.Words, func(w string) bool { return strings.ContainsAny(w, "\r\n") }):
		return invalid("a phrase cannot span lines; give each line as an argument")
	case slices.ContainsFunc(q.Words, func(w string) bool { return !utf8.ValidString(w) }):
		return invalid("a word to search for is not UTF-8")
	case q.Role != "" && !slices.Contains(Roles(), q.Role):
		return invalid("no role is called %q: there are %s", q.Role, strings.Join(Roles(), ", "))
	case q.Limit < 0:
		return invalid("the limit is negative")
	}
	return q.Filter.Check()
}
