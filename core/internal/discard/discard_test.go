package discard

import (
	"context"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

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

func (f *fixture) remove(ctx context.Context, name, content string) error {
	return Item{Path: name}.Remove(ctx, f.store, f.write(name, content))
}

func (f *fixture) replace(name, content string) {
	v, err := Item{Path: name}.Link(f.Context(), f.store, f.write(name, content), false)
	require.NoError(f, err)
	require.NoError(f, f.store.Root().Remove(name))
	v.Settle(false)
}

// batches returns the contents of the files a and b in each batch, the oldest first.
func (f *fixture) batches() (contents []string) {
	batches, err := Batches(f.store)
	require.NoError(f, err)
	for _, batch := range batches {
		a, _ := f.store.State().ReadFile(batch.Path("a"))
		b, _ := f.store.State().ReadFile(batch.Path("b"))
		contents = append(contents, string(a)+string(b))
	}
	return contents
}

func TestARemovalStaysWholeAndSortsAfterItsFilesVersions(t *testing.T) {
	f := newFixture(t)
	ctx := Together(t.Context())
	require.NoError(t, f.remove(ctx, "a", "a1"))
	f.replace("b", "b1")
	require.NoError(t, f.remove(ctx, "b", "b2"))
	require.NoError(t, f.remove(ctx, "a", "a2"))
	assert.Equal(t, []string{"b1", "a1b2", "a2"}, f.batches())
}

func TestOnlyOldVersionsAreLimited(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, f.remove(t.Context(), "a", "removed"))
	for n := range 12 {
		f.replace("a", fmt.Sprint(n))
	}
	assert.Equal(t, strings.Fields("removed 2 3 4 5 6 7 8 9 10 11"), f.batches())
}

func TestAFullDisk(t *testing.T) {
	f := newFixture(t)
	f.full = true
	require.ErrorIs(t, f.remove(Lossless(t.Context()), "a", "x"), syscall.ENOSPC)
	assert.FileExists(t, f.store.Root().Path("a"))
	require.NoError(t, f.remove(t.Context(), "a", "x"))
	_, err := f.store.Root().Stamp("a")
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestStartsWith(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 256<<10)
	for _, c := range [][2]string{{"", ""}, {"ab", "a"}, {"a", "ab"}, {"ab", "b"}, {long, long}, {long + "a", long}, {long, long + "a"}, {long + "a", long + "b"}} {
		assert.Equal(t, strings.HasPrefix(c[0], c[1]), StartsWith(strings.NewReader(c[0]), strings.NewReader(c[1])), "%d and %d bytes", len(c[0]), len(c[1]))
	}
}
