package sessions

import (
	"bytes"
	"io"
	"sync"

	"agentfs/core/internal/persist"
)

const chunkSize = 256 << 10

var chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}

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

// indexRef finds persist.RefPrefix. It searches for the rare "6:" first, and then
// checks the rest of the prefix.
func indexRef(b []byte) int {
	const anchor = len(persist.RefPrefix) - 2
	for at := anchor; at < len(b); at++ {
		next := bytes.Index(b[at:], []byte(persist.RefPrefix[anchor:]))
		if next < 0 {
			break
		}
		at += next
		if string(b[at-anchor:at]) == persist.RefPrefix[:anchor] {
			return at - anchor
		}
	}
	return -1
}

// findRefs reports the references between a line's start and end, each with its
// line's offset. It parses only the lines that have the prefix.
func findRefs(file io.ReaderAt, off, end int64, found func(line int64, ref persist.Ref) error) error {
	buf := chunks.Get().(*[chunkSize]byte)
	defer chunks.Put(buf)
	var finder persist.RefFinder
	for off < end {
		lines, size, err := nextLines(file, buf[:], off, end)
		if err != nil {
			return err
		}
		for at := 0; ; {
			hit := indexRef(lines[at:])
			if hit < 0 {
				break
			}
			start := at + lastLineStart(lines[at:at+hit])
			line, _, _ := bytes.Cut(lines[start:], []byte("\n"))
			for _, ref := range finder.Find(line) {
				if err := found(off+int64(start), ref); err != nil {
					return err
				}
			}
			at = start + len(line)
		}
		off += size
	}
	return nil
}

// nextLines reads whole lines from off, or the last fragment, and returns their
// size. Of a line that is longer than buf and needs no parse, it returns only
// the last byte.
func nextLines(file io.ReaderAt, buf []byte, off, end int64) (lines []byte, size int64, err error) {
	chunk, err := readChunk(file, buf, off, end)
	if err != nil || off+int64(len(chunk)) == end {
		return chunk, int64(len(chunk)), err
	}
	if n := lastLineStart(chunk); n > 0 {
		return chunk[:n], int64(n), nil
	}
	hasRef := indexRef(chunk) >= 0
	for at, done := off, false; !done; {
		at += int64(len(chunk) - len(persist.RefPrefix)) // overlap, for a prefix on the border
		if chunk, err = readChunk(file, buf, at, end); err != nil {
			return nil, 0, err
		}
		n := bytes.IndexByte(chunk, '\n') + 1
		if n > 0 {
			chunk = chunk[:n]
		}
		hasRef = hasRef || indexRef(chunk) >= 0
		size = at + int64(len(chunk)) - off
		done = n > 0 || off+size == end
	}
	if !hasRef || size > MaxLine+1 {
		return chunk[len(chunk)-1:], size, nil
	}
	lines, err = readChunk(file, make([]byte, size), off, end)
	return lines, size, err
}

func countLines(file io.ReaderAt, off, end int64) (n int64, err error) {
	buf := chunks.Get().(*[chunkSize]byte)
	defer chunks.Put(buf)
	for ; off < end && err == nil; off += chunkSize {
		var chunk []byte
		chunk, err = readChunk(file, buf[:], off, end)
		n += int64(bytes.Count(chunk, []byte("\n")))
	}
	return n, err
}

// fragmentStart returns the offset after the last LF before end, or 0.
func fragmentStart(file io.ReaderAt, end int64) (int64, error) {
	buf := chunks.Get().(*[chunkSize]byte)
	defer chunks.Put(buf)
	for step := int64(4096); end > 0; step = chunkSize {
		start := max(0, end-step)
		chunk, err := readChunk(file, buf[:], start, end)
		if n := lastLineStart(chunk); n > 0 || err != nil {
			return start + int64(n), err
		}
		end = start
	}
	return 0, nil
}
