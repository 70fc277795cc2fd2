package sessions

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"sync/atomic"

	"agentfs/core/internal/persist"
)

const chunkSize = 64 << 10

// readChunk reads from off, up to end. A file that another program has cut in
// the meantime reads as NULs; its next stamp makes up for that.
func readChunk(file io.ReaderAt, buf []byte, off, end int64) ([]byte, error) {
	buf = buf[:min(int64(len(buf)), end-off)]
	n, err := file.ReadAt(buf, off)
	clear(buf[n:])
	return buf, ignoreEOF(err)
}

// lastLineStart returns the place after the last LF, or 0.
func lastLineStart(b []byte) int { return bytes.LastIndexByte(b, '\n') + 1 }

// hasRef reports whether b contains persist.RefPrefix. It searches for the rare "6:"
// first, and then checks the rest of the prefix.
func hasRef(b []byte) bool {
	const anchor = len(persist.RefPrefix) - 2
	for at := anchor; at < len(b); at++ {
		next := bytes.Index(b[at:], []byte(persist.RefPrefix[anchor:]))
		if next < 0 {
			break
		}
		at += next
		if string(b[at-anchor:at]) == persist.RefPrefix[:anchor] {
			return true
		}
	}
	return false
}

// findRefs reports the references in stored lines, each with its line's offset. It
// parses only the lines that have the prefix.
func findRefs(stored io.Reader, found func(line int64, ref persist.Ref) error) error {
	return eachLine(stored, func(off int64, line []byte) error {
		if isTooLong(line) || !hasRef(line) {
			return nil
		}
		for _, ref := range persist.Refs(line) {
			if err := found(off, ref); err != nil {
				return err
			}
		}
		return nil
	})
}

// eachLine passes r's lines to visit with their offsets. The last may have no LF. A line
// is valid only during the call. One over MaxLine is cut short, and isTooLong is true of it.
func eachLine(r io.Reader, visit func(off int64, line []byte) error) error {
	in := bufio.NewReaderSize(r, chunkSize)
	long := lineBuffer{total: new(atomic.Int64)} // a line that does not fit in the reader's buffer
	defer long.reset()
	for start, end := int64(0), int64(0); ; {
		line, err := in.ReadSlice('\n')
		end += int64(len(line))
		goesOn := errors.Is(err, bufio.ErrBufferFull)
		if !goesOn && ignoreEOF(err) != nil || start == end {
			return ignoreEOF(err)
		}
		if (goesOn || len(long.held) > 0) && !isTooLong(long.held) {
			if err := long.add(line); err != nil {
				return err
			}
		}
		if goesOn {
			continue
		}
		if len(long.held) > 0 {
			line = long.held
		}
		if visitErr := visit(start, line); visitErr != nil || err != nil {
			return visitErr
		}
		long.reset()
		start = end
	}
}

func isTooLong(line []byte) bool { return len(bytes.TrimSuffix(line, []byte("\n"))) > MaxLine }

// countLines counts the LFs before end.
func countLines(file io.ReaderAt, end int64) (n int64, err error) {
	buf := make([]byte, chunkSize)
	for off := int64(0); off < end && err == nil; off += chunkSize {
		var chunk []byte
		chunk, err = readChunk(file, buf, off, end)
		n += int64(bytes.Count(chunk, []byte("\n")))
	}
	return n, err
}

// fragmentStart returns the offset after the last LF before end, or 0.
func fragmentStart(file io.ReaderAt, end int64) (int64, error) {
	buf := make([]byte, chunkSize)
	for end > 0 {
		start := max(0, end-chunkSize)
		chunk, err := readChunk(file, buf, start, end)
		if n := lastLineStart(chunk); n > 0 || err != nil {
			return start + int64(n), err
		}
		end = start
	}
	return 0, nil
}
