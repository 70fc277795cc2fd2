package redact

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"agentfs/core/files"
)

const (
	// MinLength is in characters. Anything shorter would also match innocent text.
	MinLength = 8
	// MaxSize is in bytes.
	MaxSize = 16 << 10

	// Filler is valid both in a JSON string and in base64.
	Filler = 'X'
	// maxNesting is how many times over a text may have been escaped: agents store a tool's
	// arguments and results as JSON inside JSON strings.
	maxNesting = 3
	// maxGrowth is the most bytes that one byte of the text takes in any form.
	maxGrowth = 16
)

// Secret is a text to find, in its plain and JSON-escaped forms.
type Secret struct {
	text  string
	forms *regexp.Regexp
	// anchor is a part that is the same in every form. Most input lacks it, and is passed
	// over without the regular expression.
	anchor []byte
}

var alphanumerics = regexp.MustCompile(`[A-Za-z0-9]+`)

// ParseSecret takes the text without a byte order mark and the white space around it.
// Several lines are one text.
func ParseSecret(input []byte) (*Secret, error) {
	text := strings.TrimSpace(strings.TrimPrefix(string(input), "\ufeff"))
	text = strings.ReplaceAll(text, "\r\n", "\n")
	switch {
	case len(input) > MaxSize:
		return nil, fmt.Errorf("the text is longer than %d KiB", MaxSize>>10)
	case !utf8.ValidString(text) || strings.ContainsRune(text, 0):
		return nil, errors.New("the text is not UTF-8")
	case utf8.RuneCountInString(text) < MinLength:
		return nil, fmt.Errorf("the text is too short: with fewer than %d characters it would match innocent text too", MinLength)
	case strings.Trim(text, string(Filler)) == "":
		return nil, errors.New("the text is all filler")
	}
	s := &Secret{text: text}
	for _, run := range alphanumerics.FindAllString(text, -1) {
		if len(run) > len(s.anchor) {
			s.anchor = []byte(run)
		}
	}
	var forms []string
	for nesting := maxNesting; nesting >= 0; nesting-- {
		var form strings.Builder
		for _, r := range text {
			form.WriteString(spellings(r, nesting))
		}
		forms = append(forms, form.String())
	}
	var err error
	s.forms, err = regexp.Compile(strings.Join(slices.Compact(forms), "|"))
	if err != nil {
		return nil, errors.New("the text is too complex to search for") // err would quote it
	}
	return s, nil
}

var shortEscapes = map[rune]string{'\n': "n", '\r': "r", '\t': "t", '\b': "b", '\f': "f"}

// spellings returns a regular expression for a character that has been escaped nesting
// times. Encoders differ in what they escape, and each escapes the others' backslashes.
func spellings(r rune, nesting int) string {
	if alphanumerics.MatchString(string(r)) {
		return string(r)
	}
	backslashes := func(n int) string { return strings.Repeat(`\\`, n) }
	var all []string
	switch short, has := shortEscapes[r]; {
	case nesting > 0 && (r == '"' || r == '\\'):
		all = append(all, backslashes(1<<nesting-1)+regexp.QuoteMeta(string(r)))
	case nesting > 0 && has:
		all = append(all, backslashes(1<<(nesting-1))+short)
	case nesting > 0 && r == '/':
		all = append(all, fmt.Sprintf(`\\{0,%d}/`, 1<<nesting-1))
	default:
		all = append(all, regexp.QuoteMeta(string(r)))
	}
	for level := range nesting {
		var escape string
		for _, unit := range utf16.AppendRune(nil, r) {
			escape += fmt.Sprintf(`%su(?i:%04x)`, backslashes(1<<level), unit)
		}
		all = append(all, escape)
	}
	pattern := "(?:" + strings.Join(all, "|") + ")"
	if r == '\n' {
		return lineBreak(pattern, nesting)
	}
	return pattern
}

// lineBreak returns a regular expression for what stands between two lines of the text.
// Agents store a file that they read or change with a line number, a diff's sign or an
// indent before each line, and a patch as an array of lines.
func lineBreak(newline string, nesting int) string {
	if nesting > 0 {
		quote := spellings('"', nesting-1)
		newline = "(?:" + newline + "|" + quote + ", ?" + quote + ")"
	}
	margin := "[0-9]"
	for _, r := range " \t→:|>+-" {
		margin += "|" + spellings(r, nesting)
	}
	return spellings('\r', nesting) + "?" + newline + "(?:" + margin + ")*"
}

// Mask returns text with filler in the place of the secret, so that it can be printed.
func (s *Secret) Mask(text string) string {
	return s.forms.ReplaceAllStringFunc(text, func(match string) string { return strings.Repeat(string(Filler), len(match)) })
}

// editsIn returns the edits that take the secret out of data, from the offset from on.
func (s *Secret) editsIn(data []byte, from int) (edits []files.Edit) {
	if !bytes.Contains(data[from:], s.anchor) {
		return nil
	}
	for _, at := range s.forms.FindAllIndex(data[from:], -1) {
		start, end := from+at[0], from+at[1]
		edits = append(edits, files.Edit{Off: int64(start), Old: bytes.Clone(data[start:end]), New: fill(data, start, end)})
	}
	return edits
}

// jsonStructure matches where a JSON string ends and more JSON follows.
var jsonStructure = regexp.MustCompile(`(^|[^\\])"[:,}\]]`)

// fill returns the replacement for data[start:end]. Valid JSON stays valid: an escape that
// the match shares with its neighbours stays whole, and so does any structure that it spans.
func fill(data []byte, start, end int) []byte {
	match := data[start:end]
	out := bytes.Repeat([]byte{Filler}, len(match))
	if jsonStructure.Match(match) {
		for i, c := range match {
			out[i] = '1' // valid in a string, and as any other value
			if strings.IndexByte("\"{}[]:, \t\r\n", c) >= 0 && !splitsEscape(data, start+i) {
				out[i] = c
			}
		}
	}
	if splitsEscape(data, start) {
		out[0] = '\\'
	}
	if splitsEscape(data, end) {
		out[len(out)-1] = '\\'
	}
	return out
}

// splitsEscape reports whether data[at] is the second byte of a JSON escape.
func splitsEscape(data []byte, at int) bool {
	backslashes := at - len(bytes.TrimRight(data[:at], `\`))
	return backslashes%2 == 1 && at < len(data) && strings.IndexByte(`"\/bfnrtu`, data[at]) >= 0
}

// scan reads r to its end in overlapping windows, and returns the edits that find gives,
// with offsets in r. A window is the buffer of in. find gets one, and the offset in it from
// which to search.
func (s *Secret) scan(r io.Reader, in *bufio.Reader, find func(window []byte, from int) []files.Edit) (edits []files.Edit, _ error) {
	const lookBehind = 16
	overlap := maxGrowth * len(s.text) // more than the longest match, and than a reference
	in.Reset(r)
	var base int64
	for from := 0; ; from = lookBehind {
		window, err := in.Peek(in.Size())
		limit := len(window)
		if err == nil {
			limit -= overlap
		}
		next := limit
		for _, e := range find(window, from) {
			if int(e.Off) < limit {
				next = max(next, int(e.Off)+len(e.Old))
				e.Off += base
				edits = append(edits, e)
			}
		}
		if err == io.EOF { // a decoder's "unexpected EOF" is damage
			return edits, nil
		} else if err != nil {
			return edits, err
		}
		dropped, _ := in.Discard(next - lookBehind) // those bytes are buffered
		base += int64(dropped)
	}
}
