package history

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"syscall"

	"github.com/klauspost/compress/zstd"

	"agentfs/core/store"
	"agentfs/core/transcript"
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

// decompress returns the text of a zstd file.
func decompress(file io.ReaderAt) io.ReaderAt {
	return &transcript.Stream{Start: func() (io.Reader, error) {
		in := io.NewSectionReader(file, 0, unknownSize)
		// Without concurrency a decoder starts no goroutine, and so needs no Close.
		decoder, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		return &decompressed{in: in, rest: decoder}, err
	}}
}

// decompressed is one pass over a zstd file, within the limits.
type decompressed struct {
	in        *io.SectionReader
	rest      io.Reader // the text from the offset at on
	at, lines int64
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
