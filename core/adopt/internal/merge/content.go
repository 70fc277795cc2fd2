package merge

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"
)

const (
	chunkSize = 1 << 20
	// longestAppend is the longest line that appendLines writes in one piece.
	longestAppend = 16 << 20
	// endOfFile is beyond the size of any file.
	endOfFile = 1 << 62
)

var (
	chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}
	zeros  [chunkSize]byte
)

// ErrChanged is the cause when a source's file is rewritten during its merge.
var ErrChanged = errors.New("changed while it was being copied")

var errDiffers = errors.New("the files differ")

// eachChunk reads the first size bytes of src. If it is shorter, the error is ErrChanged.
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
		return ErrChanged
	}
	return err
}

// copyContent fills a new file, and keeps holes.
func copyContent(ctx context.Context, dst File, in Incoming) error {
	var end int64
	err := eachChunk(in.Content, in.Size, func(chunk []byte, off int64) error {
		if in.progress != nil {
			in.progress(off)
		}
		if err := ctx.Err(); err != nil || bytes.Equal(chunk, zeros[:]) {
			return err
		}
		end = off + int64(len(chunk))
		_, err := dst.WriteAt(chunk, off)
		return err
	})
	if err == nil && end < in.Size {
		err = dst.Ftruncate(ctx, in.Size)
	}
	return err
}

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

// tail returns a file from an offset on.
func tail(file io.ReaderAt, from int64) io.ReaderAt {
	return io.NewSectionReader(file, from, endOfFile)
}

// appendLines appends a range of src in whole lines, so that another writer's
// lines can fall only between them.
func appendLines(dst File, src io.ReaderAt, from, to int64) error {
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
