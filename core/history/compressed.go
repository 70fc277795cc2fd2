package history

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"syscall"

	"github.com/klauspost/compress/zstd"

	"agentfs/core/store"
)

const (
	// compressedSuffix ends the name of a transcript that its agent has compressed, as Codex can.
	compressedSuffix = ".jsonl.zst"
	// These bound the work that a small file can ask for. Real transcripts shrink to about a
	// seventh, and their lines have hundreds of bytes.
	maxDecompressed = 4 << 30
	maxRatio        = 1000 // after the first ratioFrom bytes
	ratioFrom       = 64 << 20
	shortestAverage = 32 // bytes in a line, after the first averageFrom lines
	averageFrom     = 100_000
	// maxWindow bounds the memory.
	maxWindow = 128 << 20
	// undecodable stands for the rest of a file that does not decode. It is one damaged line.
	undecodable = "\x00\n"
)

func isCompressed(name string) bool { return strings.HasSuffix(name, compressedSuffix) }

// uncompressedName returns the name that a transcript had before its agent compressed it.
func uncompressedName(name string) string { return strings.TrimSuffix(name, ".zst") }

// decompressed is the text of a zstd file. It is made for reading forward: to go
// back, it decodes from the start again. It is not safe for concurrent use.
type decompressed struct {
	file      io.ReaderAt
	in        *io.SectionReader // of file
	rest      io.Reader         // the text from the offset at on
	at, lines int64
}

func (d *decompressed) ReadAt(p []byte, off int64) (int, error) {
	if d.rest == nil || off < d.at {
		d.in, d.at, d.lines = io.NewSectionReader(d.file, 0, unknownSize), 0, 0
		// Without concurrency a decoder starts no goroutine, and so needs no Close.
		decoder, err := zstd.NewReader(d.in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return 0, err
		}
		d.rest = decoder
	}
	if _, err := io.CopyN(io.Discard, d, off-d.at); err != nil {
		return 0, err
	}
	n, err := io.ReadFull(d, p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = io.EOF
	}
	return n, err
}

// Read fails only if the file cannot be read, or is past a limit. If it does not decode,
// the text ends in a damaged line.
func (d *decompressed) Read(p []byte) (int, error) {
	if err := d.checkLimits(); err != nil {
		return 0, err
	}
	n, err := d.rest.Read(p)
	if err != nil && !errors.Is(err, io.EOF) && !errors.As(err, new(syscall.Errno)) {
		d.rest, err = strings.NewReader(undecodable), nil
	}
	d.at += int64(n)
	d.lines += int64(bytes.Count(p[:n], []byte{'\n'}))
	return n, err
}

func (d *decompressed) checkLimits() error {
	consumed, _ := d.in.Seek(0, io.SeekCurrent) // cannot fail
	switch {
	case d.at > maxDecompressed:
		return store.Errorf(syscall.EFBIG, "it decompresses to more than %d GiB", maxDecompressed>>30)
	case d.at > ratioFrom && d.at > maxRatio*consumed:
		return store.Errorf(syscall.EFBIG, "it decompresses to more than %d times its size", maxRatio)
	case d.lines > averageFrom+d.at/shortestAverage:
		return store.Errorf(syscall.EFBIG, "it decompresses to more than %d lines that are too short to be records", averageFrom)
	}
	return nil
}
