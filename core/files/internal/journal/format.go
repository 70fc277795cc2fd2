// Package journal is the stored form of a transcript in files/: a header, then
// a chain of records, each followed by its text. docs/files.md specifies it.
//
// Only the last record is ever rewritten, by one write inside one disk sector.
// That write commits a change: whatever lies beyond what it describes is
// ignored. So a change that is cut short, by a kill or by a full disk, has not
// happened.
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
	Magic   = "%agentfs-files-v"
	version = "1\n"

	// MaxSize is the largest presented size.
	MaxSize = 1 << 62

	frameStart = "\n#"
	frameEnd   = "\n"

	headerAt    = int64(len(Magic + version))
	headerSize  = 45
	recordSize  = 101
	firstRecord = headerAt + headerSize
	emptySize   = firstRecord + recordSize

	// sector is what a disk writes whole or not at all.
	sector = 512
)

type header struct {
	// Verbatim marks an ordinary file, which is a journal only because its
	// content starts with Magic. It names no blobs.
	Verbatim bool
	Mode     uint16
	// Salt enters every record's checksum. It changes when the chain is
	// replaced, so that no record of the old one can pass for part of the new.
	Salt  uint64
	First int64
	// Hint is a record at or near the end, to tell the size without the chain.
	Hint int64
}

const (
	flagMore    = 1 << iota // another record follows
	flagCut                 // a truncation came after this record's bytes
	flagPatched             // this record or an earlier one hides older bytes
	flagSynced              // it ends in an unfinished string that has been fsynced
)

// record says that its text, then a range of a blob's base64, were written at
// Offset, and that the file then had Size bytes.
type record struct {
	Flags              uint8
	Offset, Size, Text int64
	// BlobSize is decoded. Skip and Shown count base64 characters.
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

// frame appends a header or a record as one line of text, so that tools which
// pass over binary files still search a journal.
func frame[T header | record](dst []byte, v *T, salt uint64, at int64) []byte {
	fields, _ := binary.Append(nil, binary.BigEndian, v) // fails only for a type of no fixed size
	fields = binary.BigEndian.AppendUint32(fields, checksum(fields, salt, at))
	return append(base64.RawStdEncoding.AppendEncode(append(dst, frameStart...), fields), frameEnd...)
}

func unframe[T header | record](line []byte, v *T, salt uint64, at int64) bool {
	line, starts := bytes.CutPrefix(line, []byte(frameStart))
	line, ends := bytes.CutSuffix(line, []byte(frameEnd))
	if !starts || !ends {
		return false
	}
	fields, err := base64.RawStdEncoding.AppendDecode(nil, line)
	n := len(fields) - crc32.Size
	if err != nil || n < 0 || binary.BigEndian.Uint32(fields[n:]) != checksum(fields[:n], salt, at) {
		return false
	}
	_, err = binary.Decode(fields[:n], binary.BigEndian, v)
	return err == nil
}

func (h *header) encode() []byte { return frame([]byte(Magic+version), h, 0, headerAt) }

func (p *storedRecord) encode(dst []byte, salt uint64) []byte {
	return frame(dst, &p.record, salt, p.at)
}
