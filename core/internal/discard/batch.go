// Package discard puts files into a store's trash. The engines call it before
// they remove or replace anything; the package trash shows and restores what it keeps.
//
// The trash is a directory of batches, each named by its time. Below a batch,
// files have the paths that they had in the mount, and their stored form.
package discard

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"agentfs/core/store"
)

const (
	// Dir is the trash, in the store's state directory.
	Dir = "trash"
	// BlobsDir, in a batch, has links to the blobs of its sessions. oh-my-pi's gc
	// does not see the trash, and would delete them from blobs/.
	BlobsDir = ".blobs"
	// OriginLink, in a session's directory, leads to the name that the session's
	// file had below sessions/.
	OriginLink = ".agentfs-origin"
	// replacedMark is in a batch that has an old version, and not what was removed.
	replacedMark = ".replaced"

	timeLayout = "2006-01-02T15-04-05.000Z"
)

// Batch is what one program removed at one go, or one old version of a file.
type Batch struct {
	Name string
	Time time.Time
}

func batchAt(t time.Time) Batch {
	t = t.UTC().Truncate(time.Millisecond)
	return Batch{strings.Replace(t.Format(timeLayout), ".", "-", 1), t}
}

// ParseBatch reads a batch's name.
func ParseBatch(name string) (Batch, bool) {
	if len(name) != len(timeLayout) {
		return Batch{}, false
	}
	t, err := time.Parse(timeLayout, name[:19]+"."+name[20:])
	return Batch{name, t}, err == nil && batchAt(t).Name == name
}

// Path returns where the batch keeps a path of the mount, in the state directory.
func (b Batch) Path(shown string) string { return path.Join(Dir, b.Name, shown) }

// Replaced reports whether the batch has an old version of a file.
func (b Batch) Replaced(st *store.Store) bool {
	_, err := st.State().Stamp(b.Path(replacedMark))
	return err == nil
}

// Exempt keeps an old version from being counted, or dropped, as one of a path's
// last ten until undo is called.
func (b Batch) Exempt(st *store.Store) (undo func()) {
	mark, aside := b.Path(replacedMark), b.Path(BlobsDir+"/"+replacedMark)
	if !b.Replaced(st) || st.State().MkdirAll(path.Dir(aside)) != nil || st.State().Rename(mark, aside) != nil {
		return func() {}
	}
	return func() { _ = st.State().Rename(aside, mark) }
}

// Batches lists the trash, the oldest first.
func Batches(st *store.Store) ([]Batch, error) {
	entries, err := st.State().ReadDir(Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var batches []Batch
	for _, e := range entries {
		if b, ok := ParseBatch(e.Name); ok && e.Type.IsDir() {
			batches = append(batches, b)
		}
	}
	slices.SortFunc(batches, func(a, b Batch) int { return strings.Compare(a.Name, b.Name) })
	return batches, err
}

// latest is the time of the newest batch that this process has named, in Unix
// milliseconds. Later ones get later times, so that their order is that of events.
var latest atomic.Int64

// claim calls take with later and later batches, until one's name is free.
func claim(take func(Batch) error) (Batch, error) {
	for {
		last := latest.Load()
		next := max(last+1, time.Now().UnixMilli())
		if !latest.CompareAndSwap(last, next) {
			continue
		}
		b := batchAt(time.UnixMilli(next))
		if err := take(b); !errors.Is(err, fs.ErrExist) {
			return b, err
		}
	}
}

func newBatch(st *store.Store, replaced bool) (Batch, error) {
	if err := st.State().MkdirAll(Dir); err != nil {
		return Batch{}, err
	}
	b, err := claim(func(b Batch) error { return st.State().Mkdir(b.Path(".")) })
	if err != nil || !replaced {
		return b, err
	}
	mark, err := st.State().OpenFile(b.Path(replacedMark), os.O_WRONLY|os.O_CREATE)
	if err != nil {
		_ = st.State().Remove(b.Path("."))
		return b, err
	}
	return b, mark.Close()
}

// Removal gathers the files that one program removes into one batch. The zero
// value has none yet.
type Removal struct {
	// lossless makes a full disk an error, where otherwise the file would be deleted.
	lossless bool

	mu    sync.Mutex // held while a file is put into batch
	batch Batch
}

type removalKey struct{}

// WithRemoval has what is removed under the context join the Removal that of
// returns. Without one, each file is a batch of its own.
func WithRemoval(ctx context.Context, of func() *Removal) context.Context {
	return context.WithValue(ctx, removalKey{}, of)
}

// Together returns a context under which all that is removed is one batch.
func Together(ctx context.Context) context.Context {
	r := removalOf(ctx)
	return WithRemoval(ctx, func() *Removal { return r })
}

// Lossless is Together, and a file that the trash has no room for stays where it is.
func Lossless(ctx context.Context) context.Context {
	r := &Removal{lossless: true}
	return WithRemoval(ctx, func() *Removal { return r })
}

func removalOf(ctx context.Context) *Removal {
	if of, ok := ctx.Value(removalKey{}).(func() *Removal); ok {
		return of()
	}
	return new(Removal)
}

// open returns the batch for a path. The caller holds mu.
func (r *Removal) open(st *store.Store, shown string) (_ Batch, err error) {
	dir, old := st.State(), r.batch
	_, missing := dir.Stamp(old.Path("."))
	_, free := dir.Stamp(old.Path(shown))
	switch {
	case old.Name == "" || missing != nil || !errors.Is(free, fs.ErrNotExist):
		r.batch, err = newBatch(st, false)
	case latest.Load() != old.Time.UnixMilli() || time.Since(old.Time) > time.Second:
		// It must sort after every version that its files have had.
		r.batch, err = claim(func(b Batch) error { return dir.RenameNew(old.Path("."), b.Path(".")) })
	}
	if err != nil {
		r.batch = old
	}
	return r.batch, err
}
