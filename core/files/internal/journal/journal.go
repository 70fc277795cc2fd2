package journal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"syscall"

	"agentfs/core/internal/extent"
	"agentfs/core/store"
)

// Journal is what is known of one stored file. The zero value knows nothing.
// The caller locks the file, calls Refresh, and then uses the other methods.
// Only ReadUnlocked needs neither.
type Journal struct {
	head   header
	stored int64 // the stored file's size

	last  storedRecord
	index extent.Index // of the stream, with one extent for each record
	spans spans
	// dead estimates the stored bytes that later records hide.
	dead int64

	// torn says that last promises more on disk than is there, as after a power cut.
	torn bool
	// damage is the first unreadable record. If endLost is set, no good one follows.
	damage  error
	endLost bool

	// held counts the base64 characters that last's text ends in, if heldKnown.
	held      int64
	heldKnown bool
	// synced is the stored offset up to which the records' blobs are on the disk.
	synced int64

	ends ends
	// text maps the text view to the presented file. It is nil after a change.
	text *extent.Index
	// marks are checksums of prefixes that have not changed since.
	marks []mark
}

// Is reports whether f is a journal.
func Is(f io.ReaderAt) (bool, error) {
	var start [len(Magic)]byte
	if _, err := f.ReadAt(start[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return false, err
	}
	return string(start[:]) == Magic, nil
}

// IsVerbatim reports whether f is an ordinary file, in a journal or not.
func IsVerbatim(f *store.File) (bool, error) {
	head, err := readHeader(f)
	if errors.Is(err, ErrOrdinary) {
		return true, nil
	}
	return head.Verbatim, err
}

// ErrOrdinary is what Refresh and Peek return for a file that is no journal.
var ErrOrdinary = errors.New("not in the stored form")

func readHeader(f *store.File) (h header, err error) {
	var buf [firstRecord]byte
	if _, err := f.ReadAt(buf[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return h, err
	}
	rest, ok := bytes.CutPrefix(buf[:], []byte(Magic))
	if !ok {
		return h, ErrOrdinary
	}
	if !bytes.HasPrefix(rest, []byte(version)) {
		found, _, _ := bytes.Cut(rest[:4], []byte("\n"))
		return h, store.Errorf(syscall.EIO, "%s is stored in version %q of the format, and this agentfs reads version 1", f.Name(), found)
	}
	if !unframe(buf[headerAt:], &h, 0, headerAt) || h.First < firstRecord || h.First > MaxSize || h.Hint > MaxSize {
		return h, store.Errorf(syscall.EIO, "%s has a damaged header", f.Name())
	}
	return h, nil
}

type slot int

const (
	slotGood    slot = iota
	slotVacant       // no record ever reached it
	slotDamaged      // one did, and does not match its checksum
)

func readRecord(f *store.File, salt uint64, at int64) (p storedRecord, state slot, err error) {
	var buf [recordSize]byte
	p.at = at
	switch _, err := f.ReadAt(buf[:], at); {
	case errors.Is(err, io.EOF):
		return p, slotVacant, nil
	case err != nil:
		return p, slotVacant, err
	case unframe(buf[:], &p.record, salt, at) && p.plausible():
		return p, slotGood, nil
	case bytes.HasPrefix(buf[:], []byte(frameStart)) || bytes.HasSuffix(buf[:], []byte(frameEnd)):
		return p, slotDamaged, nil
	}
	return p, slotVacant, nil
}

// Refresh catches up with the stored file. Unless the chain was replaced, it
// reads only the last record that it knows and those after it.
func (j *Journal) Refresh(f *store.File) error {
	head, err := readHeader(f)
	if err != nil {
		return err
	}
	stamp, err := f.Stamp()
	if err != nil {
		return err
	}
	known := j.last.at != 0 && head.Salt == j.head.Salt && head.First == j.head.First && !j.torn && !j.endLost
	if known {
		p, state, err := readRecord(f, head.Salt, j.last.at)
		if err != nil {
			return err
		}
		known = state == slotGood && p.Offset == j.last.Offset && p.length() >= j.last.length() && p.textEnd() <= stamp.Size
		if known && p != j.last {
			j.apply(p)
			j.heldKnown = false
		}
	}
	if !known {
		*j = Journal{dead: head.First - firstRecord} // left by a compaction that was cut short
	}
	j.head, j.stored = head, stamp.Size
	if err = j.follow(f); err != nil {
		*j = Journal{}
	}
	return err
}

// follow applies the records after the last known one.
func (j *Journal) follow(f *store.File) error {
	for j.last.at == 0 || j.last.Flags&flagMore != 0 {
		at := j.head.First
		if j.last.at != 0 {
			at = j.last.next()
		}
		p, state, err := readRecord(f, j.head.Salt, at)
		if err != nil {
			return err
		}
		if state != slotGood {
			var found bool
			if p, found, err = j.skipDamage(f, at, state); !found {
				return err
			}
		}
		if p.textEnd() > j.stored {
			text := j.stored - p.textAt()
			p.record = record{Flags: p.Flags &^ flagMore, Offset: p.Offset, Text: text, Size: max(j.last.Size, p.Offset+text)}
			j.torn = true
		}
		j.apply(p)
		j.heldKnown = false
	}
	j.torn = j.torn || j.head.Hint > j.last.at
	return nil
}

// skipDamage looks for the next good record, and marks as lost what those
// before it held. If there is none, the chain ends here.
func (j *Journal) skipDamage(f *store.File, at int64, state slot) (p storedRecord, found bool, err error) {
	if p, found, err = j.findRecord(f, at+1); err != nil {
		return p, false, err
	}
	if !found && state == slotVacant && j.last.at != 0 {
		j.last.Flags &^= flagMore
		j.torn = true
		return p, false, nil
	}
	if j.damage == nil {
		j.damage = store.Errorf(syscall.EIO, "%s has a damaged record at stored offset %d", f.Name(), at)
	}
	lost := span{off: j.last.Size, end: p.Offset, lost: true}
	switch {
	case !found:
		// The true size is unknown. A reader must meet an error before the end.
		j.endLost = true
		j.last.Size++
		lost.end = j.last.Size
	case p.Flags&flagPatched != 0: // the lost record may have hidden anything
		lost.off, lost.end = 0, p.Size
	}
	j.spans.set(lost, func(span) {})
	return p, found, nil
}

// findRecord searches from the stored offset at up to the hinted record. Later
// ones may never have been committed.
func (j *Journal) findRecord(f *store.File, at int64) (storedRecord, bool, error) {
	const step = 64 << 10
	buf := make([]byte, step+recordSize)
	for ; at <= min(j.head.Hint, j.stored); at += step {
		n, err := f.ReadAt(buf, at)
		if err != nil && !errors.Is(err, io.EOF) {
			return storedRecord{}, false, err
		}
		for i := 0; i+recordSize <= n && at+int64(i) <= j.head.Hint; i++ {
			if buf[i] != frameStart[0] {
				continue
			}
			if p := (storedRecord{at: at + int64(i)}); unframe(buf[i:i+recordSize], &p.record, j.head.Salt, p.at) && p.plausible() {
				return p, true, nil
			}
		}
	}
	return storedRecord{}, false, nil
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
	if !s.lost {
		_, from, _ := j.index.Locate(s.stream)
		_, to, _ := j.index.Locate(s.stream + s.end - s.off)
		j.dead += to - from
	}
}

// Summary is what stat needs of a journal.
type Summary struct {
	Size int64
	Mode uint32 // the twelve permission bits
}

// Summary returns the presented size and mode.
func (j *Journal) Summary() Summary { return Summary{j.last.Size, uint32(j.head.Mode)} }

// Peek returns the Summary of a file of the given stored size, from its header
// and its last records. It needs no Refresh.
func (j *Journal) Peek(f *store.File, stored int64) (Summary, error) {
	if j.last.at == 0 {
		head, err := readHeader(f)
		if err != nil {
			return Summary{}, err
		}
		for at := max(head.Hint, head.First); ; {
			p, state, err := readRecord(f, head.Salt, at)
			if err != nil || state != slotGood || p.textEnd() > stored {
				break
			}
			if p.Flags&flagMore == 0 {
				return Summary{p.Size, uint32(head.Mode)}, nil
			}
			at = p.next()
		}
	}
	err := j.Refresh(f)
	return j.Summary(), err
}

// Verbatim reports whether the journal holds an ordinary file.
func (j *Journal) Verbatim() bool { return j.head.Verbatim }

// Damage returns the first record that could not be read, as an error.
func (j *Journal) Damage() error { return j.damage }

// Torn reports whether the stored file ends before its records say.
func (j *Journal) Torn() bool { return j.torn && j.damage == nil }

// Records returns the number of records, which memory use follows.
func (j *Journal) Records() int { return len(j.index.Extents()) }

func (j *Journal) lostError(off int64) error {
	return fmt.Errorf("the bytes at offset %d are lost: %w", off, j.damage)
}
