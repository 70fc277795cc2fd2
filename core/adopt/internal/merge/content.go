package merge

import (
	"bytes"
	"context"
	"errors"
	"io"
)

const (
	chunkSize = 1 << 20
	// longestAppend is the longest line that appendLines writes in one piece.
	longestAppend = 16 << 20
	// endOfFile is beyond the size of any file.
	endOfFile = 1 << 62
)

var zeros [chunkSize]byte

// ErrChanged is the cause when a source's file is rewritten during its merge.
var ErrChanged = errors.New("changed while it was being copied")

var errDiffers = errors.New("the files differ")

func newChunk(size int64) []byte { return make([]byte, min(max(size, 0), chunkSize)) }

// eachChunk reads the first size bytes of src. If it is shorter, the error is ErrChanged.
func eachChunk(src io.ReaderAt, size int64, do func(chunk []byte, off int64) error) error {
	buf := newChunk(size)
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

// commonPrefix returns how many of their first size bytes a and b share.
func commonPrefix(a, b io.ReaderAt, size int64) (common int64, _ error) {
	buf := newChunk(size)
	err := eachChunk(a, size, func(chunk []byte, off int64) error {
		if err := readFull(b, buf[:len(chunk)], off); err != nil {
			return err
		}
		if bytes.Equal(chunk, buf[:len(chunk)]) {
			common += int64(len(chunk))
			return nil
		}
		for i := 0; chunk[i] == buf[i]; i++ {
			common++
		}
		return errDiffers
	})
	if errors.Is(err, errDiffers) {
		return common, nil
	}
	return common, err
}

// everyChunk reports whether a range of a file can be read, and all of it passes a test.
func everyChunk(file io.ReaderAt, from, to int64, passes func([]byte) bool) bool {
	return eachChunk(tail(file, from), to-from, func(chunk []byte, _ int64) error {
		if !passes(chunk) {
			return errDiffers
		}
		return nil
	}) == nil
}

// isBlank reports whether a range is empty or all NULs, as a power cut leaves a file.
func isBlank(file io.ReaderAt, from, to int64) bool {
	return everyChunk(file, from, to, func(chunk []byte) bool { return bytes.Equal(chunk, zeros[:len(chunk)]) })
}

func hasNUL(file io.ReaderAt, from, to int64) bool {
	return !everyChunk(file, from, to, func(chunk []byte) bool { return bytes.IndexByte(chunk, 0) < 0 })
}

// startsLine reports whether an offset is 0 or follows an LF.
func startsLine(file io.ReaderAt, at int64) bool {
	before := []byte{'\n'}
	if at > 0 {
		_, _ = file.ReadAt(before, at-1) // the caller's next read reports a failure
	}
	return before[0] == '\n'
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
