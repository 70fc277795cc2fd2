package nodes

import (
	"context"
	"slices"
	"sync"
)

// sessionCopy lets cp and mv fill a session that they have made. They take a new
// directory for empty, and fail when a name in it exists. Every other program must
// find the names there, and the kernel does not say what a lookup is for. So these
// two are known by name, and for them each name is missing until they make it.
type sessionCopy struct {
	thread uint32

	mu      sync.Mutex // guards awaited
	awaited []string
}

// newSessionCopy returns nil unless the caller is one of those programs.
func newSessionCopy(ctx context.Context) *sessionCopy {
	if !slices.Contains([]string{"cp", "mv", "gcp", "gmv", "gnucp", "gnumv"}, programOf(int(callerOf(ctx)))) {
		return nil
	}
	return &sessionCopy{thread: callerOf(ctx), awaited: []string{transcriptName, artifactsName, outputsName, spillName}}
}

// awaits reports whether the caller is the copier, and has yet to make name.
func (c *sessionCopy) awaits(ctx context.Context, name string) bool {
	if c == nil || c.thread != callerOf(ctx) {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Contains(c.awaited, name)
}

// makes is awaits, and counts the name as made.
func (c *sessionCopy) makes(ctx context.Context, name string) bool {
	if !c.awaits(ctx, name) {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.awaited = slices.DeleteFunc(c.awaited, func(awaited string) bool { return awaited == name })
	return true
}
