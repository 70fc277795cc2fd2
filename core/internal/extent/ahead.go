package extent

import (
	"sync"

	"agentfs/core/internal/b64"
)

const maxAhead = 256 << 10

var aheadBuffers = sync.Pool{New: func() any { return new([maxAhead]byte) }}

// ahead is base64 that was made before it was asked for. A blob never changes,
// so it cannot go stale.
type ahead struct {
	off  int64 // where the last read ended
	want int   // the size of that read
	text []byte
}

// ReadAhead encodes what follows the last read, if that ended inside a blob. It
// is for the moment in which the caller waits for its next request.
func (r *Reader) ReadAhead() {
	r.mu.Lock()
	defer r.mu.Unlock()
	b := r.idle
	if b == nil || b.ahead.text != nil {
		return
	}
	size := min(int64(min(b.ahead.want, maxAhead)), b64.EncodedLen(b.size)-b.ahead.off)
	if size <= 0 {
		return
	}
	b.ahead.text = aheadBuffers.Get().(*[maxAhead]byte)[:size]
	if b.encode(b.ahead.text, b.ahead.off) != nil { // the read itself will report it
		b.ahead.drop()
	}
}

// read fills p with the blob's base64 from off, as part of a read of size want.
func (b *openBlob) read(p []byte, off int64, want int) error {
	n := 0
	if off == b.ahead.off {
		n = copy(p, b.ahead.text)
	}
	b.ahead.drop()
	b.ahead.off, b.ahead.want = off+int64(len(p)), want
	return b.encode(p[n:], off+int64(n))
}

func (a *ahead) drop() {
	if a.text != nil {
		aheadBuffers.Put((*[maxAhead]byte)(a.text[:maxAhead]))
		a.text = nil
	}
}
