package persist

import (
	"bytes"
	"cmp"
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
	f.refs = f.refs[:0]
	if !f.scanner.scan(line) {
		return nil
	}
	for _, st := range f.scanner.sites {
		if st.kind != siteImage && st.kind != siteImageURL {
			continue
		}
		ref := Ref{Start: st.start + 1, End: st.end - 1, Form: extent.Base64}
		if st.kind == siteImageURL {
			ref.Form = extent.Text
		}
		var ok bool
		if ref.Name, ok = bytes.CutPrefix(line[ref.Start:ref.End], []byte(RefPrefix)); ok {
			f.refs = append(f.refs, ref)
		}
	}
	slices.SortFunc(f.refs, func(a, b Ref) int { return cmp.Compare(a.Start, b.Start) })
	return f.refs
}
