package journal

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"syscall"

	"agentfs/core/blobstore"
	"agentfs/core/internal/extent"
	"agentfs/core/store"
)

// The text of a record with flagTable is a table, twice over. It lists the frames
// before the record, and then where their text and the blobs go.

const (
	// skipSize is the header of the zstd frame that makes a decoder pass over the records.
	skipSize  = 8
	skipMagic = 0x184D2A50
	// maxTable bounds what a table may make a reader allocate.
	maxTable = 256 << 20
)

// part says that a hole, then text from the frames, then a range of a blob's
// base64 come next in the file. In the frames a reference stands for that range.
type part struct {
	hole, text            int64
	shown, skip, blobSize int64
	hash                  blobstore.Hash
}

type table struct {
	frames []frame
	parts  []part
}

func (t *table) encode() []byte {
	var out []byte
	put := func(numbers ...int64) {
		for _, n := range numbers {
			out = binary.AppendUvarint(out, uint64(n))
		}
	}
	put(int64(len(t.frames)))
	for _, f := range t.frames {
		put(f.size, f.textSize)
	}
	for _, p := range t.parts {
		put(p.hole, p.text, p.shown)
		if p.shown > 0 {
			put(p.skip, p.blobSize)
			out = append(out, p.hash[:]...)
		}
	}
	return binary.BigEndian.AppendUint32(out, crc32.ChecksumIEEE(out))
}

// decodeTable reads one copy of the table of the record r, and checks that its
// numbers add up.
func decodeTable(data []byte, r storedRecord) (t table, ok bool) {
	n := len(data) - crc32.Size
	if n < 0 || binary.BigEndian.Uint32(data[n:]) != crc32.ChecksumIEEE(data[:n]) {
		return t, false
	}
	data, ok = data[:n], true
	next := func(limit int64) int64 {
		value, used := binary.Uvarint(data)
		if ok = ok && used > 0 && limit >= 0 && value <= uint64(limit); !ok {
			return 0
		}
		data = data[used:]
		return int64(value)
	}
	var stored, text int64
	for count := next(int64(len(data))); ok && count > 0; count-- {
		f := frame{at: stored, size: next(maxStoredFrame), textAt: text, textSize: next(frameSize)}
		t.frames, stored, text = append(t.frames, f), stored+f.size, text+f.textSize
	}
	start := r.at - skipSize - stored
	for i := range t.frames {
		t.frames[i].at += start
	}
	for room := r.Size; ok && len(data) > 0; {
		var p part
		p.hole = next(room)
		p.text = next(min(room-p.hole, text))
		if p.shown = next(min(room-p.hole-p.text, maxString)); p.shown > 0 {
			p.skip, p.blobSize = next(maxString), next(maxString)
			shown := record{BlobSize: uint32(p.blobSize), Skip: uint32(p.skip), Shown: uint32(p.shown)}
			ok = ok && shown.plausible() && len(data) >= len(p.hash)
			data, text = data[copy(p.hash[:], data):], text-referenceSize
		}
		t.parts, room, text = append(t.parts, p), room-p.hole-p.text-p.shown, text-p.text
	}
	return t, ok && text == 0 && len(t.frames) > 0 && start >= firstRecord
}

// readTable returns the first copy that is whole.
func (j *Journal) readTable(f *store.File, r storedRecord) (t table, ok bool, err error) {
	if size := r.tableSize(); size <= min(maxTable, j.stored) {
		data := make([]byte, size)
		for i := range int64(2) {
			if _, err := f.ReadAt(data, r.textAt()+i*size); err != nil && !errors.Is(err, io.EOF) {
				return t, false, err
			}
			if t, ok = decodeTable(data, r); ok {
				return t, true, nil
			}
			j.noteCorrection("the table of its compressed text")
		}
	}
	return t, false, nil
}

// applyTable is apply for a record with flagTable. The frames' text gets the
// stored offsets below 0, so that the index takes it for any other.
func (j *Journal) applyTable(f *store.File, r storedRecord) error {
	if j.last.at != 0 {
		return store.Errorf(syscall.EIO, "it has a table at stored offset %d, after other records", r.at)
	}
	t, ok, err := j.readTable(f, r)
	if err != nil {
		return err
	}
	if !ok {
		j.damage = store.Errorf(syscall.EIO, "it has a damaged table of its compressed text"+repairAdvice)
		j.spans.set(span{end: r.Size, lost: &gap{from: r.at, to: r.at, first: true}}, j.hide)
	} else {
		j.pack = &pack{frames: t.frames, table: r}
		j.dead, j.synced = j.start()-firstRecord, -j.pack.textSize()
		at, off := -j.pack.textSize(), int64(0)
		for _, p := range t.parts {
			off += p.hole
			j.spans.set(span{off: off, end: off + p.text, stream: j.index.Size(at)}, j.hide)
			at, off = at+p.text, off+p.text
			if p.shown > 0 {
				j.spans.set(span{off: off, end: off + p.shown, stream: j.index.Size(at) + p.skip}, j.hide)
				j.index.Add(extent.Ref{Start: at, End: at + referenceSize, Hash: p.hash, Size: p.blobSize, Length: p.skip + p.shown})
				at, off = at+referenceSize, off+p.shown
			}
		}
	}
	j.index.Add(extent.Ref{End: r.next() + recordSize})
	r.Flags |= flagMore // writers must never take it for the last record
	j.last = r
	return nil
}
