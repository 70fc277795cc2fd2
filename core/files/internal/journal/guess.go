package journal

import (
	"bytes"

	"agentfs/core/blobstore"
	"agentfs/core/internal/b64"
	"agentfs/core/internal/extent"
	"agentfs/core/store"
)

// Most images repeat. When an unfinished string starts like a known blob, the
// last record presents it from that blob at once, and each later write is only
// compared with it. No text is written, read back or decoded. Every byte is
// compared before it is acknowledged, so a wrong guess costs only time.

// guess is the blob that a string with some start turned out to be last time.
type guess struct {
	hash blobstore.Hash
	size int64
}

// guessFor returns the blob to compare with a string of at least b64.MinLength.
func (dedup *Deduplicator) guessFor(text []byte) (g guess, ok bool) {
	var buf [b64.MinLength]byte
	if start, decoded := b64.Decode(buf[:0], text[:b64.MinLength]); decoded {
		g.hash, g.size, ok = dedup.blobs.LastStartingWith(start)
	}
	return g, ok
}

// matches reports whether text is the blob's base64 from the offset from on.
func (g guess) matches(blobs *extent.Reader, text []byte, from int64) bool {
	var index extent.Index
	index.Add(extent.NewRef(0, 0, g.hash, g.size, extent.Base64))
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	for len(text) > 0 {
		n, err := blobs.ReadAt(w.text[:min(len(text), decodeStep)], from, &index, nil, 0)
		if err != nil || n == 0 || !bytes.Equal(w.text[:n], text[:n]) {
			return false
		}
		text, from = text[n:], from+int64(n)
	}
	return true
}

// guessed reports whether a write at off goes on with a string that the record
// presents from a blob.
func (r *record) guessed(off int64) bool {
	return r.Flags&flagCut == 0 && r.Shown > 0 && r.Skip == 0 && r.Offset+r.length() == off
}

// unshown counts the characters of the record's blob that it does not present yet.
func (r *record) unshown() int64 { return b64.EncodedLen(int64(r.BlobSize)) - int64(r.Shown) }

// followGuess returns how much of data the last record's blob goes on with. If
// the string takes another course, it becomes text again.
func (j *Journal) followGuess(f *store.File, blobs *extent.Reader, data []byte) (int, error) {
	n := int(min(int64(len(data)), j.last.unshown()))
	if (n == len(data) || notBase64[data[n]] != 0) &&
		(guess{j.last.Hash, int64(j.last.BlobSize)}).matches(blobs, data[:n], int64(j.last.Shown)) {
		return n, nil
	}
	d, err := j.draft(f)
	if err != nil {
		return 0, err
	}
	r := d.last()
	off, end := r.Offset+r.Text, r.Offset+r.length()
	r.Hash, r.BlobSize, r.Shown = blobstore.Hash{}, 0, 0
	for buf := make([]byte, decodeStep); off < end; off += decodeStep {
		text := buf[:min(end-off, decodeStep)]
		if _, err := j.ReadAt(f, blobs, text, off); err != nil {
			return 0, nil // a lost blob must not stop what follows it from being written
		}
		d.text(text, off)
	}
	if d.err == nil && r.Flags&flagSynced != 0 {
		d.err = f.Sync()
	}
	j.heldKnown = false
	return 0, j.commit(d)
}
