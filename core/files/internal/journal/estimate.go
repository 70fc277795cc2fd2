package journal

import (
	"bufio"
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

var estimateSeed = maphash.MakeSeed()

// Estimator predicts the disk that compressed transcripts would take. It does not
// decode, so it takes any run of the right characters and length for canonical base64.
// The zero value has seen nothing.
type Estimator struct {
	// spent has the bytes that each string has taken as text, or -1 once it is a blob.
	spent map[uint64]int64
	input []byte

	// The rest is about the current transcript.
	frame                  []byte
	frames, text           int64
	sampledText, sampledTo int64
}

// Add reads a transcript, and returns the disk for it and for the blobs that no
// earlier one has.
func (e *Estimator) Add(r io.Reader) (int64, error) {
	if e.spent == nil {
		e.spent, e.input = map[uint64]int64{}, make([]byte, decodeStep)
	}
	*e = Estimator{spent: e.spent, input: e.input, frame: e.frame[:0]}
	var blobDisk, references int64
	pieces := bufio.NewScanner(r)
	pieces.Buffer(e.input, 2*maxString)
	pieces.Split(splitBetweenRuns)
	for pieces.Scan() {
		c, done := scan(pieces.Bytes()), 0
		for _, r := range append([]run{{0, c.lead}}, c.inner...) {
			key := maphash.Bytes(estimateSeed, c.data[r.start:r.end])
			if added, isBlob := e.judge(key, int64(r.end-r.start)); isBlob {
				e.addText(c.data[done:r.start])
				e.addText(strconv.AppendUint([]byte("blob:sha256:"), key, 16))
				blobDisk, references, done = blobDisk+added, references+1, r.end
			}
		}
		e.addText(c.data[done:])
	}
	e.endFrame()
	compressed := int64(float64(e.text)*float64(e.sampledTo)/float64(max(e.sampledText, 1))) + references*tableEntry + recordSize
	compressed += parityRange{To: compressed}.sectionSize()
	return OnDisk(emptySize+min(compressed, e.text+references*recordSize)) + blobDisk, pieces.Err()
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

func (e *Estimator) addText(text []byte) {
	e.text += int64(len(text))
	e.frame = append(e.frame, text...)
	if len(e.frame) >= frameSize-decodeStep {
		e.endFrame()
	}
}

func (e *Estimator) endFrame() {
	if e.frames < sampledFrames || e.frames%sampledFrames == 0 {
		buf := frameBuffers.Get().(*frameBuffer)
		defer frameBuffers.Put(buf)
		e.sampledText += int64(len(e.frame))
		e.sampledTo += int64(len(encodeFrame(e.frame, buf)))
	}
	e.frames, e.frame = e.frames+1, e.frame[:0]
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
