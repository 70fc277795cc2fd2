package adopt

import (
	"bytes"
	"errors"
	"io"
	"sync"
)

const chunkSize = 1 << 20

var (
	chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}
	zeros  [chunkSize]byte
)

var errChanged = errors.New("changed while it was being copied")

// eachChunk reads the first size bytes of src. If it is shorter, the error is errChanged.
func eachChunk(src io.ReaderAt, size int64, do func(chunk []byte, off int64) error) error {
	buf := chunks.Get().(*[chunkSize]byte)
	defer chunks.Put(buf)
	for off := int64(0); off < size; off += chunkSize {
		chunk := buf[:min(chunkSize, size-off)]
		if err := readFull(src, chunk, off); err != nil {
			return err
		}
		if err := do(chunk, off); err != nil {
			return err
		}
	}
	return nil
}

func readFull(src io.ReaderAt, p []byte, off int64) error {
	n, err := src.ReadAt(p, off)
	if n == len(p) {
		return nil
	} else if errors.Is(err, io.EOF) {
		return errChanged
	}
	return err
}

// emptyFile is a new file, on a disk or in a store.
type emptyFile interface {
	io.WriterAt
	Truncate(size int64) error
}

// copyContent keeps holes, and tells progress how far it has come.
func copyContent(dst emptyFile, src io.ReaderAt, size int64, progress func(done int64)) error {
	var end int64
	err := eachChunk(src, size, func(chunk []byte, off int64) (err error) {
		if !bytes.Equal(chunk, zeros[:]) {
			_, err = dst.WriteAt(chunk, off)
			end = off + int64(len(chunk))
		}
		progress(off)
		return err
	})
	if err == nil && end < size {
		err = dst.Truncate(size)
	}
	return err
}

var errDiffers = errors.New("differs from its original")

// sameStart reports whether the first size bytes of a and b are equal.
func sameStart(a, b io.ReaderAt, size int64) (bool, error) {
	buf := chunks.Get().(*[chunkSize]byte)
	defer chunks.Put(buf)
	err := eachChunk(a, size, func(chunk []byte, off int64) error {
		if err := readFull(b, buf[:len(chunk)], off); err != nil {
			return err
		}
		if !bytes.Equal(chunk, buf[:len(chunk)]) {
			return errDiffers
		}
		return nil
	})
	if errors.Is(err, errDiffers) {
		return false, nil
	}
	return err == nil, err
}

// longestAppend is the longest line that appendLines writes in one piece.
const longestAppend = 16 << 20

// appendLines appends a range of src in whole lines, so that another writer's
// lines can fall only between them.
func appendLines(dst interface{ Append([]byte) (int, error) }, src io.ReaderAt, from, to int64) error {
	buf := make([]byte, min(to-from, longestAppend))
	for from < to {
		piece := buf[:min(to-from, longestAppend)]
		if err := readFull(src, piece, from); err != nil {
			return err
		}
		if last := bytes.LastIndexByte(piece, '\n'); last >= 0 && from+int64(len(piece)) < to {
			piece = piece[:last+1]
		}
		if _, err := dst.Append(piece); err != nil {
			return err
		}
		from += int64(len(piece))
	}
	return nil
}
