package trash

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/core/store"
)

type fixture struct {
	*testing.T
	store *store.Store
	full  bool
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{T: t}
	var err error
	f.store, err = store.Open(t.TempDir(), store.Options{Intercept: func(op, _ string) error {
		if f.full && op == "mkdir" {
			return syscall.ENOSPC
		}
		return nil
	}})
	require.NoError(t, err)
	t.Cleanup(func() { _ = f.store.Close() })
	return f
}

func (f *fixture) write(name, content string) *store.Location {
	require.NoError(f, os.WriteFile(f.store.Root().Path(name), []byte(content), 0o600))
	l, err := f.store.Root().Locate(name)
	require.NoError(f, err)
	return l
}

func (f *fixture) remove(r *Removal, name, content string) error {
	return r.Remove(f.store, Item{Path: name}, f.write(name, content))
}

func (f *fixture) replace(name, old, content string) {
	var guard Guard
	l := f.write(name, old)
	require.NoError(f, guard.Replace(f.store, Item{Path: name}, l, func() error { return f.write("new", content).Rename(l, store.Replace) }))
	guard.Settle(true, func(old string) bool { return StartsWithStored(strings.NewReader(content), f.store, old) })
}

// batches returns the contents of the files a and b in each batch, the oldest first.
func (f *fixture) batches() (contents []string) {
	batches, err := listBatches(f.store)
	require.NoError(f, err)
	for _, batch := range batches {
		a, _ := f.store.State().ReadFile(batch.source("a"))
		b, _ := f.store.State().ReadFile(batch.source("b"))
		contents = append(contents, string(a)+string(b))
	}
	return contents
}

func TestAFileThatOnlyGrewLeavesNoVersion(t *testing.T) {
	f := newFixture(t)
	f.replace("a", "one", "one, two")
	f.replace("a", "one, two", "one")
	var guard Guard
	require.ErrorIs(t, guard.Replace(f.store, Item{Path: "b"}, f.write("b", "stays"), func() error { return syscall.EIO }), syscall.EIO)
	assert.Equal(t, []string{"one, two"}, f.batches())
}

func TestARemovalStaysWholeAndSortsAfterItsFilesVersions(t *testing.T) {
	f := newFixture(t)
	var r Removal
	require.NoError(t, f.remove(&r, "a", "a1"))
	f.replace("b", "b1", "")
	require.NoError(t, f.remove(&r, "b", "b2"))
	require.NoError(t, f.remove(&r, "a", "a2"))
	assert.Equal(t, []string{"b1", "a1b2", "a2"}, f.batches())
}

func TestOnlyOldVersionsAreLimited(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, f.remove(nil, "a", "removed"))
	for n := range 12 {
		f.replace("a", fmt.Sprint(n), "")
	}
	assert.Equal(t, strings.Fields("removed 2 3 4 5 6 7 8 9 10 11"), f.batches())
}

func TestTheNewestVersionsSurviveAClockThatWasSetBack(t *testing.T) {
	f := newFixture(t)
	for n := range 10 {
		f.replace("a", fmt.Sprint(n), "")
	}
	batches, err := listBatches(f.store)
	require.NoError(t, err)
	for _, b := range batches {
		require.NoError(t, f.store.State().Rename(b.dir(), (b+batchID(time.Hour.Milliseconds())).dir()))
	}
	f.replace("a", "10", "")
	f.replace("a", "11", "")
	require.NoError(t, f.remove(nil, "a", "removed"))
	f.replace("b", "now", "")
	assert.Equal(t, strings.Fields("now 2 3 4 5 6 7 8 9 10 11 removed"), f.batches())
}

func TestAFullDisk(t *testing.T) {
	f := newFixture(t)
	f.full = true
	require.ErrorIs(t, f.remove(&Removal{lossless: true}, "a", "x"), syscall.ENOSPC)
	assert.FileExists(t, f.store.Root().Path("a"))
	require.NoError(t, f.remove(nil, "a", "x"))
	assert.NoFileExists(t, f.store.Root().Path("a"))
}

func TestStartsWith(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 256<<10)
	for _, c := range [][2]string{{"", ""}, {"ab", "a"}, {"a", "ab"}, {"ab", "b"}, {long, long}, {long + "a", long}, {long, long + "a"}, {long + "a", long + "b"}} {
		assert.Equal(t, strings.HasPrefix(c[0], c[1]), StartsWith(strings.NewReader(c[0]), strings.NewReader(c[1])), "%d and %d bytes", len(c[0]), len(c[1]))
	}
}
