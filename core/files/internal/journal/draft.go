package journal

import (
	"bytes"

	"agentfs/core/blobstore"
	"agentfs/core/store"
)

// draft writes text and records beyond the committed end. Its first record is
// left for the caller to write, which commits them all.
type draft struct {
	f       *store.File // nil to work out positions only
	salt    uint64
	records []storedRecord
	end     int64 // of what has been written
	err     error // the first; later steps do nothing
}

func (d *draft) last() *storedRecord { return &d.records[len(d.records)-1] }

func (d *draft) write(p []byte, at int64) {
	if d.err == nil && d.f != nil {
		d.end = max(d.end, at+int64(len(p)))
		d.err = d.f.WriteAllAt(p, at)
	}
}

// continues reports whether text for the presented offset off can join the record.
func (r *record) continues(off int64) bool {
	return r.Flags&flagCut == 0 && r.Shown == 0 && r.Offset+r.Text == off
}

// begin starts a record at the presented offset off.
func (d *draft) begin(off int64) *storedRecord {
	before := d.last()
	before.Flags |= flagMore
	next := storedRecord{record{Flags: before.Flags & flagPatched, Offset: off, Size: before.Size}, before.next()}
	if off < before.Size {
		next.Flags |= flagPatched
	}
	d.records = append(d.records, next)
	return d.last()
}

func (d *draft) recordFor(off int64) *storedRecord {
	if r := d.last(); r.continues(off) {
		return r
	}
	return d.begin(off)
}

func (d *draft) text(p []byte, off int64) {
	if len(p) == 0 {
		return
	}
	r := d.recordFor(off)
	d.write(p, r.textEnd())
	r.Text += int64(len(p))
	r.Size = max(r.Size, off+int64(len(p)))
}

// blob presents shown characters of a blob's base64, after the first skip, at off.
func (d *draft) blob(h blobstore.Hash, size, skip, shown, off int64) {
	r := d.recordFor(off)
	if skip != 0 && r.Text != 0 {
		r = d.begin(off)
	}
	r.Hash, r.BlobSize, r.Skip, r.Shown = h, uint32(size), uint32(skip), uint32(shown)
	r.Size = max(r.Size, off+shown)
}

// resize sets the presented size.
func (d *draft) resize(size int64) {
	r := d.last()
	if size < r.Size {
		r.Flags |= flagCut | flagPatched
	} else if size > r.Size && r.Flags&flagCut != 0 { // or what was cut would show again
		r = d.begin(r.Size)
	}
	r.Size = size
}

// finish writes every record but the first.
func (d *draft) finish() error {
	for i := 1; i < len(d.records); i++ {
		from, r := d.records[i-1].textEnd(), &d.records[i]
		d.write(r.encode(bytes.Repeat([]byte{' '}, int(r.at-from)), d.salt), from)
	}
	return d.err
}
