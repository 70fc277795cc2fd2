package extent

import (
	"sync"
	"sync/atomic"

	"agentfs/core/blobstore"
	"agentfs/core/internal/b64"
)

const (
	// repeatBudget bounds the base64 that all Readers hold together.
	repeatBudget = 24 << 20
	// maxRepeat bounds what a read may have to encode beyond its own range.
	maxRepeat = 4 << 20
	// maxSeen bounds the blobs that a Reader remembers having met.
	maxSeen = 1024
)

var repeatBytes atomic.Int64

// repeats holds the base64 of blobs that a reader meets at a second place, as it
// does after every compaction. Nothing is evicted: repeats come round in cycles,
// in which the oldest text is the next one wanted.
type repeats struct {
	mu   sync.Mutex
	seen map[blobstore.Hash]int64 // the offset at which each was first met
	text map[blobstore.Hash][]byte
}

// meet notes e, and reports whether its blob has been met at another place.
func (c *repeats) meet(e *Extent) bool {
	first, met := c.seen[e.Hash]
	if !met {
		if c.seen == nil || len(c.seen) == maxSeen {
			c.seen = map[blobstore.Hash]int64{}
		}
		c.seen[e.Hash] = e.Offset
	}
	return met && first != e.Offset
}

func (c *repeats) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, text := range c.text {
		repeatBytes.Add(-int64(len(text)))
	}
	c.seen, c.text = nil, nil
}

// repeated returns the whole base64 of e's blob, or nil if it is not held.
func (r *Reader) repeated(e *Extent) []byte {
	size := b64.EncodedLen(e.Size)
	if !r.HoldRepeats || e.Form != Base64 || size > maxRepeat {
		return nil
	}
	c := &r.repeats
	c.mu.Lock()
	defer c.mu.Unlock()
	if text, held := c.text[e.Hash]; held {
		if int64(len(text)) != size {
			return nil
		}
		return text
	}
	if !c.meet(e) {
		return nil
	}
	if repeatBytes.Add(size) <= repeatBudget {
		text := make([]byte, size)
		if r.readBlob(text, &e.Ref, 0) == nil { // otherwise the read itself will report it
			if c.text == nil {
				c.text = map[blobstore.Hash][]byte{}
			}
			c.text[e.Hash] = text
			return text
		}
	}
	repeatBytes.Add(-size)
	return nil
}
