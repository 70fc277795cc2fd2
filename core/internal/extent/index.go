// Package extent presents a stored file in which some ranges stand for blobs.
// It knows nothing of how those ranges look: sessions and the files/ tree find
// them by their own rules, and share the arithmetic and the reading. It may import
// core/blobstore, core/store and core/internal/b64.
package extent

import (
	"sort"

	"agentfs/core/blobstore"
	"agentfs/core/internal/b64"
)

// Form says how a blob is presented.
type Form uint8

const (
	// Base64 presents the blob encoded.
	Base64 Form = iota
	// Text presents the blob as it is, inside a JSON string. Reading one that
	// needs escapes there fails with a *StaleError.
	Text
	// Escaped presents the blob as the content of a JSON string. Its Length
	// comes from EscapedLength.
	Escaped
)

// Ref is a range of the stored file that is presented as a blob.
type Ref struct {
	Start, End int64 // in the stored file
	Hash       blobstore.Hash
	Size       int64 // of the blob
	Length     int64 // as presented
	Form       Form
}

// NewRef returns the Ref for a blob in the form Base64 or Text.
func NewRef(start, end int64, hash blobstore.Hash, size int64, form Form) Ref {
	ref := Ref{Start: start, End: end, Hash: hash, Size: size, Length: size, Form: form}
	if form == Base64 {
		ref.Length = b64.EncodedLen(size)
	}
	return ref
}

// Extent is a Ref with its place in the presented file.
type Extent struct {
	Ref
	Offset int64
}

// Index maps presented offsets to stored bytes and blobs. What lies between the
// refs is presented as it is stored. The zero value is empty; the caller locks.
type Index struct {
	extents []Extent
}

// Add appends a ref, which must lie after all others.
func (x *Index) Add(ref Ref) {
	x.extents = append(x.extents, Extent{ref, x.Size(ref.Start)})
}

// Cut forgets the refs that end after the stored offset.
func (x *Index) Cut(stored int64) {
	x.extents = x.extents[:sort.Search(len(x.extents), func(i int) bool { return x.extents[i].End > stored })]
}

// Size returns the presented size for a stored size that covers all refs.
func (x *Index) Size(stored int64) int64 {
	if len(x.extents) == 0 {
		return stored
	}
	last := &x.extents[len(x.extents)-1]
	return last.Offset + last.Length + stored - last.End
}

// Extents returns the refs in order. The slice is the index's own.
func (x *Index) Extents() []Extent { return x.extents }

// Hashes returns the blobs of the refs that end after the stored offset.
func (x *Index) Hashes(stored int64) []blobstore.Hash {
	var hashes []blobstore.Hash
	for i := len(x.extents) - 1; i >= 0 && x.extents[i].End > stored; i-- {
		hashes = append(hashes, x.extents[i].Hash)
	}
	return hashes
}

// Locate finds a presented offset. next is the first extent that ends after it,
// or len(Extents()). If the offset lies inside that extent, stored is the
// extent's Start; otherwise it is the same byte's offset in the stored file.
func (x *Index) Locate(off int64) (next int, stored int64, inside bool) {
	next = sort.Search(len(x.extents), func(i int) bool { return x.extents[i].Offset+x.extents[i].Length > off })
	switch {
	case next < len(x.extents) && off >= x.extents[next].Offset:
		return next, x.extents[next].Start, true
	case next == 0:
		return 0, off, false
	}
	before := &x.extents[next-1]
	return next, before.End + off - before.Offset - before.Length, false
}
