package history

import (
	"hash/maphash"
	"io"
	"os"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"agentfs/core/sessions"
	"agentfs/core/store"
)

const (
	// stretch is how much is rendered at a time, stored or as text, and so the
	// distance between checkpoints.
	stretch    = 256 << 10
	readBuffer = 64 << 10
	// clockTick is how long after a change the next may still get the same stamp.
	clockTick = 20 * time.Millisecond
)

// Document is one session as text. It keeps checkpoints, not the text, and is
// safe for concurrent use.
type Document struct {
	session *sessions.Session
	slots   chan struct{}          // the library's
	name    atomic.Pointer[string] // under sessions/, for links

	mu    sync.Mutex // guards index
	index index
}

// index describes the text of one state of the stored file.
type index struct {
	edition uint64 // changes unless the file was only appended to
	name    string
	stamp   store.Stamp
	recent  bool       // the file may have changed again under the same stamp
	marks   []position // checkpoints after the start
	settled position   // after the last LF
	seams   uint64     // a hash of the first and last bytes before settled
	// These count the records of a line that has no LF yet.
	size   int64
	models models
}

// Session returns the session's unique name in its catalog.
func (d *Document) Session() string { return *d.name.Load() }

// Stat returns the stored file's stamp, with the Size of the text. It renders
// what was added since the last call.
func (d *Document) Stat() (store.Stamp, error) {
	x, err := d.current()
	x.stamp.Size = x.size
	return x.stamp, err
}

func isRecent(stamp store.Stamp) bool {
	return time.Since(time.Unix(0, stamp.Changed)).Abs() < clockTick
}

// current returns an index that is up to date.
func (d *Document) current() (index, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	x, name := &d.index, d.Session()
	stamp, err := d.session.Transcript().StatStored()
	if err != nil || stamp == x.stamp && name == x.name && !x.recent {
		return *x, err
	}
	h, err := d.session.Transcript().Open(os.O_RDONLY)
	if err != nil {
		return *x, err
	}
	defer h.Close()
	stored := h.Stored()

	// An append sets the mtime before the size. Reading waits for one that is under
	// way, so that the stamp after it does not look like an edit in place.
	intact := seams(stored, x.settled.stored) == x.seams
	if stamp, err = d.session.Transcript().StatStored(); err != nil {
		return *x, err
	}
	recent := isRecent(stamp)
	appended := intact && name == x.name && stamp.Inode == x.stamp.Inode && stamp.Size >= x.settled.stored &&
		(stamp.Size != x.stamp.Size || stamp == x.stamp)
	if !appended {
		x.reset()
	}
	// The seams are hashed first, so that a change during a long rendering shows.
	start := seams(stored, min(stamp.Size, seamSize))
	if err := d.extend(stored, name, stamp.Size); err != nil {
		x.reset()
		return *x, err
	}
	x.name, x.stamp, x.recent, x.seams = name, stamp, recent, seams(stored, x.settled.stored)
	if start != seams(stored, min(stamp.Size, seamSize)) {
		x.name = ""
	}
	return *x, nil
}

func (x *index) reset() { *x = index{edition: x.edition + 1} }

// extend renders from the settled position to the offset end, and keeps no text.
func (d *Document) extend(stored io.ReaderAt, name string, end int64) error {
	x := &d.index
	p := page{position: x.settled, session: name}
	for x.size, x.models = p.text, p.models; p.stored < end; {
		before := p.stored
		settled, err := d.render(&p, stored, end)
		if err != nil || p.stored == before { // cut short by another program
			return err
		}
		x.settled, x.size, x.models = settled, p.text, p.models
		if last := x.before(settled.text); settled.stored-last.stored >= stretch || settled.text-last.text >= stretch {
			x.marks = append(x.marks, settled)
		}
	}
	return nil
}

// render is page.render for one caller of a few at a time, which bounds memory.
func (d *Document) render(p *page, stored io.ReaderAt, end int64) (settled position, err error) {
	d.slots <- struct{}{}
	defer func() { <-d.slots }()
	return p.render(stored, end)
}

// render replaces p.out with the next stretch of text, and returns the position
// after its last LF.
func (p *page) render(stored io.ReaderAt, end int64) (settled position, err error) {
	lines := newLineReader(stored, p.stored, end, readBuffer)
	p.out, settled = p.out[:0], p.position
	for stop := p.stored + stretch; p.stored < stop && len(p.out) < stretch; {
		l, err := lines.next()
		if err != nil || l.size == 0 {
			return settled, err
		}
		if p.add(l); !l.ended {
			break
		}
		settled = p.position
	}
	return settled, nil
}

// before returns the last checkpoint at or before an offset in the text.
func (x *index) before(offset int64) position {
	if n := sort.Search(len(x.marks), func(i int) bool { return x.marks[i].text > offset }); n > 0 {
		return x.marks[n-1]
	}
	return position{}
}

const seamSize = 1024

// seams hashes the bytes at both ends of stored[:end]. While they stay, a file
// that has grown was appended to.
func seams(stored io.ReaderAt, end int64) uint64 {
	var buf [2 * seamSize]byte
	n := min(end, seamSize)
	// A failure gives another hash, and so a new rendering.
	_, _ = stored.ReadAt(buf[:n], 0)
	_, _ = stored.ReadAt(buf[n:2*n], end-n)
	return maphash.Bytes(seed, buf[:2*n])
}
