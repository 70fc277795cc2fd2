package search

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"agentfs/core/history"
	"agentfs/core/sink"
)

const (
	maxExcerpts   = 3
	excerptBefore = 60 // bytes before a match
	excerptAfter  = 100
)

// Excerpt is a part of a line that has some of the words.
type Excerpt struct {
	// Role is one of Roles, or "".
	Role string
	Text string
	// Marks are the start and end in Text of each match, in order and apart.
	Marks [][2]int
	// File is the path in a mount of the page or the attachment, and Line counts from 1 there.
	File string
	Line int
}

// passage is an excerpt that is being considered.
type passage struct {
	role       history.Role
	text       string
	worth      float64
	chunk      int // its index in the Text
	start, end int // in the chunk
	line       int // in the chunk, from 0
}

// excerpter keeps the best passages of one conversation: those with the rarest and the
// most words, and then those that the user wrote.
type excerpter struct {
	shares []float64
	best   []passage // the best first
}

// offer considers the hits that s has for a run of a chunk's text.
func (x *excerpter) offer(s *scratch, chunk int, text []byte, run history.Run) {
	for i, h := range s.hits {
		worth := x.worth(s.folded, s.hits[i:]) + roleWeights[run.Role]/100
		if len(x.best) == maxExcerpts && worth <= x.best[maxExcerpts-1].worth {
			continue
		}
		p := around(text, run.Start+s.original(h.start), run.Start+s.original(h.end))
		p.role, p.worth, p.chunk = run.Role, worth, chunk
		repeats := func(old passage) bool {
			return old.text == p.text || old.chunk == p.chunk && old.start < p.end && p.start < old.end
		}
		if slices.ContainsFunc(x.best, func(old passage) bool { return repeats(old) && old.worth >= worth }) {
			continue
		}
		p.line = bytes.Count(text[:p.start], []byte("\n"))
		x.best = append(slices.DeleteFunc(x.best, repeats), p)
		slices.SortStableFunc(x.best, func(a, b passage) int { return cmp.Compare(b.worth, a.worth) })
		x.best = x.best[:min(len(x.best), maxExcerpts)]
	}
}

// worth adds up the words that an excerpt of the first hit would show from there on.
func (x *excerpter) worth(folded []byte, hits []hit) (sum float64) {
	first := hits[0]
	rest, _, _ := bytes.Cut(folded[first.end:min(len(folded), first.end+excerptAfter)], []byte("\n"))
	var counted wordSet
	for _, h := range hits {
		if h.end > first.end+len(rest) {
			break
		}
		if counted>>h.word&1 == 0 {
			counted |= 1 << h.word
			sum += x.shares[h.word] * wholeness(folded, h)
		}
	}
	return sum
}

// around returns the part of a line around a match.
func around(text []byte, start, end int) passage {
	from, to := max(0, start-excerptBefore), min(len(text), end+excerptAfter)
	from += bytes.LastIndexByte(text[from:start], '\n') + 1
	if lf := bytes.IndexByte(text[end:to], '\n'); lf >= 0 {
		to = end + lf
	}
	var prefix, suffix string
	if from > 0 && text[from-1] != '\n' {
		prefix = "…"
	} else {
		from = start - len(bytes.TrimLeft(text[from:start], " \t"))
	}
	if to < len(text) && text[to] != '\n' {
		suffix = "…"
	}
	// This drops the characters that were cut, and what an attachment has that is not text.
	shown := sink.Clean(strings.ToValidUTF8(string(text[from:to]), ""))
	return passage{text: prefix + shown + suffix, start: from, end: to}
}

// excerpts returns passages as excerpts, in the order of the text.
func (m *matcher) excerpts(text *history.Text, passages []passage) (excerpts []Excerpt) {
	slices.SortFunc(passages, func(a, b passage) int { return cmp.Or(a.chunk-b.chunk, a.start-b.start) })
	for _, p := range passages {
		file, firstLine := text.Locate(text.Chunks[p.chunk])
		excerpts = append(excerpts, Excerpt{Role: p.role.String(), Text: p.text, Marks: m.marks(p.text), File: file, Line: firstLine + p.line})
	}
	return excerpts
}

func (m *matcher) marks(text string) [][2]int {
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	marks := [][2]int{}
	for _, h := range m.find(s, []byte(text), m.all()) {
		// A word can match a part of a character, as f does of a ligature. The mark covers all of it.
		start, end := s.original(h.start), s.original(h.end)
		for !utf8.RuneStart(text[start]) {
			start--
		}
		for end < len(text) && !utf8.RuneStart(text[end]) {
			end++
		}
		if last := len(marks) - 1; last >= 0 && start <= marks[last][1] {
			marks[last][1] = max(marks[last][1], end)
		} else {
			marks = append(marks, [2]int{start, end})
		}
	}
	return marks
}
