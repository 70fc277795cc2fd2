package journal

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"syscall"

	"agentfs/core/blobstore"
	"agentfs/core/store"
)

// midString is how many base64 characters at the end of a write suggest that the
// next write goes on with an image.
const midString = 64

// ErrPin is what Write returns, with nothing changed, if it may store a blob and
// the caller does not hold the store's pin.
var ErrPin = errors.New("the write needs the store's pin")

// Empty returns the stored form of an empty transcript.
func Empty(mode uint32) []byte { return emptyWith(header{Mode: uint16(mode)}) }

func emptyWith(h header) []byte {
	h.Salt, h.First, h.Hint = rand.Uint64(), firstRecord, firstRecord
	return (&placed{at: firstRecord}).encode(h.encode(), h.Salt)
}

// draft starts a change.
func (j *Journal) draft(f *store.File) (*draft, error) {
	if j.endLost {
		return nil, j.damage
	}
	if j.torn { // what the record promises must not come true with other bytes
		if err := errors.Join(j.rewrite(f, j.last), j.hint(f)); err != nil {
			return nil, err
		}
		j.torn = false
	}
	return &draft{f: f, salt: j.head.Salt, records: []placed{j.last}}, nil
}

// rewrite replaces the last record.
func (j *Journal) rewrite(f *store.File, p placed) error {
	err := f.WriteAllAt(p.encode(nil, j.head.Salt), p.at)
	if err == nil {
		j.apply(p)
	}
	return err
}

func (j *Journal) hint(f *store.File) error {
	j.head.Hint = j.last.at
	return f.WriteAllAt(j.head.encode(), 0)
}

func (j *Journal) commit(d *draft) error {
	err := d.finish()
	if err == nil {
		err = j.rewrite(d.f, d.records[0])
	}
	j.stored = max(j.stored, d.end)
	if err != nil {
		j.heldKnown = false
		j.trim(d.f)
		return err
	}
	for _, p := range d.records[1:] {
		j.apply(p)
	}
	if len(d.records) > 1 {
		_ = j.hint(d.f) // an older hint is slower, and as right
	}
	return nil
}

// trim gives back the disk beyond the committed end.
func (j *Journal) trim(f *store.File) {
	if end := j.last.textEnd(); j.stored > end && f.Truncate(end) == nil {
		j.stored = end
	}
}

// Write stores a chunk at the presented offset off, whole or not at all. It
// puts strings into blobs only if pinned says that the caller holds the pin.
func (j *Journal) Write(f *store.File, k *Keeper, c *Chunk, off int64, pinned bool) error {
	if off < 0 || off > MaxSize-int64(len(c.data)) {
		return store.Errorf(syscall.EFBIG, "%s cannot grow past %d bytes", f.Name(), int64(MaxSize))
	}
	held, err := j.heldBefore(f, off)
	if err != nil {
		return err
	}
	ends := c.lead < len(c.data)
	lead, inner := ends && candidate(held+int64(c.lead)), c.inner
	if j.head.Verbatim {
		lead, inner = false, nil
	}
	if !pinned && (lead || len(inner) > 0) {
		return ErrPin
	}
	d, err := j.draft(f)
	if err != nil {
		return err
	}
	done := 0
	if lead {
		if done, err = j.keepLead(d, k, c, off, held); err != nil {
			return err
		}
	}
	for _, r := range inner {
		length := int64(r.end - r.start)
		if !candidate(length) || d.err != nil {
			continue
		}
		if h, size, ok := k.keep(bytes.NewReader(c.data[r.start:r.end]), length); ok {
			d.text(c.data[done:r.start], off+int64(done))
			d.blob(h, int64(size), 0, length, off+int64(r.start))
			done = r.end
		}
	}
	d.text(c.data[done:], off+int64(done))
	if ends {
		held = 0
		d.records[0].Flags &^= flagSynced
	}
	if err := j.commit(d); err != nil {
		return err
	}
	j.held, j.heldKnown = held+int64(c.trail), true
	j.tidy(f, k, j.held >= midString)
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

// keepLead tries to make a blob of the string that ends in the chunk's leading
// run, and returns how much of the chunk that took.
//
// The held characters are about to be overwritten. So the last record is first
// made to present just those from the blob, which changes nothing that a reader
// sees, whether or not the rest of the write succeeds.
func (j *Journal) keepLead(d *draft, k *Keeper, c *Chunk, off, held int64) (int, error) {
	length := held + int64(c.lead)
	text := io.MultiReader(io.NewSectionReader(d.f, j.last.textEnd()-held, held), bytes.NewReader(c.data[:c.lead]))
	h, size, ok := k.keep(text, length)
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
		if err := k.blobs.Sync([]blobstore.Hash{h}); err != nil {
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

// Truncate sets the presented size.
func (j *Journal) Truncate(f *store.File, k *Keeper, size int64) error {
	if size < 0 || size > MaxSize {
		return store.Errorf(syscall.EFBIG, "%s cannot grow past %d bytes", f.Name(), int64(MaxSize))
	}
	if size == 0 {
		if err := f.WriteAllAt(emptyWith(j.head), 0); err != nil {
			return err
		}
		_ = f.Truncate(emptySize) // if it fails, the next write trims
		return j.Refresh(f)
	}
	d, err := j.draft(f)
	if err != nil {
		return err
	}
	d.resize(size)
	if err := j.commit(d); err != nil {
		return err
	}
	j.heldKnown = false
	j.tidy(f, k, false)
	return nil
}

// SetMode sets the presented permission bits. It moves the stored file's mtime.
func SetMode(f *store.File, mode uint32) error {
	head, err := readHeader(f)
	if err != nil {
		return err
	}
	head.Mode = uint16(mode)
	return f.WriteAllAt(head.encode(), 0)
}

// Exposed reports whether the file ends in text that a later write may replace
// with a blob. Before it is synced, such a file needs Protect.
func (j *Journal) Exposed(f *store.File) (bool, error) {
	if j.head.Verbatim || j.endLost || j.last.Flags&flagSynced != 0 {
		return false, nil
	}
	held, err := j.heldBefore(f, j.last.Offset+j.last.Text)
	return held > 0, err
}

// Protect tells every later writer to sync the blob that replaces the exposed
// text. It moves the stored file's mtime.
func (j *Journal) Protect(f *store.File) error {
	p := j.last
	p.Flags |= flagSynced
	return j.rewrite(f, p)
}

// SyncBlobs flushes the blobs that were named since the last call.
func (j *Journal) SyncBlobs(blobs *blobstore.Store) error {
	var hashes []blobstore.Hash
	for _, h := range j.index.Hashes(j.synced) {
		if h != (blobstore.Hash{}) {
			hashes = append(hashes, h)
		}
	}
	err := blobs.Sync(hashes)
	if err == nil {
		j.synced = j.last.textAt()
	}
	return err
}

// Wrap turns an ordinary file into a verbatim journal of the same content, in
// place. Only the bytes that the header displaces are moved.
func Wrap(f *store.File, size int64, mode uint32) error {
	moved := make([]byte, min(size, emptySize))
	if _, err := f.ReadAt(moved, 0); err != nil {
		return err
	}
	h := header{Verbatim: true, Mode: uint16(mode), Salt: rand.Uint64(), First: firstRecord, Hint: firstRecord}
	first := placed{record{Size: size, Text: size}, firstRecord}
	if size <= emptySize {
		return f.WriteAllAt(append(first.encode(h.encode(), h.Salt), moved...), 0)
	}
	first.Offset, first.Text = emptySize, size-emptySize
	d := &draft{f: f, salt: h.Salt, records: []placed{first}}
	d.text(moved, 0)
	if d.finish() == nil {
		d.err = f.Sync()
	}
	if d.write(d.records[0].encode(h.encode(), h.Salt), 0); d.err != nil {
		_ = f.Truncate(size)
	}
	return d.err
}
