package journal

import (
	"errors"
	"hash/maphash"
	"io"
)

// OnDisk rounds a file's size up to whole blocks.
func OnDisk(size int64) int64 { return (size + block - 1) / block * block }

// Estimator predicts the disk that transcripts would take. It does not decode,
// so it takes any run of the right characters and length for canonical. The
// zero value has seen nothing.
type Estimator struct {
	hash   maphash.Hash // of the current run
	length int64
	// spent has the bytes that each string has taken as text, or -1 once it is a blob.
	spent map[uint64]int64
}

// Add reads a transcript, and returns the disk for it and for the blobs that no
// earlier one has.
func (e *Estimator) Add(r io.Reader) (int64, error) {
	text, blobs := emptySize, int64(0)
	endRun := func(last []byte) {
		e.extend(last)
		if kept, added := e.judge(); kept {
			text, blobs = text-e.length+recordSize, blobs+added
		}
		e.restart()
	}
	e.restart()
	for buf := make([]byte, decodeStep); ; {
		n, err := r.Read(buf)
		text += int64(n)
		c := scan(buf[:n])
		if c.lead < n {
			endRun(buf[:c.lead])
		}
		for _, r := range c.inner {
			endRun(buf[r.start:r.end])
		}
		e.extend(buf[n-c.trail : n])
		if errors.Is(err, io.EOF) {
			return OnDisk(text) + blobs, nil
		} else if err != nil {
			return 0, err
		}
	}
}

func (e *Estimator) restart() {
	e.hash.Reset()
	e.length = 0
}

func (e *Estimator) extend(run []byte) {
	_, _ = e.hash.Write(run)
	e.length += int64(len(run))
}

// judge decides on the current run as Deduplicator would.
func (e *Estimator) judge() (kept bool, added int64) {
	if !candidate(e.length) {
		return false, 0
	}
	if e.spent == nil {
		e.spent = map[uint64]int64{}
	}
	key, blob := e.hash.Sum64(), OnDisk(e.length/4*3-2)
	if e.spent[key] < 0 {
		return true, 0
	}
	if e.spent[key] += e.length; e.spent[key] < blob+recordSize {
		return false, 0
	}
	e.spent[key] = -1
	return true, blob
}
