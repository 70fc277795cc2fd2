package journal

import (
	"bytes"
	"errors"
	"io"
	"syscall"

	"agentfs/core/blobstore"
	"agentfs/core/internal/b64"
	"agentfs/core/internal/extent"
	"agentfs/core/store"
)

// midString is how many base64 characters at the end of a write suggest that the
// next write goes on with an image.
const midString = 64

// ErrPin is what Write returns, with nothing changed, if it may store a blob and
// the caller does not hold the store's pin.
var ErrPin = errors.New("the write needs the store's pin")

// Write is one write to a file, which may be tried twice.
type Write struct {
	Data         []byte
	Deduplicator *Deduplicator
	Blobs        *extent.Reader
	// Pinned says that the caller holds the store's pin.
	Pinned bool

	scanned *chunk // an end of Data
}

// rest returns the data after the first n bytes.
func (w *Write) rest(n int) *chunk {
	if w.scanned == nil || len(w.scanned.data) != len(w.Data)-n {
		w.scanned = scan(w.Data[n:])
	}
	return w.scanned
}

// Write stores w at the presented offset off, whole or not at all.
func (j *Journal) Write(f *store.File, w *Write, off int64) (err error) {
	if off < 0 || off > MaxSize-int64(len(w.Data)) {
		return store.Errorf(syscall.EFBIG, "%s cannot grow past %d bytes", f.Name(), int64(MaxSize))
	}
	matched := 0
	if j.last.guessed(off) {
		if !w.Pinned && int64(len(w.Data)) > j.last.unshown()+b64.MinLength {
			return ErrPin // likely, and it saves comparing twice
		}
		if matched, err = j.followGuess(f, w.Blobs, w.Data); err != nil {
			return err
		}
	}
	c := w.rest(matched)
	held, err := j.heldBefore(f, off)
	if err != nil {
		return err
	}
	p := j.plan(w.Deduplicator, c, held)
	if !w.Pinned && (p.lead || len(p.inner) > 0 || p.guessing) {
		return ErrPin
	}
	d, err := j.draft(f)
	if err != nil {
		return err
	}
	if r := d.last(); matched > 0 {
		off += int64(matched)
		r.Shown, r.Size = r.Shown+uint32(matched), max(r.Size, off)
	}
	if err := j.store(d, w, p, off); err != nil {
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

// plan lists the runs of a chunk that may become blobs.
type plan struct {
	*chunk
	held int64
	// lead is set if the held characters and the leading run make a whole string.
	lead  bool
	inner []run
	// guess is for the trailing run, if guessing.
	guess    guess
	guessing bool
}

func (j *Journal) plan(dedup *Deduplicator, c *chunk, held int64) plan {
	p := plan{chunk: c, held: held}
	if j.Verbatim() {
		return p
	}
	ends := c.lead < len(c.data)
	p.lead, p.inner = ends && candidate(held+int64(c.lead)), c.inner
	if c.trail >= b64.MinLength && (ends || held == 0) {
		p.guess, p.guessing = dedup.guessFor(c.data[len(c.data)-c.trail:])
	}
	return p
}

// store drafts a chunk at off, with blobs for the planned runs where they can be had.
func (j *Journal) store(d *draft, w *Write, p plan, off int64) (err error) {
	done := 0
	if p.lead {
		if done, err = j.leadToBlob(d, w.Deduplicator, p.chunk, off, p.held); err != nil {
			return err
		}
	}
	blob := func(r run, h blobstore.Hash, size int64) {
		d.text(p.data[done:r.start], off+int64(done))
		d.blob(h, size, 0, int64(r.end-r.start), off+int64(r.start))
		done = r.end
	}
	for _, r := range p.inner {
		if length := int64(r.end - r.start); candidate(length) && d.err == nil {
			if h, size, ok := w.Deduplicator.toBlob(bytes.NewReader(p.data[r.start:r.end]), length); ok {
				blob(r, h, int64(size))
			}
		}
	}
	if tail := (run{len(p.data) - p.trail, len(p.data)}); p.guessing {
		w.Blobs.Close() // a blob that it holds open may have been swept
		if p.guess.matches(w.Blobs, p.data[tail.start:], 0) {
			blob(tail, p.guess.hash, p.guess.size)
		}
	}
	d.text(p.data[done:], off+int64(done))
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
		if held += int64(n); n < len(buf) {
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
	// What an fsync has promised must stay on the disk at every moment.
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
