package search

import (
	"math"
	"math/bits"
	"time"
	"unicode"
	"unicode/utf8"

	"agentfs/core/history"
)

// A conversation's score is the weighted sum of the relevance of three fields, times a
// factor for its age. The fields are its title, its prompts and replies, and all its text.
// The last is by far the largest. Its small weight lets a search rule out most
// conversations without reading it.
//
// A field's relevance, from 0 to 1, is BM25 plus a part for how close together the words
// are. See Robertson and Zaragoza, "The Probabilistic Relevance Framework: BM25 and Beyond".
const (
	titleWeight = 0.6
	chatWeight  = 1
	pageWeight  = 0.2

	saturation   = 0.5 // BM25's k1, for the weight of one occurrence in a prompt
	lengthEffect = 0.5 // BM25's b

	closenessShare = 0.5
	halfCloseness  = 40.0 // the bytes between two words at which they count half

	// An occurrence counts less at the start of a longer word, and still less within one.
	prefixWeight = 0.5
	infixWeight  = 0.15

	// ageEffect takes about 3% off a week-old conversation, and 8% off a year-old one.
	ageEffect = 0.01
)

var roleWeights = [...]float64{history.NoRole: 0.1, history.ToolRole: 0.15, history.AssistantRole: 0.3, history.UserRole: 1}

// evidence is what one field has of the words.
type evidence struct {
	// found has the words that are in the field, and possible those that the Bloom filters
	// allow anywhere in the conversation's text.
	found, possible wordSet
	// frequency is the weighted number of each word's occurrences. It is nil if none was found.
	frequency []float64
	// closeness is that of the best passage: 1 for all the words side by side in a prompt.
	closeness float64
}

// add counts the hits in one run of folded text.
func (e *evidence) add(m *matcher, folded []byte, hits []hit, weight float64) {
	if len(hits) == 0 {
		return
	}
	if e.frequency == nil {
		e.frequency = make([]float64, len(m.words))
	}
	// recent has each word's wholeness at its latest hit, and lastEnd where that ends.
	recent := make([]float64, len(m.words))
	lastEnd := make([]int, len(m.words))
	for _, h := range hits {
		whole := wholeness(folded, h)
		e.found |= 1 << h.word
		e.frequency[h.word] += weight * whole
		near := 0.0
		for other, otherWhole := range recent {
			if other != h.word {
				gap := float64(max(0, h.start-lastEnd[other]))
				near += min(whole, otherWhole) / (1 + gap/halfCloseness) / float64(len(m.words)-1)
			}
		}
		e.closeness = max(e.closeness, near*math.Sqrt(weight))
		recent[h.word], lastEnd[h.word] = whole, h.end
	}
}

// wholeness returns the weight of a hit by whether it is a whole word.
func wholeness(folded []byte, h hit) float64 {
	switch {
	case withinWord(folded, h.start):
		return infixWeight
	case withinWord(folded, h.end):
		return prefixWeight
	}
	return 1
}

func withinWord(text []byte, at int) bool {
	before, _ := utf8.DecodeLastRune(text[:at])
	after, _ := utf8.DecodeRune(text[at:])
	return isWordRune(before) && isWordRune(after)
}

func isWordRune(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r) }

// ranker scores conversations against the others that a search covers.
type ranker struct {
	// shares are the words' inverse document frequencies, scaled to add up to 1.
	shares []float64
	// meanSize is that of the conversations' text, in each view.
	meanSize [2]float64
	now      time.Time
}

// newRanker takes a word's rarity from the titles, prompts and replies.
func newRanker(m *matcher, all []*candidate) *ranker {
	r := &ranker{shares: make([]float64, len(m.words)), now: time.Now()}
	n, sum := float64(len(all)), 0.0
	for w := range r.shares {
		having := 0.0
		for _, c := range all {
			having += float64((c.title.found | c.chat.found) >> w & 1)
		}
		r.shares[w] = math.Log(1 + (n-having+0.5)/(having+0.5))
		sum += r.shares[w]
	}
	for w := range r.shares {
		r.shares[w] /= sum
	}
	for _, c := range all {
		for view, size := range c.size {
			r.meanSize[view] += float64(size) / n
		}
	}
	return r
}

// relevance takes a field's size as a multiple of the mean.
func (r *ranker) relevance(e evidence, size float64) float64 {
	bm25 := 0.0
	for w, frequency := range e.frequency {
		bm25 += r.shares[w] * frequency / (frequency + saturation*(1-lengthEffect+lengthEffect*size))
	}
	return r.blend(bm25, e.closeness)
}

// maxRelevance is the most that a field can have with only these words.
func (r *ranker) maxRelevance(words wordSet) float64 {
	bm25 := 0.0
	for w, share := range r.shares {
		bm25 += share * float64(words>>w&1)
	}
	return r.blend(bm25, float64(bits.OnesCount64(words)-1)/float64(len(r.shares)-1))
}

func (r *ranker) blend(bm25, closeness float64) float64 {
	if len(r.shares) == 1 {
		return bm25
	}
	return (1-closenessShare)*bm25 + closenessShare*closeness
}

func (r *ranker) viewRelevance(c *candidate, view history.View, e evidence) float64 {
	return r.relevance(e, float64(c.size[view])/max(1, r.meanSize[view]))
}

// upperBound is the most that a candidate can score, by what has been read of it.
func (r *ranker) upperBound(c *candidate) float64 {
	most := r.maxRelevance(c.possible)
	if !c.chatRead {
		return r.score(c, most, most)
	}
	return r.score(c, r.viewRelevance(c, history.Chat, c.chat), most)
}

// score takes the relevance of the conversation's prompts and replies, and of all its text.
func (r *ranker) score(c *candidate, chatRelevance, pageRelevance float64) float64 {
	sum := titleWeight*r.relevance(c.title, 1) + chatWeight*chatRelevance + pageWeight*pageRelevance
	days := max(0, r.now.Sub(c.text.LastTurn).Hours()/24)
	return sum / (1 + ageEffect*math.Log2(1+days))
}
