package sessions

import (
	"hash/crc32"
	"io"

	"agentfs/core/transcript"
)

// The stored form is oh-my-pi's, which has no room for a version, and any program
// may rewrite it in place. So a version carries checksums of all the stored
// bytes, and a file has only grown if its start still gives the same sum.

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checksums describe the start of a stored file.
type checksums struct {
	size  int64
	whole int64 // where the last whole line ends
	// sum is of the bytes up to size, and wholeSum of those up to whole.
	sum, wholeSum uint32
}

// Write adds the next bytes of the file. It never fails.
func (c *checksums) Write(p []byte) (int, error) {
	n := lastLineStart(p)
	if n > 0 {
		c.wholeSum = crc32.Update(c.sum, castagnoli, p[:n])
		c.whole, c.sum = c.size+int64(n), c.wholeSum
	}
	c.size, c.sum = c.size+int64(len(p)), crc32.Update(c.sum, castagnoli, p[n:])
	return len(p), nil
}

func (c checksums) version(size int64, generation uint64) transcript.Version {
	return transcript.Version{
		Size: size, TextSize: c.size, Generation: generation,
		Checksum: uint64(c.sum)<<32 | uint64(c.wholeSum), Checked: c.whole,
	}
}

// startsWith reports whether the first n bytes of a file of the given size have the sum.
func startsWith(file io.ReaderAt, size, n int64, sum uint32) (bool, error) {
	if n == 0 || n > size {
		return n == 0, nil
	}
	crc := crc32.New(castagnoli)
	_, err := io.CopyBuffer(crc, io.NewSectionReader(file, 0, n), make([]byte, chunkSize))
	return err == nil && crc.Sum32() == sum, err
}
