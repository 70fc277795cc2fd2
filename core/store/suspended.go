package store

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

// A command that is suspended, by Ctrl-Z or SIGSTOP, keeps its locks. They cannot
// be taken from it, since it would go on in the middle of a change, and it cannot
// catch SIGSTOP. So whoever waits for such a lock sends the holder SIGCONT, and
// SIGSTOP again once the wait is over.

// resumeAfter is how long a wait lasts before, and between, looks for a suspended holder.
const resumeAfter = 100 * time.Millisecond

// WholeFile stands for the lock of TryLock where ResumeHolders takes a byte.
const WholeFile = -1

// wantedLock is the lock that a wait is for.
type wantedLock struct {
	inode uint64
	at    int64 // or WholeFile
	mode  LockMode
}

// ResumeHolders lets suspended agentfs processes that hold a conflicting lock on f
// run, until done is called. It reaches those of this user on this machine. f may
// be closed meanwhile.
func (f *File) ResumeHolders(at int64, mode LockMode) (done func()) {
	stamp, _ := f.Stamp() // no lock matches inode 0
	stop, stopped := make(chan struct{}), make(chan struct{})
	timer := time.AfterFunc(resumeAfter, func() {
		defer close(stopped)
		wantedLock{stamp.Inode, at, mode}.resumeHoldersUntil(stop)
	})
	return func() {
		if !timer.Stop() {
			close(stop)
			<-stopped
		}
	}
}

func (l wantedLock) resumeHoldersUntil(stop <-chan struct{}) {
	resumed := map[int]*os.Process{}
	for {
		for _, pid := range recentlySuspended() {
			p, err := os.FindProcess(pid)
			if err == nil && l.heldBy(pid) && p.Signal(syscall.SIGCONT) == nil {
				resumed[pid] = p
			}
		}
		select {
		case <-time.After(resumeAfter):
		case <-stop:
			for _, p := range resumed {
				_ = p.Signal(syscall.SIGSTOP) // it may have ended
			}
			return
		}
	}
}

// lastScan lets parallel waits share one pass over the machine's processes.
var lastScan struct {
	sync.Mutex
	at   time.Time
	pids []int
}

func recentlySuspended() []int {
	lastScan.Lock()
	defer lastScan.Unlock()
	if time.Since(lastScan.at) > resumeAfter/2 {
		lastScan.pids = suspendedCommands()
		lastScan.at = time.Now()
	}
	return lastScan.pids
}

// isAgentfs takes a process's name, of which the kernel keeps at least 15 bytes.
func isAgentfs(name string) bool {
	own := filepath.Base(os.Args[0])
	return strings.HasPrefix(name, "agentfs") || strings.HasPrefix(name, own[:min(len(own), 15)])
}
