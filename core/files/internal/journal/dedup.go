package journal

import (
	"errors"
	"io"
	"sync"
	"syscall"

	lru "github.com/hashicorp/golang-lru/v2"

	"agentfs/core/blobstore"
	"agentfs/core/internal/b64"
	"agentfs/core/store"
)

const (
	// maxString is the length above which base64 stays text, since a string is
	// decoded in memory.
	maxString = 256 << 20
	// From largeString on, one string is decoded at a time.
	largeString = 8 << 20
	decodeStep  = 128 << 10

	block = 4096
	// remembered is how many short strings are tracked, to detect their repeats.
	remembered = 1 << 14
)

// Deduplicator turns base64 strings into blobs, where that saves disk. It is safe for
// concurrent use.
type Deduplicator struct {
	store *store.Store
	blobs *blobstore.Store
	// inline has the bytes that the copies of a short string have taken as text.
	inline *lru.Cache[blobstore.Hash, int64]
	large  sync.Mutex // held while a large string is in memory
}

// NewDeduplicator returns a Deduplicator that puts strings into blobs.
func NewDeduplicator(st *store.Store, blobs *blobstore.Store) *Deduplicator {
	inline, _ := lru.New[blobstore.Hash, int64](remembered) // fails only for a size below 1
	return &Deduplicator{store: st, blobs: blobs, inline: inline}
}

func candidate(length int64) bool {
	return length >= b64.MinLength && length <= maxString && length%4 == 0
}

type workspace struct {
	text [decodeStep]byte
	data []byte
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// toBlob stores a string of a candidate's length as a blob. It reports false if
// the string should stay text, which is always a safe answer.
func (dedup *Deduplicator) toBlob(text io.Reader, length int64) (h blobstore.Hash, size int, ok bool) {
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	if length >= largeString {
		dedup.large.Lock()
		defer dedup.large.Unlock()
		defer func() { w.data = nil }()
	}
	data, ok := w.decode(text, length)
	if !ok || !dedup.pays(data, length) {
		return h, 0, false
	}
	h, err := dedup.blobs.Put(data)
	if err != nil && !errors.Is(err, syscall.ENOSPC) {
		dedup.store.Log().Warn("could not store a blob, so its base64 stays in the transcript", "error", err)
	}
	return h, len(data), err == nil
}

func (w *workspace) decode(text io.Reader, length int64) (data []byte, ok bool) {
	// With this much to spare, b64.Decode works in place.
	if need := int(length/4*3) + 64; cap(w.data) < need {
		w.data = make([]byte, need)
	}
	size := 0
	for length > 0 {
		step := w.text[:min(length, decodeStep)]
		length -= int64(len(step))
		if _, err := io.ReadFull(text, step); err != nil {
			return nil, false
		}
		part, ok := b64.Decode(w.data[size:size], step)
		if !ok || length > 0 && step[len(step)-1] == '=' {
			return nil, false
		}
		size += len(part)
	}
	return w.data[:size], true
}

// pays reports whether a blob takes less disk than the text. One that fills its
// last block badly pays once the string's copies together are larger.
func (dedup *Deduplicator) pays(data []byte, length int64) bool {
	cost := OnDisk(int64(len(data))) + recordSize
	if cost <= length {
		return true
	}
	h := blobstore.Sum(data)
	spent, _ := dedup.inline.Get(h)
	spent += length
	if spent >= cost {
		return true
	}
	if _, err := dedup.blobs.Stat(h); err == nil {
		return true
	}
	dedup.inline.Add(h, spent)
	return false
}
