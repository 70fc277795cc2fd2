package persist

import (
	"slices"

	"agentfs/core/internal/extent"
)

// RefPrefix starts a reference to a blob.
const RefPrefix = "blob:sha256:"

// Ref is a reference in a position where it stands for an image.
type Ref struct {
	Start, End int    // in the line, inside the quotes
	Name       []byte // what follows RefPrefix; it may be no hash
	Form       extent.Form
}

// RefFinder finds references. It keeps its buffers from call to call; the zero
// value is ready.
type RefFinder struct {
	scanner scanner
	refs    []Ref
}

// Find returns a stored line's references in order, valid until the next call.
func (f *RefFinder) Find(line []byte) []Ref {
	s := &f.scanner
	if !s.scan(line, finding) {
		return nil
	}
	s.sortSites()
	f.refs = slices.Grow(f.refs[:0], len(s.sites))
	for _, st := range s.sites {
		at, form := st.inside(), extent.Base64
		if st.kind == siteImageURL {
			form = extent.Text
		}
		f.refs = append(f.refs, Ref{int(at.start), int(at.end), s.bytes(at)[len(RefPrefix):], form})
	}
	return f.refs
}
