package journal

import (
	"slices"
	"sort"
)

// span is a range of the presented file and its place in the stream: all that
// the records hold, in their order. A file that was only appended to is one span.
type span struct {
	off, end int64
	stream   int64
	lost     bool // its record is damaged
}

func (s span) from(off int64) span { return span{off, s.end, s.stream + off - s.off, s.lost} }
func (s span) to(end int64) span   { return span{s.off, end, s.stream, s.lost} }

// spans are sorted and do not overlap. What lies between them is a hole.
type spans []span

// after returns the index of the first span that ends after off.
func (ss spans) after(off int64) int {
	return sort.Search(len(ss), func(i int) bool { return ss[i].end > off })
}

// clear makes a hole, and calls hidden with each part that it removes.
func (ss *spans) clear(off, end int64, hidden func(span)) {
	all := *ss
	first := all.after(off)
	last := first
	var kept []span
	for ; last < len(all) && all[last].off < end; last++ {
		s := all[last]
		if s.off < off {
			kept, s = append(kept, s.to(off)), s.from(off)
		}
		if s.end > end {
			kept, s = append(kept, s.from(end)), s.to(end)
		}
		hidden(s)
	}
	*ss = slices.Replace(all, first, last, kept...)
}

// set lays s over what is there.
func (ss *spans) set(s span, hidden func(span)) {
	if s.off >= s.end {
		return
	}
	ss.clear(s.off, s.end, hidden)
	i := ss.after(s.off)
	if i > 0 {
		if before := &(*ss)[i-1]; before.end == s.off && before.from(s.off).to(s.end) == s {
			before.end = s.end
			return
		}
	}
	*ss = slices.Insert(*ss, i, s)
}
