package discard

// Overwrites decides which changes through one open file need a version. Each
// truncation does. A write does only if it reaches bytes that the open file has
// neither written itself nor kept before, so many small ones cost one copy.
//
// A change is a write from at to end, or with an end of 0 a truncation to at.
type Overwrites struct {
	own int64 // the bytes before it are the open file's to change
}

// Loses reports whether a change to a file of the given size needs a version first.
func (o *Overwrites) Loses(size, at, end int64) bool {
	if at < size && (end == 0 || min(end, size) > o.own) {
		return true
	}
	if o.own >= size {
		o.own = max(size, end)
	}
	return false
}

// Kept notes that a version was kept for the change.
func (o *Overwrites) Kept(size, at, end int64) {
	if o.own = max(size, end); end == 0 {
		o.own = at
	}
}
