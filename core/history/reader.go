package history

import (
	"errors"
	"io"
	"os"
	"sort"
	"sync"
	"syscall"

	"agentfs/core/sessions"
	"agentfs/core/store"
)

var errChanged = store.Errorf(syscall.EIO, "the session keeps being rewritten while it is read")

// Reader is an open Document. It follows the session as that grows, is renamed
// or is removed, and is safe for concurrent use.
type Reader struct {
	doc    *Document
	handle *sessions.Handle

	mu      sync.Mutex // guards the rest
	edition uint64
	text    []byte // one stretch, of whole lines only unless stamp is current
	start   int64  // of text
	next    position
	stamp   store.Stamp
}

// Open opens the document. It renders nothing yet.
func (d *Document) Open() (*Reader, error) {
	h, err := d.session.Transcript().Open(os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	return &Reader{doc: d, handle: h}, nil
}

// Close releases the session's file.
func (r *Reader) Close() error { return r.handle.Close() }

// ReadAt reads the text, as io.ReaderAt does.
func (r *Reader) ReadAt(p []byte, off int64) (n int, err error) {
	if off < 0 {
		return 0, store.Errorf(syscall.EINVAL, "negative offset")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for range 8 {
		var x index
		if x, err = r.doc.current(); err != nil {
			return 0, err
		}
		if n, err = r.read(&x, p, off); !errors.Is(err, errChanged) {
			x.models.fill(p[:n], off)
			break
		}
		r.doc.discard(x.edition)
	}
	return n, err
}

func (r *Reader) read(x *index, p []byte, off int64) (n int, err error) {
	if r.edition != x.edition {
		r.edition, r.text, r.start, r.next = x.edition, nil, 0, position{}
	} else if r.stamp != x.stamp {
		r.text = r.text[:r.next.text-r.start]
	}
	r.stamp = x.stamp
	for n < len(p) {
		at := off + int64(n)
		if at >= x.size {
			return n, io.EOF
		}
		if at >= r.start && at < r.start+int64(len(r.text)) {
			n += copy(p[n:], r.text[at-r.start:])
		} else if err := r.fill(x, at); err != nil {
			return 0, err
		}
	}
	return n, nil
}

// fill renders a stretch at or before the offset at. It goes on from the last
// one if it can, so a follower pays only for new lines.
func (r *Reader) fill(x *index, at int64) error {
	from := x.before(at)
	for _, known := range []position{r.next, x.settled} {
		if known.text <= at && known.stored > from.stored {
			from = known
		}
	}
	goal := position{stored: x.stamp.Size, text: x.size}
	if i := sort.Search(len(x.marks), func(i int) bool { return x.marks[i].stored > from.stored }); i < len(x.marks) {
		goal = x.marks[i]
	}
	p := page{position: from, session: x.name}
	if cap(r.text) <= 4*stretch {
		p.out = r.text
	}
	settled, err := r.doc.render(&p, r.handle.Stored(), goal.stored)
	r.text, r.start, r.next = p.out, from.text, settled
	// An edit in place that left both seams alone shows here.
	if err == nil && (p.stored == from.stored || p.text > goal.text ||
		p.stored == goal.stored && p.text != goal.text || p.stored < goal.stored && p.stored != settled.stored) {
		err = errChanged
	}
	if err != nil {
		r.edition = 0
	}
	return err
}

// discard drops an index that has proved wrong.
func (d *Document) discard(edition uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.index.edition == edition {
		d.index.reset()
	}
}

// Write writes a session's text to w.
func Write(w io.Writer, e sessions.Entry) error {
	h, err := e.Transcript().Open(os.O_RDONLY)
	if err != nil {
		return err
	}
	defer h.Close()
	stamp, err := e.Transcript().StatStored()
	if err != nil {
		return err
	}
	return writeText(w, h.Stored(), stamp.Size, e.Name)
}

// writeText renders twice, since the top names the models of the whole session.
func writeText(w io.Writer, stored io.ReaderAt, size int64, session string) error {
	var all models
	err := eachStretch(stored, size, session, func(p *page) error {
		all = p.models
		return nil
	})
	if err != nil {
		return err
	}
	return eachStretch(stored, size, session, func(p *page) error {
		all.fill(p.out, p.text-int64(len(p.out)))
		_, err := w.Write(p.out)
		return err
	})
}

func eachStretch(stored io.ReaderAt, size int64, session string, use func(*page) error) error {
	for p := (page{session: session}); p.stored < size; {
		before := p.stored
		if _, err := p.render(stored, size); err != nil || p.stored == before {
			return err
		}
		if err := use(&p); err != nil {
			return err
		}
	}
	return nil
}
