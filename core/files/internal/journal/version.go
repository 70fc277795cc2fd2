package journal

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"

	"agentfs/core/internal/extent"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// A version is two checksums of the content: of its whole lines, and of all of
// it. So it holds in any process, and after a compaction or a power cut. The
// first one reads all the text, and later ones what has changed.

// keptMarks is how many earlier versions can be compared without reading.
const keptMarks = 16

// mark is the checksum of the presented file up to off.
type mark struct {
	off int64
	sum uint64
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// add takes in bytes that stand for length presented ones. The two CRCs together
// have 64 bits, and processors compute both.
func (m *mark) add(p []byte, length int64) {
	m.off += length
	m.sum = uint64(crc32.Update(uint32(m.sum>>32), castagnoli, p))<<32 | uint64(crc32.Update(uint32(m.sum), crc32.IEEETable, p))
}

// skip takes in a range by what it is, without reading it.
func (m *mark) skip(what []byte, from, length int64) {
	if length > 0 {
		m.add(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(what, uint64(from)), uint64(length)), length)
	}
}

// Ordinary returns a Journal that reads an ordinary file of the given size.
func Ordinary(size int64) *Journal {
	j := &Journal{head: header{Flags: headVerbatim}, last: storedRecord{record: record{Size: size, Text: size}}}
	j.spans.set(span{end: size}, func(span) {})
	return j
}

// sum goes on from m up to end, and also returns the mark after the last LF. In
// whole lines a blob counts by its hash. In the unfinished one it must be read,
// since a string there can still move between text and a blob.
func (j *Journal) sum(f *store.File, blobs *extent.Reader, m mark, end int64, readBlobs bool) (lines, all mark, err error) {
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	lines = m
	j.piecesFrom(m.off, func(p piece) bool {
		if p.off >= end {
			return false
		}
		m.skip(nil, 0, p.off-m.off) // a hole
		stop := min(p.off+p.length, end)
		if p.blob != nil && !readBlobs {
			m.skip(p.blob.Hash[:], p.from, stop-m.off)
		}
		for m.off < stop {
			text := w.text[:min(stop-m.off, decodeStep)]
			var n int
			if n, err = j.ReadAt(f, blobs, text, m.off); err != nil && n == 0 {
				lost := min(j.damagedFrom(m.off, err), stop-m.off)
				if lost == 0 {
					return false
				}
				m.skip([]byte("damaged"), 0, lost)
			}
			text, err = text[:n], nil
			if n := bytes.LastIndexByte(text, '\n') + 1; n > 0 {
				m.add(text[:n], int64(n))
				lines, text = m, text[n:]
			}
			m.add(text, int64(len(text)))
		}
		return true
	})
	m.skip(nil, 0, end-m.off)
	return lines, m, err
}

// sumLines returns the mark after the last whole line up to end.
func (j *Journal) sumLines(f *store.File, blobs *extent.Reader, end int64) (mark, error) {
	var start mark
	for _, m := range j.marks {
		if m.off <= end && m.off > start.off {
			start = m
		}
	}
	lines, _, err := j.sum(f, blobs, start, end, false)
	if err == nil && lines != start {
		j.marks = append(j.marks[max(0, len(j.marks)+1-keptMarks):], lines)
	}
	return lines, err
}

// Version identifies the present content.
func (j *Journal) Version(f *store.File, blobs *extent.Reader) (transcript.Version, error) {
	size := j.last.Size
	lines, err := j.sumLines(f, blobs, size)
	if err != nil {
		return transcript.Version{}, err
	}
	_, all, err := j.sum(f, blobs, lines, size, true)
	return transcript.Version{Size: size, TextSize: j.textView().Size(size), Generation: all.sum, Checksum: lines.sum, Checked: lines.off}, err
}

// KeepsLines reports whether the file starts with the whole lines of a version.
func (j *Journal) KeepsLines(f *store.File, blobs *extent.Reader, v transcript.Version) (bool, error) {
	lines, err := j.sumLines(f, blobs, min(v.Checked, j.last.Size))
	return err == nil && lines == mark{v.Checked, v.Checksum}, err
}
