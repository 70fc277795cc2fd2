package history

import (
	"encoding/binary"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode"
	"unicode/utf8"

	"agentfs/core/conversation"
	"agentfs/core/store"
)

// maxWords leaves a bit of a uint64 for each word, and one for all of them as a phrase.
const maxWords = 63

// Query is a search. Only Words must be set.
type Query struct {
	// Words must all be in a page, in any case. Each is taken as it is, and may have spaces.
	Words []string
	// Agent is one of Agents.
	Agent string
	// Project is a name in history/, or an absolute path that the working directory is at or below.
	Project string
	// Since leaves out the conversations whose last turn was before it.
	Since time.Time
	// Role is one of Roles, if the words must be in the text of that role.
	Role string
	// Limit is the most results, or 0 for all.
	Limit int
	// Progress, if set, is told how many bytes of transcripts have been read, and will be.
	Progress func(done, total int64)
}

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

// Unquote removes the double quotes around a phrase. Those around one word stay, since
// it needs none, so they must be meant.
func Unquote(w string) string {
	if len(w) > 2 && w[0] == '"' && strings.IndexByte(w[1:], '"') == len(w)-2 && strings.ContainsFunc(w, unicode.IsSpace) {
		return w[1 : len(w)-1]
	}
	return w
}

// Check says what is wrong with the query, whatever the store holds.
func (q *Query) Check() error {
	bad := func(format string, args ...any) error { return store.Errorf(syscall.EINVAL, format, args...) }
	switch {
	case len(q.Words) == 0 || slices.ContainsFunc(q.Words, func(w string) bool { return strings.TrimSpace(w) == "" }):
		return bad("a word to search for is empty")
	case len(q.Words) > maxWords:
		return bad("a search takes at most %d words; put a longer text in quotes", maxWords)
	case slices.ContainsFunc(q.Words, func(w string) bool { return strings.ContainsAny(w, "\r\n") }):
		return bad("a phrase cannot span lines; give each line as an argument")
	case slices.ContainsFunc(q.Words, func(w string) bool { return !utf8.ValidString(w) }):
		return bad("a word to search for is not UTF-8")
	case q.Agent != "" && q.format() == nil:
		return bad("no agent is called %q: there are %s", q.Agent, strings.Join(Agents(), ", "))
	case q.Role != "" && !slices.Contains(Roles(), q.Role):
		return bad("no role is called %q: there are %s", q.Role, strings.Join(Roles(), ", "))
	case q.Limit < 0:
		return bad("the limit is negative")
	}
	return nil
}

// format also takes an agent's full name, such as claude-code.
func (q *Query) format() *conversation.Format {
	for _, f := range conversation.Formats {
		if name := titleSlug(q.Agent); name == f.Agent || name == titleSlug(f.Label) {
			return f
		}
	}
	return nil
}

func (q *Query) inProject(c *Conversation) bool {
	if strings.HasPrefix(q.Project, "/") {
		return strings.HasPrefix(c.Cwd+"/", strings.TrimSuffix(q.Project, "/")+"/")
	}
	project, _, _ := strings.Cut(strings.TrimPrefix(c.Path, topDir+"/"), "/")
	return q.Project == "" || strings.EqualFold(project, q.Project)
}

// fold returns text in lower case, in dst's memory. Every character keeps its length,
// so that an index into one is an index into the other.
func fold(dst, text []byte) []byte {
	const ones, high = 0x0101010101010101, 0x8080808080808080
	dst = slices.Grow(dst[:0], len(text))[:len(text)]
	for i := 0; i < len(text); {
		// Most text is ASCII, which goes eight bytes at a time.
		for ; i+8 <= len(text); i += 8 {
			v := binary.LittleEndian.Uint64(text[i:])
			if v&high != 0 {
				break
			}
			upper := (v + ones*(0x80-'A')) &^ (v + ones*(0x7f-'Z')) & high
			binary.LittleEndian.PutUint64(dst[i:], v|upper>>2)
		}
		for end := min(i+8, len(text)); i < end; {
			r, size := utf8.DecodeRune(text[i:])
			if lower := unicode.ToLower(unicode.ToUpper(r)); lower != r && utf8.RuneLen(lower) == size {
				utf8.EncodeRune(dst[i:], lower)
			} else {
				copy(dst[i:], text[i:i+size])
			}
			i += size
		}
	}
	return dst
}
