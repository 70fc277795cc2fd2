package persist

import (
	"agentfs/core/blobstore"
	"agentfs/core/internal/extent"
)

// Ref is a reference in a position where it stands for an image.
type Ref struct {
	Start, End int    // in the line, inside the quotes
	Name       []byte // what follows blobstore.RefPrefix; it may be no hash
	Form       extent.Form
}

// Refs returns a stored line's references in order.
func Refs(line []byte) []Ref {
	var s scanner
	if !s.scan(line, finding) {
		return nil
	}
	s.sortSites()
	refs := make([]Ref, len(s.sites))
	for i, st := range s.sites {
		at, form := st.inside(), extent.Base64
		if st.kind == siteImageURL {
			form = extent.Text
		}
		refs[i] = Ref{int(at.start), int(at.end), s.bytes(at)[len(blobstore.RefPrefix):], form}
	}
	return refs
}
