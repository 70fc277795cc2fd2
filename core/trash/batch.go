package trash

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"agentfs/core/store"
)

const timeLayout = "2006-01-02T15-04-05.000Z"

// batchID is a batch's time in Unix milliseconds. 0 stands for no batch.
type batchID int64

func (b batchID) time() time.Time { return time.UnixMilli(int64(b)).UTC() }

func (b batchID) String() string { return strings.Replace(b.time().Format(timeLayout), ".", "-", 1) }

// dir returns the batch's directory in the state directory.
func (b batchID) dir() string { return path.Join(Dir, b.String()) }

// source returns where the batch keeps a path.
func (b batchID) source(name string) string { return path.Join(b.dir(), name) }

// timeOf reads a batch's name.
func timeOf(name string) (time.Time, bool) {
	if len(name) != len(timeLayout) {
		return time.Time{}, false
	}
	t, err := time.Parse(timeLayout, name[:19]+"."+name[20:])
	return t, err == nil && batchID(t.UnixMilli()).String() == name
}

func (b batchID) has(st *store.Store, name string) bool {
	_, err := st.State().Stamp(b.source(name))
	return !errors.Is(err, fs.ErrNotExist)
}

func (b batchID) isVersion(st *store.Store) bool {
	_, err := st.State().Stamp(b.source(replacedMark))
	return err == nil
}

func (b batchID) markAsVersion(st *store.Store) error {
	mark, err := st.State().OpenFile(b.source(replacedMark), os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return err
	}
	return mark.Close()
}

// removeIfEmpty removes a batch that has no file left. After a failure gc does that.
func (b batchID) removeIfEmpty(st *store.Store) {
	if files, err := listFiles(st, b.dir(), "."); err == nil && len(files) == 0 {
		_ = st.State().RemoveAll(b.dir())
	}
}

// listBatches returns the oldest first.
func listBatches(st *store.Store) (batches []batchID, _ error) {
	entries, err := st.State().ReadDir(Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, e := range entries {
		if t, ok := timeOf(e.Name); ok && e.Type.IsDir() {
			batches = append(batches, batchID(t.UnixMilli()))
		}
	}
	slices.Sort(batches)
	return batches, err
}

// lastTick is the latest result of tick.
var lastTick atomic.Int64

// tick returns the time, or later, so that a process's batches sort in the order of events.
func tick() batchID {
	for {
		last := lastTick.Load()
		next := max(last+1, time.Now().UnixMilli())
		if lastTick.CompareAndSwap(last, next) {
			return batchID(next)
		}
	}
}

// claimBatch calls create with later and later batches, until one's name is free.
func claimBatch(after batchID, create func(batchID) error) (batchID, error) {
	for {
		after = max(tick(), after+1)
		if err := create(after); !errors.Is(err, fs.ErrExist) {
			return after, err
		}
	}
}

// newBatch creates a batch for a path. It sorts after all others that have that
// path, also if the clock has been set back since they were made.
func newBatch(st *store.Store, name string) (batchID, error) {
	if err := st.State().MkdirAll(Dir); err != nil {
		return 0, err
	}
	batches, _ := listBatches(st) // the file is worth keeping, also out of order
	newest := batchID(time.Now().UnixMilli() - 1)
	for _, b := range batches {
		if b > newest && b.has(st, name) {
			newest = b
		}
	}
	return claimBatch(newest, func(b batchID) error { return st.State().Mkdir(b.dir()) })
}
