package journal

import (
	"bufio"
	"errors"
	"fmt"
	"hash/maphash"
	"io"

	"github.com/klauspost/compress/zstd"

	"agentfs/core/blobstore"
)

// OnDisk rounds a file's size up to whole blocks.
func OnDisk(size int64) int64 { return (size + block - 1) / block * block }

// tableEntry is about what a blob takes in the two copies of the table.
const tableEntry = 84

var estimateSeed = maphash.MakeSeed()

// Estimator predicts the disk that compressed transcripts would take. It does not
// decode, so it takes any run of the right characters and length for canonical base64.
// The zero value has seen nothing.
type Estimator struct {
	// spent has the bytes that each string has taken as text, or -1 once it is a blob.
	spent map[uint64]int64
}

// Add reads a transcript, and returns the disk for it and for the blobs that no
// earlier one has.
func (e *Estimator) Add(r io.Reader) (int64, error) {
	if e.spent == nil {
		e.spent = map[uint64]int64{}
	}
	var plain, encoded byteCounter
	encoder := encoders.Get().(*zstd.Encoder)
	defer encoders.Put(encoder)
	encoder.Reset(&encoded)
	text := io.MultiWriter(&plain, encoder) // Close reports any error of a write

	var blobDisk, references int64
	pieces := bufio.NewScanner(r)
	pieces.Buffer(make([]byte, decodeStep), 2*maxString)
	pieces.Split(splitBetweenRuns)
	for pieces.Scan() {
		c, done := scan(pieces.Bytes()), 0
		for _, r := range append([]run{{0, c.lead}}, c.inner...) {
			key := maphash.Bytes(estimateSeed, c.data[r.start:r.end])
			if added, isBlob := e.judge(key, int64(r.end-r.start)); isBlob {
				_, _ = fmt.Fprintf(text, "%s%s%x", c.data[done:r.start], blobstore.RefPrefix, key)
				blobDisk, references, done = blobDisk+added, references+1, r.end
			}
		}
		_, _ = text.Write(c.data[done:])
	}
	err := errors.Join(pieces.Err(), encoder.Close())
	compressed := int64(encoded) + references*tableEntry + recordSize
	compressed += parityRange{To: compressed}.sectionSize()
	return OnDisk(emptySize+min(compressed, int64(plain)+references*recordSize)) + blobDisk, err
}

type byteCounter int64

func (c *byteCounter) Write(p []byte) (int, error) {
	*c += byteCounter(len(p))
	return len(p), nil
}

// splitBetweenRuns is a bufio.SplitFunc that cuts no string which could become a blob.
func splitBetweenRuns(data []byte, atEOF bool) (int, []byte, error) {
	n := len(data)
	if !atEOF && n <= maxString {
		n -= trailing(data)
	}
	if n == 0 {
		return 0, nil, nil
	}
	return n, data[:n], nil
}

// judge decides on a string as a Deduplicator would, and returns the disk that its blob adds.
func (e *Estimator) judge(key uint64, length int64) (added int64, isBlob bool) {
	if !candidate(length) || e.spent[key] < 0 {
		return 0, candidate(length)
	}
	added = OnDisk(length/4*3 - 2)
	e.spent[key] += length
	if e.spent[key] < added+recordSize {
		return 0, false
	}
	e.spent[key] = -1
	return added, true
}
