package history

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"agentfs/core/internal/cache"
)

// A page's score is the mean weight of the best place of each word, plus a bonus for
// the words as a phrase and one for how often they occur, less a penalty for age that
// reaches about 2 after a year.
const (
	titleWeight = 4 // and a role weighs its value, from 0 to 3
	phraseBonus = 1
	countBonus  = 0.5 // at enoughHits of each word
	enoughHits  = 8
	ageScale    = 0.25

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

	worth  int
	offset int64 // in the body
}

type matcher struct {
	// words are folded. If there are several, the last is all of them as a phrase.
	words    [][]byte
	required int
	role     role // noRole for any
	// possible has, for the chunks that are in a filter, a bit for each word that may be there.
	possible map[uint64]uint64
}

type scratch struct {
	buf    cache.Buffer
	folded []byte
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func newMatcher(q Query) *matcher {
	m := &matcher{required: len(q.Words), role: role(slices.Index(roleNames[:], q.Role))}
	for _, w := range q.Words {
		m.words = append(m.words, fold(nil, []byte(w)))
	}
	if m.required > 1 {
		m.words = append(m.words, bytes.Join(m.words, []byte(" ")))
	}
	return m
}

func (m *matcher) all() uint64 { return 1<<m.required - 1 }

func (m *matcher) mayBeIn(c chunk) uint64 {
	if words, filtered := m.possible[c.Blob.ID]; filtered {
		return words
	}
	return 1<<len(m.words) - 1
}

// wordsIn returns a bit for each word that folded text has.
func (m *matcher) wordsIn(text []byte) (found uint64) {
	for i, w := range m.words {
		if bytes.Contains(text, w) {
			found |= 1 << i
		}
	}
	return found
}

// consider returns nil if the page cannot match.
func (m *matcher) consider(c *Conversation, now time.Time) *candidate {
	body := c.Page.body.Load()
	if body == nil {
		return nil
	}
	var inTitle, inTop, inBody uint64
	if m.role == noRole {
		text := fold(nil, []byte(c.Title+"\n"+c.ID+"\n"+c.Cwd+"\n"+c.Branch))
		if inTop = m.wordsIn(text); inTop != 0 {
			inTitle = m.wordsIn(text[:len(c.Title)])
		}
	}
	for _, piece := range body.Chunks {
		inBody |= m.mayBeIn(piece)
	}
	if (inTop|inBody)&m.all() != m.all() {
		return nil
	}
	found := &candidate{Result: Result{Conversation: c, Latest: cmp.Or(body.Totals.Latest, c.Modified).UTC()}, body: body, inTitle: inTitle, inTop: inTop}
	found.agePenalty = ageScale * math.Log2(1+max(0, now.Sub(found.Latest).Hours()/24))
	best := slices.Repeat([]hits{{enoughHits, cmp.Or(m.role, userRole)}}, len(m.words))
	found.bound = m.score(found, best)
	return found
}

// hits are the lines that have one word.
type hits struct {
	count int
	best  role
}

func (m *matcher) score(c *candidate, found []hits) float64 {
	sum := 0.0
	for i, h := range found[:m.required] {
		weight := float64(h.best)
		if c.inTitle>>i&1 != 0 {
			weight = titleWeight
		}
		sum += weight + countBonus*math.Log2(float64(1+min(h.count, enoughHits)))/math.Log2(1+enoughHits)
	}
	sum /= float64(m.required)
	if len(found) > m.required && (found[m.required].count > 0 || c.inTitle>>m.required != 0) {
		sum += phraseBonus
	}
	return sum - c.agePenalty
}

// match reads a candidate's text and sets its score and excerpts. whole is false if the
// cache has lost some of the text.
func (m *matcher) match(c *candidate, from *cache.Cache) (matched, whole bool) {
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	// The chunks with the most words go first, so that a page without the rarest is given up early.
	chunks := slices.Clone(c.body.Chunks)
	slices.SortStableFunc(chunks, func(a, b chunk) int { return bits.OnesCount64(m.mayBeIn(b)) - bits.OnesCount64(m.mayBeIn(a)) })
	later := make([]uint64, len(chunks)+1)
	for i, piece := range slices.Backward(chunks) {
		later[i] = later[i+1] | m.mayBeIn(piece)
	}
	found, have := make([]hits, len(m.words)), c.inTop
	c.Excerpts = nil
	for i, piece := range chunks {
		if (have|later[i])&m.all() != m.all() {
			return false, true
		}
		wanted := m.mayBeIn(piece)
		for w, h := range found {
			if h.count >= enoughHits && h.best == cmp.Or(m.role, userRole) {
				wanted &^= 1 << w
			}
		}
		if wanted == 0 {
			continue
		}
		text, runs, ok := piece.read(from, &s.buf)
		if !ok {
			return false, false
		}
		s.folded = fold(s.folded, text)
		for w := range m.words {
			if wanted>>w&1 == 0 {
				continue
			}
			m.find(s.folded, runs, w, &found[w], func(at int, whose role) {
				have |= 1 << w
				m.addExcerpt(c, text, s.folded, at, len(m.words[w]), whose, piece.End-int64(piece.Size))
			})
		}
	}
	slices.SortFunc(c.Excerpts, func(a, b Excerpt) int { return cmp.Compare(a.offset, b.offset) })
	c.score = m.score(c, found)
	return have&m.all() == m.all(), true
}

// find counts the lines that have a word, and passes on those that add to the score.
func (m *matcher) find(folded, runs []byte, word int, h *hits, each func(at int, whose role)) {
	whose := noRole
	for at := 0; ; {
		next := bytes.Index(folded[at:], m.words[word])
		if next < 0 {
			return
		}
		at += next
		runEnd := len(folded)
		for ; len(runs) >= 4; runs = runs[4:] {
			run := binary.LittleEndian.Uint32(runs)
			if start := int(run >> roleBits); start > at {
				runEnd = start
				break
			}
			whose = role(run & (1<<roleBits - 1))
		}
		if whose == headingRole || m.role != noRole && whose != m.role || h.count >= enoughHits && whose <= h.best {
			at = runEnd
			continue
		}
		h.count, h.best = h.count+1, max(h.best, whose)
		each(at, whose)
		at += bytes.IndexByte(folded[at:], '\n') // every chunk ends with one
	}
}

// addExcerpt keeps the best few: those with the most words, and then the highest role.
func (m *matcher) addExcerpt(c *candidate, text, folded []byte, at, length int, whose role, chunkStart int64) {
	from, to := max(0, at-excerptBefore), min(len(text), at+length+excerptAfter)
	from += bytes.LastIndexByte(text[from:at], '\n') + 1
	if lf := bytes.IndexByte(text[at:to], '\n'); lf >= 0 {
		to = at + lf
	}
	for !utf8.RuneStart(text[from]) {
		from++
	}
	for to < len(text) && !utf8.RuneStart(text[to]) {
		to--
	}
	e := Excerpt{Role: roleNames[whose], offset: chunkStart + int64(at), worth: 4*bits.OnesCount64(m.wordsIn(folded[from:to])) + int(whose)}
	if len(c.Excerpts) == maxExcerpts && e.worth <= c.Excerpts[maxExcerpts-1].worth {
		return
	}
	if from > 0 && text[from-1] != '\n' {
		e.Text = "…"
	} else {
		from = at - len(bytes.TrimLeft(text[from:at], " \t"))
	}
	if e.Text += string(text[from:to]); to < len(text) && text[to] != '\n' {
		e.Text += "…"
	}
	if slices.ContainsFunc(c.Excerpts, func(old Excerpt) bool {
		near := old.offset >= chunkStart+int64(from) && old.offset < chunkStart+int64(to)
		return near || old.Text == e.Text && old.worth >= e.worth
	}) {
		return
	}
	e.Marks = m.marks(e.Text)
	c.Excerpts = append(c.Excerpts, e)
	slices.SortStableFunc(c.Excerpts, func(a, b Excerpt) int { return b.worth - a.worth })
	c.Excerpts = c.Excerpts[:min(len(c.Excerpts), maxExcerpts)]
}

func (m *matcher) marks(text string) (marks [][2]int) {
	folded := string(fold(nil, []byte(text)))
	for at := range folded {
		for _, w := range m.words {
			if !strings.HasPrefix(folded[at:], string(w)) {
				continue
			}
			if last := len(marks) - 1; last >= 0 && at <= marks[last][1] {
				marks[last][1] = max(marks[last][1], at+len(w))
			} else {
				marks = append(marks, [2]int{at, at + len(w)})
			}
		}
	}
	return marks
}
