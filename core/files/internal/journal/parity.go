package journal

import (
	"bytes"
	"crypto/subtle"
	"encoding/binary"
	"hash/crc32"
	"io"
	"math"
	"slices"
	"syscall"

	"agentfs/core/store"
)

// One wrong bit in a zstd frame can destroy all of its text, so compressed text is
// followed by a parity section:
//
//	descriptor | stripe | descriptor
//
// The stripe is the XOR of the protected range folded to the stripe's width: a byte at
// the file offset o belongs to column o % width. The stripe's own bytes follow the same
// rule, so damage that is no longer than the stripe meets each column at most once, even
// where it runs from the protected range into the stripe. It also cannot reach both
// copies of the descriptor, whose checksums tell which blocks are bad.

const (
	parityMagic = "\n%agentfs-parity"
	// blocksPerParityBlock makes the stripe 1.6% of a large file.
	blocksPerParityBlock = 64
)

// parityRange is the fixed part of a descriptor.
type parityRange struct {
	// Salt and First repeat the header's fields, for when that is lost.
	Salt  uint64
	First int64
	// From and To are the protected range: the frames, the first record and the tables.
	From, To int64
}

// parity is a parity section in memory.
type parity struct {
	parityRange
	// sums has the CRC-32 of each 4 KiB block of the file, as far as it is in the range.
	sums []uint32
	// columns is the stripe, starting with column 0.
	columns []byte
}

func (r parityRange) blocks() int64 { return OnDisk(r.To)/block - r.From/block }
func (r parityRange) width() int64  { return (1 + (r.To-r.From)/block/blocksPerParityBlock) * block }

func (r parityRange) descriptorSize() int64 {
	return int64(len(parityMagic)+binary.Size(r)) + (r.blocks()+1)*crc32.Size
}

func (r parityRange) stripeAt() int64    { return r.To + r.descriptorSize() }
func (r parityRange) sectionSize() int64 { return 2*r.descriptorSize() + r.width() }

// readBlock returns the protected part of the range's block i, and its offset.
func (r parityRange) readBlock(f io.ReaderAt, i int64, buf []byte) (data []byte, at int64, err error) {
	start := (r.From/block + i) * block
	at = max(start, r.From)
	data = buf[:min(start+block, r.To)-at]
	_, err = ZeroFilled{f}.ReadAt(data, at)
	return data, at, err
}

// computeParity returns the parity of the range as it now is in f.
func computeParity(f io.ReaderAt, r parityRange) (parity, error) {
	p := parity{parityRange: r, columns: make([]byte, r.width())}
	buf := make([]byte, block)
	for i := range r.blocks() {
		data, at, err := r.readBlock(f, i, buf)
		if err != nil {
			return p, err
		}
		p.sums = append(p.sums, crc32.ChecksumIEEE(data))
		xorInto(p.columns[at%r.width():], data)
	}
	return p, nil
}

// xorInto changes as much of dst as both have.
func xorInto(dst, src []byte) { subtle.XORBytes(dst, dst, src) }

// encode returns the section, which is stored at p.To.
func (p parity) encode() []byte {
	// Append fails only for a type of no fixed size.
	descriptor, _ := binary.Append([]byte(parityMagic), binary.BigEndian, p.parityRange)
	descriptor, _ = binary.Append(descriptor, binary.BigEndian, p.sums)
	descriptor = binary.BigEndian.AppendUint32(descriptor, crc32.ChecksumIEEE(descriptor))
	first := p.stripeAt() % p.width()
	return slices.Concat(descriptor, p.columns[first:], p.columns[:first], descriptor)
}

// readParity reads a section by the descriptor at the offset at. It returns nil unless that
// descriptor is whole.
func readParity(f ZeroFilled, at, fileSize int64) (*parity, error) {
	p := new(parity)
	fields := io.NewSectionReader(f, at+int64(len(parityMagic)), math.MaxInt64)
	if err := binary.Read(fields, binary.BigEndian, &p.parityRange); err != nil {
		return nil, err
	}
	if p.From < firstRecord || p.To <= p.From || p.To > fileSize || at != p.To && at != p.stripeAt()+p.width() {
		return nil, nil
	}
	section := make([]byte, p.sectionSize())
	if _, err := f.ReadAt(section, p.To); err != nil {
		return nil, err
	}
	descriptor, stripe := section[at-p.To:][:p.descriptorSize()], section[p.descriptorSize():][:p.width()]
	end := len(descriptor) - crc32.Size
	if binary.BigEndian.Uint32(descriptor[end:]) != crc32.ChecksumIEEE(descriptor[:end]) {
		return nil, nil
	}
	columnZero := p.width() - p.stripeAt()%p.width()
	p.sums, p.columns = make([]uint32, p.blocks()), slices.Concat(stripe[columnZero:], stripe[:columnZero])
	return p, binary.Read(fields, binary.BigEndian, p.sums)
}

// findParity returns the file's last section that wanted accepts, or nil. It relies on no
// header and no record, since those may be what is damaged.
func findParity(f io.ReaderAt, fileSize int64, wanted func(parityRange) bool) (found *parity, err error) {
	err = search(ZeroFilled{f}, []byte(parityMagic), 0, fileSize, func(at int64) (bool, error) {
		p, err := readParity(ZeroFilled{f}, at, fileSize)
		if p != nil && wanted(p.parityRange) {
			found = p
		}
		return false, err
	})
	return found, err
}

// restore rewrites the bad blocks that the parity can rebuild. It writes only bytes that
// match their checksum, so it can be interrupted and repeated.
func (p parity) restore(f io.ReaderAt, write func(data []byte, at int64) error) error {
	now, err := computeParity(f, p.parityRange)
	if err != nil {
		return err
	}
	errorBits := now.columns
	xorInto(errorBits, p.columns)
	var bad []int64
	for i := range p.blocks() {
		if now.sums[i] != p.sums[i] {
			bad = append(bad, i)
		}
	}
	buf := make([]byte, block)
	for _, i := range bad {
		data, at, err := p.readBlock(f, i, buf)
		if err != nil {
			return err
		}
		if correctBlock(data, errorBits[at%p.width():], p.sums[i], len(bad) <= 2) {
			if err := write(data, at); err != nil {
				return err
			}
		}
	}
	return nil
}

// correctBlock applies the error bits of a block's columns to it, and reports whether it
// then has the checksum want. Damage that is not aligned to a block puts a neighbour's
// errors in the same columns, so with partial it also tries each prefix and each suffix.
func correctBlock(data, errorBits []byte, want uint32, partial bool) bool {
	xorInto(data, errorBits)
	if !partial {
		return crc32.ChecksumIEEE(data) == want
	}
	// The first pass takes the correction back from the start on, which leaves suffixes.
	// The second applies it again, which gives prefixes.
	for range 2 {
		for i := range data {
			if (i == 0 || errorBits[i-1] != 0) && crc32.ChecksumIEEE(data) == want {
				return true
			}
			data[i] ^= errorBits[i]
		}
	}
	return false
}

// verifyParity checks that the stored section is that of the stored range.
func verifyParity(f *store.File, r parityRange) error {
	now, err := computeParity(f, r)
	if err != nil {
		return err
	}
	stored := make([]byte, r.sectionSize())
	if _, err := (ZeroFilled{f}).ReadAt(stored, r.To); err != nil {
		return err
	}
	if !bytes.Equal(stored, now.encode()) {
		return store.Errorf(syscall.EIO, "it does not match its parity, and still reads whole")
	}
	return nil
}
