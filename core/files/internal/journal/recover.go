package journal

import (
	"bytes"
	"errors"
	"io"
	"syscall"

	"github.com/klauspost/compress/zstd"

	"agentfs/core/store"
)

// This file finds records and compressed text in a stored file without trusting its structure.

// search calls visit with each offset at which marker starts, from the offset from through
// last, until visit returns true or an error.
func search(f io.ReaderAt, marker []byte, from, last int64, visit func(at int64) (done bool, _ error)) error {
	const step = 64 << 10
	window := make([]byte, step+len(marker)-1)
	for ; from <= last; from += step {
		n, err := f.ReadAt(window, from)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		for i := 0; ; i++ {
			skipped := bytes.Index(window[i:n], marker)
			i += skipped
			if skipped < 0 || from+int64(i) > last {
				break
			}
			if done, err := visit(from + int64(i)); done || err != nil {
				return err
			}
		}
	}
	return nil
}

// findRecord returns the first record from the stored offset from through last.
func (j *Journal) findRecord(f *store.File, from, last int64) (p storedRecord, found bool, err error) {
	line := make([]byte, recordSize)
	err = search(f, []byte(lineStart), from, min(last, j.stored-recordSize), func(at int64) (bool, error) {
		_, err := f.ReadAt(line, at)
		p.at = at
		found = err == nil && j.decodeRecord(line, &p)
		return found, err
	})
	return p, found, err
}

// ZeroFilled reads zeros for the blocks that the disk cannot read, and beyond the end.
type ZeroFilled struct{ File io.ReaderAt }

// ReadAt implements io.ReaderAt.
func (z ZeroFilled) ReadAt(p []byte, off int64) (int, error) {
	for done := 0; done < len(p); {
		at := off + int64(done)
		part := p[done:min(len(p), done+int(block-at%block))]
		n, err := z.File.ReadAt(part, at)
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, syscall.EIO) {
			return done, err
		}
		clear(part[n:])
		done += len(part)
	}
	return len(p), nil
}

// restoreFromParity sets j.head, and gives write the blocks that the parity can rebuild.
func (j *Journal) restoreFromParity(f *store.File, mode uint32, write func(data []byte, at int64) error) (err error) {
	j.head, _, err = readHeader(f, nil)
	headLost := errors.Is(err, ErrStartLost) || errors.Is(err, ErrOrdinary)
	if headLost {
		j.head, j.saltLost = header{Mode: uint16(mode), First: firstRecord}, true
	} else if err != nil || j.head.Flags&headParity == 0 {
		return err
	}
	p, err := findParity(f, j.stored, func(r parityRange) bool { return headLost || r.Salt == j.head.Salt })
	if p == nil || err != nil {
		return err
	}
	if headLost {
		j.head = header{Flags: headCompressed | headParity, Mode: uint16(mode), Salt: p.Salt, First: p.First, Hint: j.stored}
		j.saltLost = false
	}
	return p.restore(f, write)
}

// ScanStored gives visit all text that could be got out of a stored file, whether a reader
// is shown it or not: its raw bytes, and whatever each frame in it decodes to once the
// parity has been applied. It does not change the file.
func ScanStored(f *store.File, size int64, visit func(io.Reader) error) error {
	restored := patchedFile{file: f}
	j := Journal{stored: size}
	err := j.restoreFromParity(f, 0, func(data []byte, at int64) error {
		restored.patches = append(restored.patches, Edit{Off: at, New: bytes.Clone(data)})
		return nil
	})
	if err != nil {
		return err
	}
	if err := visit(io.NewSectionReader(f, 0, size)); err != nil {
		return err
	}
	return scanFrames(restored, size, func(_ frame, text []byte, _ bool) error { return visit(bytes.NewReader(text)) })
}

// patchedFile reads a file as it would be after some edits.
type patchedFile struct {
	file    io.ReaderAt
	patches []Edit
}

func (f patchedFile) ReadAt(p []byte, off int64) (int, error) {
	n, err := f.file.ReadAt(p, off)
	ApplyEdits(p[:n], off, f.patches)
	return n, err
}

var frameMagic = []byte{0x28, 0xb5, 0x2f, 0xfd}

// scanFrames visits each zstd frame that starts before the stored offset to and decodes to
// some text. One that is not whole gives its text up to the decoder's first error.
func scanFrames(f io.ReaderAt, to int64, visit func(fr frame, text []byte, whole bool) error) error {
	window, buf := new(frameBuffer), new(frameBuffer)
	var end int64 // of the last whole frame
	return search(f, frameMagic, firstRecord, to-1, func(at int64) (bool, error) {
		if at < end {
			return false, nil
		}
		n, err := f.ReadAt(window[:], at)
		if err != nil && !errors.Is(err, io.EOF) {
			return false, err
		}
		fr := frame{at: at, size: frameLength(window[:n])}
		text, err := decoder().DecodeAll(window[:fr.size], buf[:0])
		whole := fr.size > 0 && err == nil
		if whole {
			end = at + fr.size
		} else {
			text = decodeUntilError(window[:n])
		}
		if len(text) == 0 {
			return false, nil
		}
		return false, visit(fr, text, whole)
	})
}

func decodeUntilError(stored []byte) []byte {
	text, _ := decoder().DecodeAll(stored, make([]byte, 0, maxStoredFrame))
	return text
}

// frameLength returns the length of the frame that data starts with, or 0.
func frameLength(data []byte) int64 {
	const blockHeader, runOfOneByte, checksum = 3, 1, 4
	var head zstd.Header
	if head.Decode(data) != nil {
		return 0
	}
	for at := head.HeaderSize; at+blockHeader <= len(data); {
		block := int(data[at]) | int(data[at+1])<<8 | int(data[at+2])<<16
		at += blockHeader
		if block>>1&3 == runOfOneByte {
			at++
		} else {
			at += block >> 3
		}
		if block&1 != 0 && at+checksum <= len(data) {
			return int64(at + checksum)
		}
	}
	return 0
}
