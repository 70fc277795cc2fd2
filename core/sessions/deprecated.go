package sessions

import "context"

// Deprecated: Use CreateContext.
func (c *Catalog) Create(id string) (*Session, error) {
	return c.CreateContext(context.Background(), id)
}

// Deprecated: Use OpenHandle.
func (t *Transcript) Open(flag int) (*Handle, error) { return t.openHandle(context.Background(), flag) }

// Deprecated: Use Append.
func (h *Handle) Write(p []byte) (int, error) { return h.Append(context.Background(), p) }
