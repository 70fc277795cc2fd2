package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"syscall"
	"time"

	"agentfs/core/internal/extent"
	"agentfs/core/store"
)

// Journal is what is known of one stored file. The zero value knows nothing.
// The caller locks the file, calls Refresh, and then uses the other methods.
type Journal struct {
	head   header
	stored int64 // the stored file's size

	last  storedRecord
	index extent.Index // of the stream, with one extent for each record
	spans spans
	// dead estimates the stored bytes that later records hide.
	dead int64

	// torn says that the stored file is shorter than its last record says, as after a power cut.
	torn bool
	// damage is the first unreadable record. If endLost is set, no good one follows.
	damage  error
	endLost bool
	// corrected is the first header, record or table that was read despite a wrong byte.
	corrected error
	// salvaging makes a Journal take in what it can, where it could not serve it.
	salvaging, saltLost bool

	// pack has the compressed text, or is nil.
	pack *pack

	// held counts the base64 characters that last's text ends in, if heldKnown.
	held      int64
	heldKnown bool
	// synced is the stored offset up to which the records' blobs are on the disk.
	synced int64

	// text maps the text view to the presented file. It is nil after a change.
	text *extent.Index
	// marks are checksums of prefixes that have not changed since.
	marks []mark
}

type slot int

const (
	slotGood      slot = iota
	slotCorrected      // but for one byte
	slotVacant         // no record ever reached it
	slotDamaged        // one did, and does not match its checksum
)

func (j *Journal) decodeRecord(line []byte, p *storedRecord) bool {
	if !j.saltLost {
		return decodeLine(line, &p.record, j.head.Salt, p.at) && p.plausible()
	}
	fields, _, ok := decodeFields(nil, line)
	_, err := binary.Decode(fields, binary.BigEndian, &p.record)
	return ok && err == nil && p.plausible() && p.textEnd() <= j.stored
}

func (j *Journal) readRecord(f *store.File, at int64) (p storedRecord, state slot, err error) {
	var buf [recordSize]byte
	p.at = at
	decodes := func(line []byte) bool { return j.decodeRecord(line, &p) }
	switch _, err := f.ReadAt(buf[:], at); {
	case errors.Is(err, io.EOF):
		return p, slotVacant, nil
	case err != nil:
		return p, slotVacant, err
	case decodes(buf[:]):
		return p, slotGood, nil
	case !j.saltLost && correct(buf[:], decodes):
		return p, slotCorrected, nil
	case bytes.HasPrefix(buf[:], []byte(lineStart)) || bytes.HasSuffix(buf[:], []byte(lineEnd)):
		return p, slotDamaged, nil
	}
	return p, slotVacant, nil
}

// Refresh catches up with the stored file. Unless the chain was replaced, it
// reads only the last record that it knows and those after it.
func (j *Journal) Refresh(f *store.File, named Named) error {
	head, corrected, err := readHeader(f, named)
	if err != nil {
		return err
	}
	stamp, err := f.Stamp()
	if err != nil {
		return err
	}
	known := j.last.at != 0 && head.Salt == j.head.Salt && head.First == j.head.First && !j.torn && !j.endLost
	if known {
		p, state, err := j.readRecord(f, j.last.at)
		if err != nil {
			return err
		}
		known = state <= slotCorrected && p.Flags&flagTable == 0 && p.Offset == j.last.Offset && p.length() >= j.last.length() && p.textEnd() <= stamp.Size
		if known && p != j.last {
			j.apply(p)
			j.heldKnown = false
		}
	}
	if !known {
		*j = Journal{dead: head.First - firstRecord} // left by a compaction that was cut short
	}
	j.head, j.stored = head, stamp.Size
	if corrected {
		j.noteCorrection("its header")
	}
	if err = j.follow(f); err != nil {
		*j = Journal{}
	}
	return err
}

func (j *Journal) noteCorrection(where string) {
	if j.corrected == nil {
		j.corrected = store.Errorf(syscall.EIO, "it has damage in %s, and still reads whole", where)
	}
}

// follow applies the records after the last known one.
func (j *Journal) follow(f *store.File) error {
	for j.last.at == 0 || j.last.Flags&flagMore != 0 {
		at := j.head.First
		if j.last.at != 0 {
			at = j.last.next()
		}
		p, state, err := j.readRecord(f, at)
		if err != nil {
			return err
		}
		if state == slotCorrected {
			j.noteCorrection(fmt.Sprint("the record at stored offset ", at))
		} else if state != slotGood {
			var found bool
			if p, found, err = j.skipDamage(f, at, state); !found {
				return err
			}
		}
		j.heldKnown = false
		if p.Flags&flagTable != 0 {
			if err := j.applyTable(f, p); err != nil {
				return err
			}
			continue
		}
		if p.textEnd() > j.stored {
			text := j.stored - p.textAt()
			p.record = record{Flags: p.Flags &^ flagMore, Offset: p.Offset, Text: text, Size: max(j.last.Size, p.Offset+text)}
			j.torn = true
		}
		j.apply(p)
	}
	j.torn = j.torn || j.head.hinted() > j.last.at
	return nil
}

// skipDamage looks for the next good record, and marks as lost what those
// before it held. If there is none, the chain ends here.
func (j *Journal) skipDamage(f *store.File, at int64, state slot) (p storedRecord, found bool, err error) {
	// Records after the hinted one may never have been committed.
	limit := j.head.hinted()
	if j.head.Flags&(headKeepsTime|headCompressed) == headKeepsTime|headCompressed || j.saltLost {
		limit = j.stored
	}
	if p, found, err = j.findRecord(f, at+1, limit); err != nil {
		return p, false, err
	}
	if !found && state == slotVacant && j.last.at != 0 && j.last.Flags&flagTable == 0 && !j.overwritten(f, at) {
		j.last.Flags &^= flagMore
		j.torn = true
		return p, false, nil
	}
	if j.damage == nil {
		j.damage = store.Errorf(syscall.EIO, "it has a damaged record at stored offset %d"+repairAdvice, at)
	}
	lost := span{off: j.last.Size, end: p.Offset, lost: &gap{from: at + recordSize, to: p.at, first: j.last.at == 0}}
	switch {
	case !found:
		// The true size is unknown. A reader must meet an error before the end.
		j.endLost = true
		j.last.Size++
		lost.end, lost.lost.to = j.last.Size, j.stored
	case p.Flags&flagPatched != 0 && !j.salvaging: // the lost record may have hidden anything
		lost.off, lost.end = 0, p.Size
	}
	j.spans.set(lost, func(span) {})
	return p, found, nil
}

// overwritten reports whether a slot that holds no record is followed by lines.
// Then something has wiped it. A record that a power cut kept from the disk is
// followed by nothing, or by the base64 that it was to replace.
func (j *Journal) overwritten(f *store.File, at int64) (found bool) {
	_ = search(ZeroFilled{f}, []byte{'\n'}, at+recordSize, j.stored-1, func(int64) (bool, error) {
		found = true
		return true, nil
	})
	return found
}

// apply takes in a new record, or a later state of the last one.
func (j *Journal) apply(p storedRecord) {
	var applied int64
	unchanged := min(p.Offset, p.Size)
	if p.at == j.last.at {
		applied, unchanged = j.last.length(), min(p.Offset+min(p.Text, j.last.Text), p.Size)
		j.index.Cut(p.textAt())
	} else if j.last.length() == 0 && j.last.at != 0 {
		j.dead += recordSize
	}
	whole := span{off: p.Offset, end: p.Offset + p.length(), stream: j.index.Size(p.textAt()) + int64(p.Skip)}
	// The next record's own bytes are presented as this one's blob, or as nothing.
	j.index.Add(extent.Ref{
		Start: p.textEnd(), End: p.next() + recordSize,
		Hash: p.Hash, Size: int64(p.BlobSize), Length: int64(p.Skip) + int64(p.Shown),
	})
	j.spans.set(whole.from(p.Offset+applied), j.hide)
	j.spans.clear(p.Size, math.MaxInt64, j.hide)
	j.last, j.text = p, nil
	j.marks = slices.DeleteFunc(j.marks, func(m mark) bool { return m.off > unchanged })
}

func (j *Journal) hide(s span) {
	if s.lost == nil {
		_, from, _ := j.index.Locate(s.stream)
		_, to, _ := j.index.Locate(s.stream + s.end - s.off)
		if from < 0 {
			j.dead += int64(float64(min(to, 0)-from) / j.pack.ratio())
		}
		j.dead += max(to, 0) - max(from, 0)
	}
}

// Summary is what stat needs of a journal.
type Summary struct {
	Size int64
	Mode uint32 // the twelve permission bits
	// Mtime is zero if the stored file's own is the presented one.
	Mtime time.Time
	// Verbatim says that the journal holds an ordinary file.
	Verbatim bool
}

// Summary returns the presented size, mode and time.
func (j *Journal) Summary() Summary {
	s := Summary{Size: j.last.Size, Mode: uint32(j.head.Mode), Verbatim: j.Verbatim()}
	if j.head.Flags&headKeepsTime != 0 {
		s.Mtime = time.Unix(0, j.head.Hint)
	}
	return s
}

// Peek returns the Summary of a file of the given stored size, from its header
// and its last records. It needs no Refresh.
func (j *Journal) Peek(f *store.File, named Named, stored int64) (_ Summary, err error) {
	if j.last.at == 0 {
		var end Journal
		if end.head, _, err = readHeader(f, named); err != nil {
			return Summary{}, err
		}
		for at := max(end.head.hinted(), end.head.First); ; at = end.last.next() {
			var state slot
			if end.last, state, err = end.readRecord(f, at); err != nil || state != slotGood || end.last.textEnd() > stored {
				break
			}
			if end.last.Flags&flagMore == 0 {
				return end.Summary(), nil
			}
		}
	}
	err = j.Refresh(f, named)
	return j.Summary(), err
}

// Verbatim reports whether the journal holds an ordinary file.
func (j *Journal) Verbatim() bool { return j.head.Flags&headVerbatim != 0 }

// Corrected returns, as an error, damage that has cost nothing so far.
func (j *Journal) Corrected() error { return j.corrected }

// EndLost reports whether damage hides where the file ends, so that it takes no writes.
func (j *Journal) EndLost() bool { return j.endLost }

// Damage returns the first record that could not be read, as an error.
func (j *Journal) Damage() error { return j.damage }

// Torn reports whether the stored file ends before its records say.
func (j *Journal) Torn() bool { return j.torn && j.damage == nil }

// Records returns the number of records, which memory use follows.
func (j *Journal) Records() int { return len(j.index.Extents()) + j.pack.count() }

func (j *Journal) lostError(off int64) error {
	return fmt.Errorf("the bytes at offset %d are lost: %w", off, j.damage)
}
