package sessions

import (
	"context"
	"io"
	"os"

	"agentfs/core/blobstore"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// Each of these is another method with a wait that cannot be ended.

var forever = context.Background()

// Deprecated: Use CreateContext.
func (c *Catalog) Create(id string) (*Session, error) { return c.CreateContext(forever, id) }

// Deprecated: Use ForkContext.
func (s *Session) Fork(id string) (*Session, error) { return s.ForkContext(forever, id) }

// Deprecated: Use MoveContext.
func (s *Session) Move(cwd string) error { return s.MoveContext(forever, cwd) }

// Deprecated: Use RemoveContext.
func (s *Session) Remove() error { return s.RemoveContext(forever) }

// Deprecated: Use InArtifactDir and MakeArtifactDir, which are right during a move.
func (s *Session) ArtifactDir(create bool) (string, error) {
	_, err := s.Stat()
	if err == nil && create {
		err = s.MakeArtifactDir(forever)
	}
	return artifactDir(s.File()), err
}

// Deprecated: Use Describe.
func (t *Transcript) Stat() (store.Stamp, error) { return t.Describe(forever) }

// Deprecated: Use OpenHandle.
func (t *Transcript) Open(flag int) (*Handle, error) { return t.openHandle(forever, flag) }

// Deprecated: Use ReplaceContext, or Rewrite.
func (t *Transcript) Replace(content io.Reader) error { return t.ReplaceContext(forever, content) }

// Deprecated: Use Version and Blobs.
func (t *Transcript) Sizes() (presented, stored int64, blobs map[blobstore.Hash]int64, err error) {
	v, err := t.Version(forever)
	if err == nil {
		blobs, err = t.Blobs(forever)
	}
	return v.Size, v.TextSize, blobs, err
}

// Deprecated: Use Check.
func (t *Transcript) Inspect(judge func(stored io.Reader) (ok bool)) error {
	return t.inspect(forever, judge)
}

// Detach returns a transcript that keeps today's content until its one handle is closed.
//
// Deprecated: Handles keep their content through Clear by themselves.
func (t *Transcript) Detach() (*Transcript, *Handle, error) {
	detached, name := &Transcript{catalog: t.catalog}, *t.name.Load()
	detached.name.Store(&name)
	h, err := detached.Open(os.O_RDONLY)
	name.removed = true
	return detached, h, err
}

// Deprecated: Use Pread.
func (h *Handle) ReadAt(p []byte, off int64) (int, error) { return h.Pread(forever, p, off) }

// Deprecated: Use PreadText.
func (h *Handle) Stored() io.ReaderAt { return transcript.ReaderAt(forever, h.PreadText) }

// Deprecated: Use Append.
func (h *Handle) Write(p []byte) (int, error) { return h.Append(forever, p) }

// Deprecated: Use Pwrite.
func (h *Handle) WriteAt(p []byte, off int64) (int, error) { return h.Pwrite(forever, p, off) }

// Deprecated: Use Ftruncate.
func (h *Handle) Truncate(size int64) error { return h.Ftruncate(forever, size) }

// Deprecated: Use Commit.
func (h *Handle) Flush() error { return h.Commit(forever) }

// Deprecated: Use Fsync.
func (h *Handle) Sync() error { return h.Fsync(forever) }
