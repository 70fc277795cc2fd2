package history

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"iter"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"agentfs/core/internal/cache"
)

// Cache returns the tree's cache, or nil if nothing is on the disk.
func (t *Tree) Cache() *cache.Cache {
	if !t.cache.Exists() {
		return nil
	}
	return t.cache
}

// Parallel calls do for the numbers below n, in order and on the tree's share of the
// processors, until a call fails or ctx ends.
func (t *Tree) Parallel(ctx context.Context, n int, do func(i int) error) error {
	group, failed := errgroup.WithContext(context.Background())
	var next atomic.Int64
	began := time.Now()
	for range min(t.workers, n) {
		group.Go(func() error {
			for i := next.Add(1) - 1; i < int64(n) && failed.Err() == nil; i = next.Add(1) - 1 {
				if err := cmp.Or(do(int(i)), interrupted(ctx, began)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// Progress is told how many bytes of transcripts have been read, and how many will be.
type Progress func(done, total int64)

// Render brings the conversations' pages up to date. It fails only if it is interrupted:
// see Conversation.Incomplete for one that cannot be read. progress may be nil.
func (t *Tree) Render(ctx context.Context, all []*Conversation, progress Progress) error {
	var stale []*Conversation
	var done, total int64
	for _, c := range all {
		if !c.Page.body.Load().describes(c) {
			stale, total = append(stale, c), total+c.Size
		}
	}
	// The largest go first, so that the workers end together.
	slices.SortFunc(stale, func(a, b *Conversation) int { return cmp.Compare(b.Size, a.Size) })
	var mu sync.Mutex
	return t.Parallel(ctx, len(stale), func(i int) error {
		err := stale[i].render(ctx)
		mu.Lock()
		defer mu.Unlock()
		done += stale[i].Size
		if progress != nil {
			progress(done, total)
		}
		return err
	})
}

// render fails only if it is interrupted, so that one bad transcript hides no other.
func (c *Conversation) render(ctx context.Context) error {
	_, err := c.Page.update(ctx, c, nil)
	if errors.Is(err, syscall.EINTR) {
		return err
	}
	if err != nil { // the old body may have text that has since been removed
		c.Page.body.Store(&layout{damage: err})
	}
	return nil
}

// Incomplete says why the conversation could not be read whole, or returns "". It knows
// what the listing and the latest rendering have met.
func (c *Conversation) Incomplete() string {
	switch body := c.Page.body.Load(); {
	case body == nil || c.Problem != "":
		return c.Problem
	case body.damage != nil && !errors.Is(body.damage, fs.ErrNotExist):
		return body.damage.Error()
	case body.Totals.Damaged && body.describes(c):
		f, err := c.source.open(context.Background())
		if err != nil {
			return damagedProblem
		}
		defer f.Close()
		return f.explainNULs(context.Background(), c.source.path)
	}
	return ""
}

// Text is all that can be searched of a conversation: its page, as far as that has been
// rendered, and its attachments.
type Text struct {
	*Conversation
	Chunks []Chunk

	body *layout
}

// Chunk is about a megabyte, or less, of a Text.
type Chunk struct {
	// Key names the chunk's place, and Version changes with its content. Version is 0 for
	// an attachment that may still be changing.
	Key, Version uint64
	// Size is the number of bytes in each view. An attachment has none in Chat.
	Size [views]int

	index      int // in the body or the attachment
	attachment *attachment
}

// Texts returns a Text for each wanted conversation, in the same order. An attachment
// may belong to any of all.
func (t *Tree) Texts(ctx context.Context, wanted, all []*Conversation) ([]*Text, error) {
	var files []attachment
	if err := t.withNames(ctx, false, func() { files = t.attachments }); err != nil {
		return nil, err
	}
	attached := attachmentChunks(all, files)
	texts := make([]*Text, len(wanted))
	for i, c := range wanted {
		texts[i] = &Text{Conversation: c, Chunks: attached[c]}
		texts[i].loadBody()
	}
	return texts, nil
}

func (x *Text) loadBody() {
	x.Chunks = slices.DeleteFunc(x.Chunks, func(c Chunk) bool { return c.attachment == nil })
	x.body = cmp.Or(x.Page.body.Load(), new(layout))
	for i, c := range x.body.Chunks {
		x.Chunks = slices.Insert(x.Chunks, i, Chunk{Key: c.Blob.ID, Version: c.Blob.ID, Size: c.Size, index: i})
	}
}

// Scan calls scan, which reads chunks and returns any error of Read. If the cache has lost
// a chunk, it renders the page again, which changes Chunks, and repeats the call.
func (x *Text) Scan(ctx context.Context, scan func() error) error {
	lost := false
	return x.Page.retryIfLost(func() (*layout, error) {
		if lost {
			if err := x.render(ctx); err != nil {
				return nil, err
			}
			x.loadBody()
		}
		lost = true
		return x.body, scan()
	})
}

// Content is one view of a Chunk.
type Content struct {
	Text []byte
	// Short says that an attachment could not be read to the chunk's end.
	Short bool

	runs []byte
}

// Read returns a chunk's content, which is valid until buf is used again. It fails if the
// cache has lost the chunk.
func (x *Text) Read(c Chunk, view View, buf *cache.Buffer) (Content, error) {
	if c.attachment != nil {
		return c.attachment.read(x.Page.tree, c.index), nil
	}
	data, err := x.body.Chunks[c.index].part(x.Page.tree.cache, int(view), buf)
	if err != nil {
		return Content{}, err
	}
	return Content{Text: data[:c.Size[view]], runs: data[c.Size[view]:]}, nil
}

// Run is a stretch of a Content's Text that has one role.
type Run struct {
	Start, End int
	Role       Role
}

// Runs yields the runs in order, without the headings that agentfs gives the turns.
func (c Content) Runs() iter.Seq[Run] {
	return func(yield func(Run) bool) {
		var run Run
		for packed := range slices.Chunk(c.runs, 4) {
			next := binary.LittleEndian.Uint32(packed)
			run.End = int(next >> roleBits)
			if run.Role != headingRole && !yield(run) {
				return
			}
			run = Run{Start: run.End, Role: Role(next & (1<<roleBits - 1))}
		}
		run.End = len(c.Text)
		if run.Role != headingRole {
			yield(run)
		}
	}
}

// Locate returns the path in a mount of the file that has a chunk, and the number there
// of the chunk's first line in the Full view.
func (x *Text) Locate(c Chunk) (file string, line int) {
	line = 1
	if c.attachment != nil {
		for i := range c.index {
			text := c.attachment.read(x.Page.tree, i).Text
			line += bytes.Count(text[:min(len(text), chunkSize)], []byte("\n"))
		}
		return c.attachment.path, line
	}
	if c.index > 0 {
		line += x.body.Chunks[c.index-1].EndLine
	}
	return x.Path, line + strings.Count(top(x.Conversation, x.body, Full), "\n")
}
