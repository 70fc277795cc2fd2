package journal

import (
	"errors"
	"hash/maphash"
	"io"
	"strconv"
)

// OnDisk rounds a file's size up to whole blocks.
func OnDisk(size int64) int64 { return (size + block - 1) / block * block }

const (
	// Of a transcript's frames, the first few are encoded, and then one in as many.
	sampledFrames = 4
	// tableEntry is about what a blob takes in the two copies of the table.
	tableEntry = 84
)

// Estimator predicts the disk that compressed transcripts would take. It does not
// decode, so it takes any run of the right characters and length for canonical.
// The zero value has seen nothing.
type Estimator struct {
	// spent has the bytes that each string has taken as text, or -1 once it is a blob.
	spent map[uint64]int64

	hash   maphash.Hash // of the current run
	length int64
	run    []byte // its start

	text                   []byte // of the current frame
	frames, plain          int64
	sampledText, sampledTo int64
}

// Add reads a transcript, and returns the disk for it and for the blobs that no
// earlier one has.
func (e *Estimator) Add(r io.Reader) (int64, error) {
	*e = Estimator{spent: e.spent, hash: e.hash, run: e.run, text: e.text[:0]}
	var blobs, shown, overlong int64
	endRun := func(whole bool) {
		if kept, added := e.judge(whole); kept {
			blobs, shown = blobs+added, shown+1
			e.addText(strconv.AppendUint([]byte("blob:sha256:"), e.hash.Sum64(), 16))
		} else {
			e.addText(e.run)
			overlong += e.length - int64(len(e.run))
		}
		e.restart()
	}
	e.restart()
	for buf := make([]byte, decodeStep); ; {
		n, err := r.Read(buf)
		c := scan(buf[:n])
		if e.extend(buf[:c.lead]); c.lead < n {
			endRun(true)
			done := c.lead
			for _, r := range c.inner {
				e.addText(buf[done:r.start])
				e.extend(buf[r.start:r.end])
				endRun(true)
				done = r.end
			}
			e.addText(buf[done : n-c.trail])
			e.extend(buf[n-c.trail : n])
		}
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return 0, err
		}
	}
	endRun(false)
	e.endFrame()
	compressed := int64(float64(e.plain)*float64(e.sampledTo)/float64(max(e.sampledText, 1))) + overlong/4*3 + shown*tableEntry + recordSize
	compressed += parityRange{To: compressed}.sectionSize()
	return OnDisk(emptySize+min(compressed, e.plain+overlong+shown*recordSize)) + blobs, nil
}

func (e *Estimator) addText(text []byte) {
	e.plain += int64(len(text))
	if e.text = append(e.text, text...); len(e.text) >= frameSize-2*decodeStep {
		e.endFrame()
	}
}

func (e *Estimator) endFrame() {
	if e.frames < sampledFrames || e.frames%sampledFrames == 0 {
		buf := frameBuffers.Get().(*frameBuffer)
		defer frameBuffers.Put(buf)
		e.sampledText, e.sampledTo = e.sampledText+int64(len(e.text)), e.sampledTo+int64(len(encodeFrame(e.text, buf)))
	}
	e.frames, e.text = e.frames+1, e.text[:0]
}

func (e *Estimator) restart() {
	e.hash.Reset()
	e.length, e.run = 0, e.run[:0]
}

func (e *Estimator) extend(run []byte) {
	_, _ = e.hash.Write(run)
	e.length += int64(len(run))
	e.run = append(e.run, run[:min(len(run), decodeStep-len(e.run))]...)
}

// judge decides on the current run as a Deduplicator would.
func (e *Estimator) judge(whole bool) (kept bool, added int64) {
	if !whole || !candidate(e.length) {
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
