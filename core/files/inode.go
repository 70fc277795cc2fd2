package files

import (
	"agentfs/core/files/internal/journal"
	"agentfs/core/internal/wait"
	"agentfs/core/store"
)

// The indexes of closed files are kept, since agents reopen a transcript for
// each line. A record takes about 100 bytes.
const (
	idleInodes  = 1024
	idleRecords = 1 << 19
)

// inode is what the open files of one stored file share. Its number may pass to
// another file: the journal notices that, as it does any other change.
type inode struct {
	number uint64
	users  int // guarded by Tree.mu
	// records is the journal's weight in Tree.idleRecords.
	records int

	mu      wait.Mutex // guards the rest
	journal journal.Journal
	// ordinary has the checksums of an ordinary file in the state ordinaryStamp.
	ordinary      *journal.Journal
	ordinaryStamp store.Stamp
}

func (t *Tree) acquire(number uint64) *inode {
	t.mu.Lock()
	defer t.mu.Unlock()
	in := t.busy[number]
	if in == nil {
		if in, _ = t.idle.Peek(number); !t.idle.Remove(number) {
			in = &inode{number: number}
		}
		t.busy[number] = in
	}
	in.users++
	return in
}

func (t *Tree) release(in *inode) {
	t.mu.Lock()
	defer t.mu.Unlock()
	in.users--
	if in.users > 0 {
		return
	}
	delete(t.busy, in.number)
	if in.records = in.journal.Records(); in.records == 0 && in.ordinary == nil {
		return
	}
	t.idleRecords += in.records
	t.idle.Add(in.number, in)
	for t.idleRecords > idleRecords && t.idle.Len() > 1 {
		t.idle.RemoveOldest()
	}
}
