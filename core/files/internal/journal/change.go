package journal

import (
	"errors"
	"math/rand/v2"
	"syscall"

	"agentfs/core/blobstore"
	"agentfs/core/store"
)

// Empty returns the stored form of an empty transcript.
func Empty(mode uint32) []byte { return emptyWith(header{Mode: uint16(mode)}) }

func emptyWith(h header) []byte {
	h.Flags &= headVerbatim
	h.Salt, h.First, h.Hint = rand.Uint64(), firstRecord, firstRecord
	return (&storedRecord{at: firstRecord}).encode(h.encode(), h.Salt)
}

// draft starts a change.
func (j *Journal) draft(f *store.File) (*draft, error) {
	if j.endLost {
		return nil, j.damage
	}
	if err := j.ReleaseTime(f); err != nil {
		return nil, err
	}
	if j.torn { // shorten the record first, or it would present the new bytes as its missing text
		if err := errors.Join(j.rewrite(f, j.last), j.hint(f)); err != nil {
			return nil, err
		}
		j.torn = false
	}
	return &draft{f: f, salt: j.head.Salt, records: []storedRecord{j.last}}, nil
}

// rewrite replaces the last record.
func (j *Journal) rewrite(f *store.File, p storedRecord) error {
	err := f.WriteAllAt(p.encode(nil, j.head.Salt), p.at)
	if err == nil {
		j.apply(p)
	}
	return err
}

func (j *Journal) hint(f *store.File) error {
	head := j.head
	head.Flags, head.Hint = head.Flags&^headKeepsTime, j.last.at
	return j.setHeader(f, head)
}

func (j *Journal) setHeader(f *store.File, head header) error {
	err := f.WriteAllAt(head.encode(), 0)
	if err == nil {
		j.head = head
	}
	return err
}

// ReleaseTime makes the stored file's mtime the presented one again, and moves it.
func (j *Journal) ReleaseTime(f *store.File) error {
	if j.head.Flags&headKeepsTime == 0 {
		return nil
	}
	return j.hint(f)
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
		_ = j.hint(d.f) // an older hint is still correct, and only makes stat slower
	}
	return nil
}

// trim gives back the disk beyond the committed end.
func (j *Journal) trim(f *store.File) {
	if end := j.last.textEnd(); j.stored > end && f.Truncate(end) == nil {
		j.stored = end
	}
}

// Truncate sets the presented size.
func (j *Journal) Truncate(f *store.File, dedup *Deduplicator, size int64) error {
	if size < 0 || size > MaxSize {
		return store.Errorf(syscall.EFBIG, "%s cannot grow past %d bytes", f.Name(), int64(MaxSize))
	}
	if size == 0 {
		if err := f.WriteAllAt(emptyWith(j.head), 0); err != nil {
			return err
		}
		_ = f.Truncate(emptySize) // if it fails, the next write trims
		return j.Refresh(f, nil)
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
	j.reclaim(f, dedup, false)
	return nil
}

// SetMode sets the presented permission bits. It moves the stored file's mtime.
func SetMode(f *store.File, mode uint32) error {
	head, _, err := readHeader(f, nil)
	if err != nil {
		return err
	}
	head.Mode = uint16(mode)
	return f.WriteAllAt(head.encode(), 0)
}

// Exposed reports whether the file ends in a string that a later write may move
// between text and a blob. Before it is synced, such a file needs Protect.
func (j *Journal) Exposed(f *store.File) (bool, error) {
	if j.Verbatim() || j.endLost || j.last.Flags&flagSynced != 0 {
		return false, nil
	}
	held, err := j.heldBefore(f, j.last.Offset+j.last.length())
	return held > 0, err
}

// Protect tells every later writer to sync the exposed string's new form before
// it gives up the old. It moves the stored file's mtime.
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
	h := header{Flags: headVerbatim, Mode: uint16(mode), Salt: rand.Uint64(), First: firstRecord, Hint: firstRecord}
	first := storedRecord{record{Size: size, Text: size}, firstRecord}
	if size <= emptySize {
		return f.WriteAllAt(append(first.encode(h.encode(), h.Salt), moved...), 0)
	}
	first.Offset, first.Text = emptySize, size-emptySize
	d := &draft{f: f, salt: h.Salt, records: []storedRecord{first}}
	d.text(moved, 0)
	if d.finish() == nil {
		d.err = f.Sync()
	}
	d.write(d.records[0].encode(h.encode(), h.Salt), 0)
	if d.err != nil {
		_ = f.Truncate(size)
	}
	return d.err
}
