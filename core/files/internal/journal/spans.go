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
	// last is kept out of the tree, which a file that is only appended to never needs.
	last    span
	earlier *btree.BTreeG[span] // by their ends
}

// from yields the spans that end after off, in order and without what lies before it.
func (ss *spans) from(off int64) iter.Seq[span] {
	return func(yield func(span) bool) {
		more := true
		if ss.earlier != nil && off < ss.last.off {
			ss.earlier.AscendGreaterOrEqual(span{end: off + 1}, func(s span) bool {
				more = yield(s.from(max(s.off, off)))
				return more
			})
		}
		if more && ss.last.end > off {
			yield(ss.last.from(max(ss.last.off, off)))
		}
	}
}

// insert adds a span that overlaps no other.
func (ss *spans) insert(s span) {
	if s.end > ss.last.end {
		s, ss.last = ss.last, s
	}
	if s.end == 0 {
		return
	}
	if ss.earlier == nil {
		ss.earlier = btree.NewG(32, func(a, b span) bool { return a.end < b.end })
	}
	ss.earlier.ReplaceOrInsert(s)
}

// take removes and returns the span with the given end.
func (ss *spans) take(end int64) (s span) {
	if end != ss.last.end {
		s, _ = ss.earlier.Delete(span{end: end})
	} else if s, ss.last = ss.last, (span{}); ss.earlier != nil {
		ss.last, _ = ss.earlier.DeleteMax()
	}
	return s
}

// clear makes a hole, and calls hidden with each part that it removes.
func (ss *spans) clear(off, end int64, hidden func(span)) {
	if off >= ss.last.end {
		return
	}
	var ends []int64
	for s := range ss.from(off) {
		if s.off >= end {
			break
		}
		ends = append(ends, s.end)
	}
	for _, at := range ends {
		s := ss.take(at)
		if s.off < off {
			ss.insert(s.to(off))
			s = s.from(off)
		}
		if s.end > end {
			ss.insert(s.from(end))
			s = s.to(end)
		}
		hidden(s)
	}
}

// set lays s over what is there.
func (ss *spans) set(s span, hidden func(span)) {
	if s.off >= s.end {
		return
	}
	ss.clear(s.off, s.end, hidden)
	before := ss.last
	if before.end > s.off && ss.earlier != nil {
		before, _ = ss.earlier.Get(span{end: s.off})
	}
	if before.end == s.off && before.end > 0 && before.from(s.off).to(s.end) == s {
		if before == ss.last {
			ss.last.end = s.end
			return
		}
		s = ss.take(before.end).to(s.end)
	}
	ss.insert(s)
}
