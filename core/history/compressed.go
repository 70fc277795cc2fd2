package history

import (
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
	// maxDecompressed bounds the work that a small file can ask for, and maxWindow the memory.
	maxDecompressed = 4 << 30
	maxWindow       = 128 << 20
	// undecodable stands for the rest of a file that does not decode. It is one damaged line.
	undecodable = "\x00\n"
)

func isCompressed(name string) bool { return strings.HasSuffix(name, compressedSuffix) }

// uncompressedName returns the name that a transcript had before its agent compressed it.
func uncompressedName(name string) string { return strings.TrimSuffix(name, ".zst") }

// decompressed is the text of a zstd file. It is made for reading forward: to go
// back, it decodes from the start again. It is not safe for concurrent use.
type decompressed struct {
	file io.ReaderAt
	rest io.Reader // the text from the offset at on
	at   int64
}

func (d *decompressed) ReadAt(p []byte, off int64) (_ int, err error) {
	if off > maxDecompressed {
		return 0, store.Errorf(syscall.EFBIG, "it decompresses to more than %d GiB", maxDecompressed>>30)
	}
	if d.rest == nil || off < d.at {
		// Without concurrency a decoder starts no goroutine, and so needs no Close.
		d.rest, err = zstd.NewReader(io.NewSectionReader(d.file, 0, unknownSize), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if d.at = 0; err != nil {
			return 0, err
		}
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

// Read fails only if the file cannot be read. If that does not decode, the text ends in a damaged line.
func (d *decompressed) Read(p []byte) (int, error) {
	n, err := d.rest.Read(p)
	if err != nil && !errors.Is(err, io.EOF) && !errors.As(err, new(syscall.Errno)) {
		d.rest, err = strings.NewReader(undecodable), nil
	}
	d.at += int64(n)
	return n, err
}
