// Package journal is the stored form of a transcript in files/: a header, then
// a chain of records, each followed by its text. docs/format.md specifies it.
// The first record may stand for compressed text.
//
// Only the last record is ever rewritten, by one write inside one disk sector.
// That write commits a change: whatever lies beyond what it describes is
// ignored. So a change that is cut short, by a kill or by a full disk, has not
// happened.
//
// The presented file is what a reader sees, and the stored file is what is on the
// disk. The package may import core/store, core/blobstore, core/transcript and
// core/internal, and knows nothing of names, the trash or who holds which lock.
package journal

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"

	"agentfs/core/blobstore"
	"agentfs/core/internal/b64"
)

const (
	// Magic starts every journal, and no other file in the tree.
	Magic = "%agentfs-files-v"

	// MaxSize is the largest presented size.
	MaxSize = 1 << 62

	lineStart = "\n#"
	lineEnd   = "\n"

	headerAt    = int64(len(Magic + "1\n"))
	headerSize  = 45
	recordSize  = 101
	firstRecord = headerAt + headerSize
	emptySize   = firstRecord + recordSize

	// sector is what a disk writes whole or not at all.
	sector = 512
)

const (
	// headVerbatim marks an ordinary file, which is a journal only because its
	// content would pass for one. It names no blobs.
	headVerbatim = 1 << iota
	// headCompressed says that the first record has flagTable.
	headCompressed
	// headKeepsTime says that Hint is the presented mtime, in Unix nanoseconds.
	headKeepsTime
	// headParity says that the tables are followed by a parity section.
	headParity
)

type header struct {
	Flags uint8
	Mode  uint16
	// Salt enters every record's checksum. It changes when the chain is
	// replaced, so that no record of the old one can pass for part of the new.
	Salt  uint64
	First int64
	// Hint is a record at or near the end, to tell the size without the chain.
	Hint int64
}

// version returns the digit after Magic, which is that of the first version to have all
// of the header's flags, and the salt of the header's own checksum.
func (h *header) version() (digit byte, salt uint64) {
	switch {
	case h.Flags&headParity != 0:
		return '3', 3
	case h.Flags&^headVerbatim != 0:
		return '2', 2
	}
	return '1', 0
}

// hinted returns the offset of a record that is known to have been committed.
func (h *header) hinted() int64 {
	if h.Flags&headKeepsTime != 0 {
		return h.First
	}
	return h.Hint
}

const (
	flagMore    = 1 << iota // another record follows
	flagCut                 // a truncation came after this record's bytes
	flagPatched             // this record or an earlier one hides older bytes
	flagSynced              // it ends in an unfinished string that has been fsynced
	flagTable               // its text is the table of the compressed frames before it
)

// record says that its text, then a range of a blob's base64, were written at
// Offset, and that the file then had Size bytes.
type record struct {
	Flags              uint8
	Offset, Size, Text int64
	// BlobSize is decoded. Skip and Shown count base64 characters. With flagTable there is
	// no blob, and BlobSize is the size of the parity section with which the text ends.
	BlobSize, Skip, Shown uint32
	Hash                  blobstore.Hash
}

func (r *record) length() int64 { return r.Text + int64(r.Shown) }

func (r *record) plausible() bool {
	return r.Offset >= 0 && r.Offset <= MaxSize && r.Size >= 0 && r.Size <= MaxSize && r.Text >= 0 && r.Text < MaxSize/2 &&
		(r.Skip == 0 || r.Text == 0) && int64(r.Skip)+int64(r.Shown) <= b64.EncodedLen(int64(r.BlobSize))
}

// storedRecord is a record with its offset in the stored file.
type storedRecord struct {
	record
	at int64
}

func (p *storedRecord) textAt() int64  { return p.at + recordSize }
func (p *storedRecord) textEnd() int64 { return p.textAt() + p.Text }
func (p *storedRecord) next() int64    { return slotFrom(p.textEnd()) }

// tableSize returns the size of one copy of the table, in a record with flagTable.
func (p *storedRecord) tableSize() int64 { return max(0, p.Text-int64(p.BlobSize)) / 2 }

// slotFrom returns the first offset from at on where a record fits in one sector.
func slotFrom(at int64) int64 {
	if room := sector - at%sector; room < recordSize {
		return at + room
	}
	return at
}

func checksum(fields []byte, salt uint64, at int64) uint32 {
	place := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, salt), uint64(at))
	return crc32.Update(crc32.ChecksumIEEE(place), crc32.IEEETable, fields)
}

// encodeLine appends a header or a record as one line of text, so that tools which
// pass over binary files still search a journal.
func encodeLine[T header | record](dst []byte, v *T, salt uint64, at int64) []byte {
	fields, _ := binary.Append(nil, binary.BigEndian, v) // fails only for a type of no fixed size
	fields = binary.BigEndian.AppendUint32(fields, checksum(fields, salt, at))
	return append(lineEncoding.AppendEncode(append(dst, lineStart...), fields), lineEnd...)
}

var lineEncoding = base64.RawStdEncoding.Strict()

// decodeFields returns a line's fields and the checksum that follows them.
func decodeFields(buf, line []byte) (fields []byte, sum uint32, ok bool) {
	inner, starts := bytes.CutPrefix(line, []byte(lineStart))
	inner, ends := bytes.CutSuffix(inner, []byte(lineEnd))
	if !starts || !ends {
		return nil, 0, false
	}
	fields, err := lineEncoding.AppendDecode(buf[:0], inner)
	n := len(fields) - crc32.Size
	if err != nil || n < 0 || len(fields) != lineEncoding.DecodedLen(len(inner)) {
		return nil, 0, false
	}
	return fields[:n], binary.BigEndian.Uint32(fields[n:]), true
}

func decodeLine[T header | record](line []byte, v *T, salt uint64, at int64) bool {
	fields, sum, ok := decodeFields(nil, line)
	if !ok || sum != checksum(fields, salt, at) {
		return false
	}
	_, err := binary.Decode(fields, binary.BigEndian, v)
	return err == nil
}

// correct looks for the one wrong byte of a line that does not decode. If more
// are wrong, one line in 600,000 finds a checksum that fits by chance.
func correct(line []byte, decodes func([]byte) bool) bool {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/\n#"
	if line[0] != lineStart[0] && line[len(line)-1] != lineEnd[0] {
		return false
	}
	line = bytes.Clone(line)
	for i, was := range line {
		for _, c := range []byte(alphabet) {
			if line[i] = c; decodes(line) {
				return true
			}
		}
		line[i] = was
	}
	return false
}

func (h *header) encode() []byte {
	digit, salt := h.version()
	return encodeLine(append([]byte(Magic), digit, '\n'), h, salt, headerAt)
}

func (h *header) decode(line []byte) bool {
	for _, salt := range [...]uint64{0, 3, 2} {
		if decodeLine(line, h, salt, headerAt) {
			_, want := h.version()
			return salt == want && h.Flags < headParity<<1 && h.First >= firstRecord && h.First <= MaxSize && h.hinted() <= MaxSize
		}
	}
	return false
}

func (p *storedRecord) encode(dst []byte, salt uint64) []byte {
	return encodeLine(dst, &p.record, salt, p.at)
}
