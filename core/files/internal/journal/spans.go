package journal

import (
	"iter"

	"github.com/google/btree"
)

// span is a range of the presented file and its place in the stream: all that
// the records hold, in their order. A file that was only appended to is one span.
type span struct {
	off, end int64
	stream   int64
	lost     *gap // if its record is damaged
}

// gap is the range of the stored file that unreadable records took.
type gap struct {
	from, to int64
	first    bool // no readable record comes before it
}

func (s span) from(off int64) span { return span{off, s.end, s.stream + off - s.off, s.lost} }
func (s span) to(end int64) span   { return span{s.off, end, s.stream, s.lost} }

// spans do not overlap. What lies between them is a hole. The zero value is empty.
type spans struct {
	byEnd *btree.BTreeG[span]
}

// from yields the spans that end after off, in order and without what lies before it.
func (ss *spans) from(off int64) iter.Seq[span] {
	return func(yield func(span) bool) {
		if ss.byEnd != nil {
			ss.byEnd.AscendGreaterOrEqual(span{end: off + 1}, func(s span) bool { return yield(s.from(max(s.off, off))) })
		}
	}
}

// clear makes a hole, and calls hidden with each part that it removes.
func (ss *spans) clear(off, end int64, hidden func(span)) {
	var overlapping []span
	for s := range ss.from(off) {
		if s.off >= end {
			break
		}
		overlapping = append(overlapping, s)
	}
	for _, s := range overlapping {
		if whole, _ := ss.byEnd.Delete(s); whole.off < off {
			ss.byEnd.ReplaceOrInsert(whole.to(off))
		}
		if s.end > end {
			ss.byEnd.ReplaceOrInsert(s.from(end))
		}
		hidden(s.to(min(s.end, end)))
	}
}

// set lays s over what is there, and joins it to a span that it continues.
func (ss *spans) set(s span, hidden func(span)) {
	if s.off >= s.end {
		return
	}
	if ss.byEnd == nil {
		ss.byEnd = btree.NewG(32, func(a, b span) bool { return a.end < b.end })
	}
	ss.clear(s.off, s.end, hidden)
	if before, ok := ss.byEnd.Get(span{end: s.off}); ok && before.from(s.off).to(s.end) == s {
		ss.byEnd.Delete(before)
		s = before.to(s.end)
	}
	ss.byEnd.ReplaceOrInsert(s)
}
