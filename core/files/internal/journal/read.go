package journal

import (
	"syscall"

	"agentfs/core/blobstore"
	"agentfs/core/internal/extent"
	"agentfs/core/store"
)

// ReadAt fills p from the presented offset off, and is short only at the end or
// with an error.
func (j *Journal) ReadAt(f *store.File, blobs *extent.Reader, p []byte, off int64) (int, error) {
	p = p[:max(0, min(int64(len(p)), j.last.Size-off))]
	end := off + int64(len(p))
	at := off
	for s := range j.spans.from(off) {
		if s.off >= end {
			break
		}
		clear(p[at-off : s.off-off])
		if s.lost != nil {
			return int(s.off - off), j.lostError(s.off)
		}
		at = min(s.end, end)
		part := p[s.off-off : at-off]
		n, err := blobs.ReadAt(part, s.stream, &j.index, textSource{f, j.pack}, j.last.next()+recordSize)
		if err == nil && n < len(part) {
			err = store.Errorf(syscall.EIO, "another program has cut it short")
		}
		if err != nil {
			return int(s.off-off) + n, err
		}
	}
	clear(p[at-off:])
	return len(p), nil
}

// textSource reads text by its stored offset. Compressed text has the offsets below 0.
type textSource struct {
	f    *store.File
	pack *pack
}

func (t textSource) ReadAt(p []byte, off int64) (int, error) {
	if off < 0 {
		return t.pack.read(t.f, p, off+t.pack.textSize())
	}
	return t.f.ReadAt(p, off)
}

// NextData returns the first offset from off on that is not in a hole, or the size.
func (j *Journal) NextData(off int64) int64 {
	for s := range j.spans.from(off) {
		return s.off
	}
	return j.last.Size
}

// NextHole returns the first offset from off on that is in a hole, or the size.
func (j *Journal) NextHole(off int64) int64 {
	for s := range j.spans.from(off) {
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
	blob        *extent.Ref // a copy, or nil for text
	// from is where it starts in the stored file, or in the blob's base64.
	from int64
	lost *gap // if it is neither
}

// pieces yields what the file shows, in order.
func (j *Journal) pieces(yield func(piece) bool) { j.piecesFrom(0, yield) }

func (j *Journal) piecesFrom(off int64, yield func(piece) bool) {
	extents := j.index.Extents()
	for s := range j.spans.from(off) {
		if s.lost != nil && !yield(piece{off: s.off, length: s.end - s.off, lost: s.lost}) {
			return
		}
		for s.lost == nil && s.off < s.end {
			next, stored, inside := j.index.Locate(s.stream)
			p := piece{off: s.off, length: s.end - s.off, from: stored}
			if next < len(extents) { // an ordinary file has none
				p.length = extents[next].Offset - s.stream
			}
			if inside {
				e := &extents[next]
				p.blob, p.from, p.length = new(e.Ref), s.stream-e.Offset, p.length+e.Length
			}
			p.length = min(p.length, s.end-s.off)
			if !yield(p) {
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
