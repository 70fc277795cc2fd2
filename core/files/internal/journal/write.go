package journal

import (
	"bytes"
	"errors"
	"io"
	"syscall"

	"agentfs/core/blobstore"
	"agentfs/core/store"
)

// midString is how many base64 characters at the end of a write suggest that the
// next write goes on with an image.
const midString = 64

// ErrNeedsStoreLock is what Write returns, with nothing changed, if it may store a blob and
// the caller does not hold the store's shared lock.
var ErrNeedsStoreLock = errors.New("the write needs the store's shared lock")

// Write is one write to a file, which may be tried twice.
type Write struct {
	Data         []byte
	Deduplicator *Deduplicator
	// StoreLocked says that the caller holds the store's shared lock.
	StoreLocked bool

	scanned *chunk // kept for the second try
}

// Write stores w at the presented offset off, whole or not at all.
func (j *Journal) Write(f *store.File, w *Write, off int64) error {
	if off < 0 || off > MaxSize-int64(len(w.Data)) {
		return store.Errorf(syscall.EFBIG, "%s cannot grow past %d bytes", f.Name(), int64(MaxSize))
	}
	if w.scanned == nil {
		w.scanned = scan(w.Data)
	}
	c := w.scanned
	held, err := j.heldBefore(f, off)
	if err != nil {
		return err
	}
	mayStoreBlob := !j.Verbatim() && (c.completesString(held) || len(c.inner) > 0)
	if mayStoreBlob && !w.StoreLocked {
		return ErrNeedsStoreLock
	}
	d, err := j.draft(f)
	if err != nil {
		return err
	}
	if !mayStoreBlob {
		d.text(c.data, off)
	} else if err := j.draftWithBlobs(d, w.Deduplicator, c, off, held); err != nil {
		return err
	}
	if c.lead < len(c.data) { // the string that was synced has ended
		held = 0
		d.records[0].Flags &^= flagSynced
	}
	if err := j.commit(d); err != nil {
		return err
	}
	j.held, j.heldKnown = held+int64(c.trail), true
	j.reclaim(f, w.Deduplicator, j.held >= midString || j.last.Shown > 0)
	return nil
}

// completesString reports whether the chunk ends a string that may become a blob, of
// which held characters are stored already.
func (c *chunk) completesString(held int64) bool {
	return c.lead < len(c.data) && candidate(held+int64(c.lead))
}

// draftWithBlobs drafts a chunk at off, with blobs for its long runs where they can be had.
func (j *Journal) draftWithBlobs(d *draft, dedup *Deduplicator, c *chunk, off, held int64) (err error) {
	done := 0
	if c.completesString(held) {
		if done, err = j.leadToBlob(d, dedup, c, off, held); err != nil {
			return err
		}
	}
	for _, r := range c.inner {
		length := int64(r.end - r.start)
		if !candidate(length) || d.err != nil {
			continue
		}
		if h, size, ok := dedup.toBlob(bytes.NewReader(c.data[r.start:r.end]), length); ok {
			d.text(c.data[done:r.start], off+int64(done))
			d.blob(h, int64(size), 0, length, off+int64(r.start))
			done = r.end
		}
	}
	d.text(c.data[done:], off+int64(done))
	return nil
}

// heldBefore counts the base64 characters, stored as text, that a write at off continues.
func (j *Journal) heldBefore(f *store.File, off int64) (int64, error) {
	if !j.last.continues(off) {
		return 0, nil
	}
	if j.heldKnown {
		return j.held, nil
	}
	var held int64
	for step := int64(256); held < j.last.Text && held <= maxString; step = min(2*step, 1<<20) {
		buf := make([]byte, min(step, j.last.Text-held))
		if _, err := f.ReadAt(buf, j.last.textEnd()-held-int64(len(buf))); err != nil {
			return 0, err
		}
		n := trailing(buf)
		held += int64(n)
		if n < len(buf) {
			break
		}
	}
	j.held, j.heldKnown = held, true
	return held, nil
}

// leadToBlob tries to make a blob of the string that ends in the chunk's leading
// run, and returns how much of the chunk that took.
//
// The held characters are about to be overwritten. So the last record is first
// made to present just those from the blob, which changes nothing that a reader
// sees, whether or not the rest of the write succeeds.
func (j *Journal) leadToBlob(d *draft, dedup *Deduplicator, c *chunk, off, held int64) (int, error) {
	length := held + int64(c.lead)
	text := io.MultiReader(io.NewSectionReader(d.f, j.last.textEnd()-held, held), bytes.NewReader(c.data[:c.lead]))
	h, size, ok := dedup.toBlob(text, length)
	if !ok {
		return 0, nil
	}
	if held == 0 {
		d.blob(h, int64(size), 0, length, off)
		return c.lead, nil
	}
	r := d.last()
	r.Text -= held
	r.Hash, r.BlobSize, r.Shown = h, uint32(size), uint32(held)
	// Text that was synced must not be overwritten before its replacement is durable.
	durable := r.Flags&flagSynced != 0
	if durable {
		if err := dedup.blobs.Sync([]blobstore.Hash{h}); err != nil {
			return 0, err
		}
	}
	if err := j.rewrite(d.f, *r); err != nil {
		return 0, err
	}
	if durable {
		if err := d.f.Sync(); err != nil {
			return 0, err
		}
	}
	r.Shown, r.Size = uint32(length), max(r.Size, off+int64(c.lead))
	return c.lead, nil
}
