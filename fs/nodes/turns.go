package nodes

import (
	"sync"
	"sync/atomic"
	"time"
)

// turnLimit ends the turn of a thread that sends no further request.
const turnLimit = 200 * time.Millisecond

// turns keeps the writes to a session apart from reads through its page cache, on a
// node that could not be retired (see retireFromReaders).
//
// A write that is stored shorter leaves the kernel's size too large. A reader's GETATTR
// or short READ corrects that, unless a write ends meanwhile (attr_version in
// fs/fuse/file.c), and then the reader gets NULs. The daemon is not told when a system
// call ends, so a turn lasts until the same thread's next request.
type turns struct {
	lock sync.RWMutex
	// ends has a *func() for each thread that has a turn.
	ends   sync.Map
	writer atomic.Uint32 // the thread of the last write
}

// read must precede the reply to the GETATTR with which a read starts.
func (t *turns) read(thread uint32) { t.take(thread, t.lock.RLocker()) }

// write must precede the reply to a WRITE.
func (t *turns) write(thread uint32) {
	t.end(t.writer.Swap(thread)) // the kernel lets one thread write at a time
	t.take(thread, &t.lock)
}

func (t *turns) take(thread uint32, lock sync.Locker) {
	t.end(thread)
	lock.Lock()
	end := sync.OnceFunc(lock.Unlock)
	t.ends.Store(thread, &end)
	time.AfterFunc(turnLimit, func() {
		t.ends.CompareAndDelete(thread, &end)
		end()
	})
}

// end ends a thread's turn, if it has one.
func (t *turns) end(thread uint32) {
	if end, found := t.ends.LoadAndDelete(thread); found {
		(*end.(*func()))()
	}
}
