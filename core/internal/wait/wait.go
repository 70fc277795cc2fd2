// Package wait has the waits for a lock that a context can cancel. It imports
// nothing from agentfs.
package wait

import (
	"context"
	"fmt"
	"sync"
	"syscall"
	"time"
)

// grace is how long a wait goes on whatever its context says. Any signal ends a
// request's context, and programs do not expect EINTR from a file, so ordinary
// contention must not cause one.
const grace = 250 * time.Millisecond

var errInterrupted = fmt.Errorf("stopped waiting for a lock: %w", syscall.EINTR)

// Until calls try, with growing pauses, until it reports true or fails.
func Until(ctx context.Context, try func() (bool, error)) error {
	for waited := time.Duration(0); ; {
		if done, err := try(); done || err != nil {
			return err
		}
		if waited > grace && ctx.Err() != nil {
			return errInterrupted
		}
		began := time.Now()
		time.Sleep(min(waited/8+20*time.Microsecond, 10*time.Millisecond))
		waited += time.Since(began)
	}
}

// For runs acquire, which blocks. If it gives up first, it leaves abandon to be
// called when acquire has returned.
func For(ctx context.Context, acquire, abandon func()) error {
	acquired := make(chan struct{})
	go func() { acquire(); close(acquired) }()
	select {
	case <-acquired:
		return nil
	case <-time.After(grace):
	}
	select {
	case <-acquired:
		return nil
	case <-ctx.Done():
		go func() { <-acquired; abandon() }()
		return errInterrupted
	}
}

// Mutex is a sync.RWMutex for holders that may wait for another process.
type Mutex struct{ sync.RWMutex }

// Acquire is Lock, unless it fails.
func (m *Mutex) Acquire(ctx context.Context) error {
	if m.TryLock() {
		return nil
	}
	return For(ctx, m.Lock, m.Unlock)
}

// AcquireShared is RLock, unless it fails.
func (m *Mutex) AcquireShared(ctx context.Context) error {
	if m.TryRLock() {
		return nil
	}
	return For(ctx, m.RLock, m.RUnlock)
}
