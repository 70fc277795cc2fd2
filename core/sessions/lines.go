package sessions

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"agentfs/core/blobstore"
	"agentfs/core/internal/persist"
)

const chunkSize = 64 << 10

// lineReaders saves a buffer for each index update, which every append causes.
var lineReaders = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 4*chunkSize) }}

// readChunk reads from off, up to end. A file that another program has cut in
// the meantime reads as NULs; its next stamp makes up for that.
func readChunk(file io.ReaderAt, buf []byte, off, end int64) ([]byte, error) {
	buf = buf[:min(int64(len(buf)), end-off)]
	n, err := file.ReadAt(buf, off)
	clear(buf[n:])
	return buf, ignoreEOF(err)
}

// lastLineStart returns the place after the last LF, or 0. bytes.LastIndexByte
// alone goes a byte at a time, which is slow across an image.
func lastLineStart(b []byte) int {
	const block = 1024
	for end := len(b); end > 0; end -= block {
		if start := max(0, end-block); bytes.IndexByte(b[start:end], '\n') >= 0 {
			return start + bytes.LastIndexByte(b[start:end], '\n') + 1
		}
	}
	return 0
}

// hasRef reports whether b contains blobstore.RefPrefix. It searches for the rare "6:"
// first, and then checks the rest of the prefix.
func hasRef(b []byte) bool {
	const anchor = len(blobstore.RefPrefix) - 2
	for at := anchor; at < len(b); at++ {
		next := bytes.Index(b[at:], []byte(blobstore.RefPrefix[anchor:]))
		if next < 0 {
			break
		}
		at += next
		if string(b[at-anchor:at]) == blobstore.RefPrefix[:anchor] {
			return true
		}
	}
	return false
}

// findRefs reports the references in stored lines, each with its line's offset. It
// parses only the lines that have the prefix.
func findRefs(stored io.Reader, found func(line int64, ref persist.Ref) error) error {
	return eachBlock(stored, func(off int64, lines []byte) error {
		if isTooLong(lines) || !hasRef(lines) {
			return nil
		}
		for line := range bytes.Lines(lines) {
			if hasRef(line) {
				for _, ref := range persist.Refs(line) {
					if err := found(off, ref); err != nil {
						return err
					}
				}
			}
			off += int64(len(line))
		}
		return nil
	})
}

// eachLine is eachBlock for one line at a time.
func eachLine(r io.Reader, visit func(line []byte)) error {
	return eachBlock(r, func(_ int64, lines []byte) error {
		for line := range bytes.Lines(lines) {
			visit(line)
		}
		return nil
	})
}

// eachBlock passes r's lines to visit, several at a time, with the first one's offset. The
// last may have no LF. They are valid only during the call. A line over MaxLine comes
// alone and cut short, and isTooLong is true of it.
func eachBlock(r io.Reader, visit func(off int64, lines []byte) error) error {
	in := lineReaders.Get().(*bufio.Reader)
	defer lineReaders.Put(in)
	defer in.Reset(nil)
	in.Reset(r)
	long := lineBuffer{total: new(atomic.Int64)} // a line that does not fit in the reader's buffer
	defer long.reset()
	for start, end := int64(0), int64(0); ; {
		lines, err := nextLines(in, len(long.held) > 0)
		end += int64(len(lines))
		goesOn := errors.Is(err, bufio.ErrBufferFull)
		if !goesOn && ignoreEOF(err) != nil || start == end {
			return ignoreEOF(err)
		}
		if (goesOn || len(long.held) > 0) && !isTooLong(long.held) {
			if err := long.add(lines); err != nil {
				return err
			}
		}
		if goesOn {
			continue
		}
		if len(long.held) > 0 {
			lines = long.held
		}
		if visitErr := visit(start, lines); visitErr != nil || err != nil {
			return visitErr
		}
		long.reset()
		start = end
	}
}

// nextLines is in.ReadSlice, but unless justOne is set it returns all buffered whole lines.
func nextLines(in *bufio.Reader, justOne bool) ([]byte, error) {
	buffered, _ := in.Peek(in.Buffered())
	if n := lastLineStart(buffered); n > 0 && !justOne {
		_, err := in.Discard(n)
		return buffered[:n], err
	}
	return in.ReadSlice('\n')
}

func isTooLong(line []byte) bool { return len(bytes.TrimSuffix(line, []byte("\n"))) > MaxLine }

// countLines counts the LFs from off up to end.
func countLines(file io.ReaderAt, off, end int64) (n int64, err error) {
	buf := make([]byte, chunkSize)
	for ; off < end && err == nil; off += chunkSize {
		var chunk []byte
		chunk, err = readChunk(file, buf, off, end)
		n += int64(bytes.Count(chunk, []byte("\n")))
	}
	return n, err
}

// fragmentStart returns the offset after the last LF before end, or 0.
func fragmentStart(file io.ReaderAt, end int64) (int64, error) {
	for step := int64(4096); end > 0; step = chunkSize { // the last byte is usually an LF
		start := max(0, end-step)
		chunk, err := readChunk(file, make([]byte, step), start, end)
		if n := lastLineStart(chunk); n > 0 || err != nil {
			return start + int64(n), err
		}
		end = start
	}
	return 0, nil
}
