package journal

import (
	"syscall"

	"agentfs/core/blobstore"
	"agentfs/core/internal/extent"
	"agentfs/core/store"
)

// ReadAt fills p from the presented offset off, and is short only at the end.
func (j *Journal) ReadAt(f *store.File, blobs *extent.Reader, p []byte, off int64) (int, error) {
	p = p[:max(0, min(int64(len(p)), j.last.Size-off))]
	end := off + int64(len(p))
	at := off
	for _, s := range j.spans[j.spans.after(off):] {
		if s = s.from(max(s.off, off)); s.off >= end {
			break
		}
		if s.lost {
			return 0, j.lostError(s.off)
		}
		clear(p[at-off : s.off-off])
		at = min(s.end, end)
		part := p[s.off-off : at-off]
		if n, err := blobs.ReadAt(part, s.stream, &j.index, f, j.last.next()+recordSize); err != nil {
			return 0, err
		} else if n < len(part) {
			return 0, store.Errorf(syscall.EIO, "another program has cut %s", f.Name())
		}
	}
	clear(p[at-off:])
	return len(p), nil
}

// NextData returns the first offset from off on that is not in a hole, or the size.
func (j *Journal) NextData(off int64) int64 {
	if i := j.spans.after(off); i < len(j.spans) {
		return max(off, j.spans[i].off)
	}
	return j.last.Size
}

// NextHole returns the first offset from off on that is in a hole, or the size.
func (j *Journal) NextHole(off int64) int64 {
	for _, s := range j.spans[j.spans.after(off):] {
		if s.off > off {
			break
		}
		off = s.end
	}
	return off
}

// piece is a range of the presented file that is all text, or all one blob.
type piece struct {
	off, length int64
	blob        *extent.Ref // nil for text
	// from is where it starts in the stored file, or in the blob's base64.
	from int64
}

// pieces yields what the file shows, in order.
func (j *Journal) pieces(yield func(piece) bool) { j.piecesFrom(0, yield) }

func (j *Journal) piecesFrom(off int64, yield func(piece) bool) {
	extents := j.index.Extents()
	for _, s := range j.spans[j.spans.after(off):] {
		for s = s.from(max(s.off, off)); !s.lost && s.off < s.end; {
			next, stored, inside := j.index.Locate(s.stream)
			p := piece{off: s.off, length: s.end - s.off, from: stored}
			if next < len(extents) { // an ordinary file has none
				p.length = extents[next].Offset - s.stream
			}
			if inside {
				e := &extents[next]
				p.blob, p.from, p.length = &e.Ref, s.stream-e.Offset, p.length+e.Length
			}
			if p.length = min(p.length, s.end-s.off); !yield(p) {
				return
			}
			s = s.from(s.off + p.length)
		}
	}
}

// Blobs returns the blobs that the file shows, with their sizes.
func (j *Journal) Blobs() map[blobstore.Hash]int64 {
	blobs := map[blobstore.Hash]int64{}
	for p := range j.pieces {
		if p.blob != nil {
			blobs[p.blob.Hash] = p.blob.Size
		}
	}
	return blobs
}
