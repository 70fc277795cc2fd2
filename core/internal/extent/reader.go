package extent

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"syscall"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/segmentio/asm/ascii"

	"agentfs/core/blobstore"
	"agentfs/core/internal/b64"
	"agentfs/core/store"
)

// rawChunk is how much of a blob is encoded at a time: a multiple of three that
// stays in the processor's cache between the read and the encoding.
const rawChunk = 96 << 10

var rawChunks = sync.Pool{New: func() any { return new([rawChunk]byte) }}

// StaleError says that a blob is not what the index took it for. It matches EIO.
type StaleError struct {
	Hash blobstore.Hash
	// NeedsEscapes is set if the blob should have had the form Escaped.
	// Otherwise it is gone, is damaged or has another size.
	NeedsEscapes bool
}

func (e *StaleError) Error() string { return fmt.Sprintf("blob %s is missing or has changed", e.Hash) }
func (e *StaleError) Unwrap() error { return syscall.EIO }

// Reader reads presented bytes. It keeps the latest blob open, since the next
// read usually goes on in it. It is safe for concurrent use.
type Reader struct {
	Blobs *blobstore.Store
	// HoldRepeats keeps repeated blobs encoded in memory until Close.
	HoldRepeats bool
	// OnMissing, if set, is told of each blob in the form Base64 that is gone or
	// wrong. That then reads as its reference, padded with spaces.
	OnMissing func(blobstore.Hash)

	mu   sync.Mutex // guards idle
	idle *openBlob

	repeats repeats
}

type openBlob struct {
	*store.File
	hash blobstore.Hash
	size int64
}

// ReadAt fills p from the presented offset off, and is short only at the end,
// where it returns no error. It reads just the blobs that p covers.
func (r *Reader) ReadAt(p []byte, off int64, x *Index, stored io.ReaderAt, storedSize int64) (int, error) {
	p = p[:max(0, min(int64(len(p)), x.Size(storedSize)-off))]
	done := 0
	for done < len(p) {
		rest, at := p[done:], off+int64(done)
		next, storedAt, inside := x.Locate(at)
		if inside {
			e := &x.extents[next]
			rest = rest[:min(int64(len(rest)), e.Offset+e.Length-at)]
			if text := r.repeated(e); text != nil {
				copy(rest, text[at-e.Offset:])
			} else if err := r.readBlob(rest, &e.Ref, at-e.Offset); err != nil {
				if _, stale := errors.AsType[*StaleError](err); !stale || r.OnMissing == nil {
					return done, err
				}
				r.OnMissing(e.Hash)
				standIn(rest, e.Hash, at-e.Offset)
			}
			done += len(rest)
			continue
		}
		if next < len(x.extents) {
			rest = rest[:min(int64(len(rest)), x.extents[next].Offset-at)]
		}
		n, err := stored.ReadAt(rest, storedAt)
		done += n
		if errors.Is(err, io.EOF) { // another program has cut the file
			break
		} else if err != nil {
			return done, err
		}
	}
	return done, nil
}

// standIn fills p from offset off of a reference that spaces follow without end.
func standIn(p []byte, h blobstore.Hash, off int64) {
	reference := h.Reference()
	for i := copy(p, reference[min(off, int64(len(reference))):]); i < len(p); i++ {
		p[i] = ' '
	}
}

// Close releases what is kept between reads. The Reader stays usable.
func (r *Reader) Close() {
	r.keep(nil)
	r.repeats.release()
}

func (r *Reader) swap(b *openBlob) *openBlob {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.idle, b = b, r.idle
	return b
}

func (r *Reader) keep(b *openBlob) {
	if old := r.swap(b); old != nil {
		_ = old.Close()
	}
}

func (r *Reader) open(ref *Ref) (*openBlob, error) {
	if b := r.swap(nil); b != nil {
		if b.hash == ref.Hash && b.size == ref.Size {
			return b, nil
		}
		_ = b.Close()
	}
	f, err := r.Blobs.Open(ref.Hash)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, blobstore.ErrDamaged) {
		return nil, &StaleError{Hash: ref.Hash}
	} else if err != nil {
		return nil, err
	}
	if stamp, err := f.Stamp(); err != nil || stamp.Size != ref.Size {
		_ = f.Close()
		return nil, &StaleError{Hash: ref.Hash}
	}
	return &openBlob{File: f, hash: ref.Hash, size: ref.Size}, nil
}

// readBlob fills p from offset off of the blob's presented form.
func (r *Reader) readBlob(p []byte, ref *Ref, off int64) error {
	b, err := r.open(ref)
	if err != nil {
		return err
	}
	switch ref.Form {
	case Base64:
		err = b.encode(p, off)
	case Text:
		if _, err = b.ReadAt(p, off); err == nil && !Plain(p) {
			err = &StaleError{Hash: ref.Hash, NeedsEscapes: true}
		}
	case Escaped:
		var text []byte
		if text, err = escape(io.NewSectionReader(b, 0, b.size)); err == nil && int64(len(text)) != ref.Length {
			err = io.EOF
		} else if err == nil {
			copy(p, text[off:])
		}
	}
	if err == nil {
		r.keep(b)
		return nil
	}
	_ = b.Close()
	if errors.Is(err, io.EOF) {
		return &StaleError{Hash: ref.Hash}
	}
	return err
}

func (b *openBlob) encode(p []byte, off int64) error {
	chunk := rawChunks.Get().(*[rawChunk]byte)
	defer rawChunks.Put(chunk)
	for len(p) > 0 {
		from, skip := off/4*3, off%4
		groups := min(int64(len(p))/4, rawChunk/3)
		partial := skip != 0 || groups == 0 // p starts or ends inside a group of four
		if partial {
			groups = 1
		}
		raw := chunk[:min(groups*3, b.size-from)]
		if _, err := b.ReadAt(raw, from); err != nil {
			return err
		}
		n := int(groups * 4)
		if partial {
			var group [4]byte
			b64.Encode(group[:], raw)
			n = copy(p, group[skip:])
		} else {
			b64.Encode(p[:n], raw)
		}
		p, off = p[n:], off+int64(n)
	}
	return nil
}

// Plain reports whether text is printable ASCII that stands for itself in a
// JSON string.
func Plain(text []byte) bool {
	return ascii.ValidPrint(text) && bytes.IndexByte(text, '"') < 0 && bytes.IndexByte(text, '\\') < 0
}

// EscapedLength reads a blob and returns its Length in the form Escaped.
func EscapedLength(blobs *blobstore.Store, h blobstore.Hash) (int64, error) {
	f, err := blobs.Open(h)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	text, err := escape(f)
	return int64(len(text)), err
}

func escape(r io.Reader) ([]byte, error) {
	text, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	quoted, _ := jsontext.AppendQuote(nil, text) // invalid UTF-8 is replaced, and reported
	return quoted[1 : len(quoted)-1], nil
}
