package trash

import (
	"context"
	"maps"
	"sync"
	"time"

	"agentfs/core/internal/discard"
)

// removalPause is the longest pause within one removal, such as one rm -r.
const removalPause = 10 * time.Second

// Callers keeps each program's removals together. The zero value is ready for use.
type Callers struct {
	mu     sync.Mutex
	recent map[int]*caller
}

type caller struct {
	discard.Removal
	last time.Time
}

// Context has what is removed under it join what the same process has just
// removed. process is asked only if something goes to the trash.
func (c *Callers) Context(ctx context.Context, process func() int) context.Context {
	return discard.WithRemoval(ctx, func() *discard.Removal {
		id := process()
		c.mu.Lock()
		defer c.mu.Unlock()
		if known := c.recent[id]; known == nil || time.Since(known.last) > removalPause {
			if c.recent == nil {
				c.recent = map[int]*caller{}
			}
			maps.DeleteFunc(c.recent, func(_ int, old *caller) bool { return time.Since(old.last) > removalPause })
			c.recent[id] = new(caller)
		}
		c.recent[id].last = time.Now()
		return &c.recent[id].Removal
	})
}
