package files_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/core/files"
	"agentfs/core/store"
)

func (x fixture) node(name string) *files.Node {
	x.t.Helper()
	n, _, err := x.Root().Lookup(x.t.Context(), name)
	require.NoError(x.t, err)
	return n
}

func TestADirectoryIsKnownByItsIdentity(t *testing.T) {
	x, ctx := newTree(t), t.Context()
	require.NoError(t, x.Mkdir("d", 0o700))
	x.put("d/a", []byte("old"), 3)
	d, other := x.node("d"), x.again()
	require.NoError(t, other.Mkdir("deep", 0o700))
	require.NoError(t, other.Rename("d", "deep/e", store.Replace))
	require.NoError(t, other.Mkdir("d", 0o700))
	other.put("d/a", []byte("new"), 3)

	require.NoError(t, d.Unlink(ctx, "a", nil))
	x.holds("d/a", []byte("new"))
	assert.Equal(t, "files/deep/e", d.Path())
	assert.Same(t, d, x.node("deep/e"))

	require.NoError(t, other.Rmdir("deep/e"))
	require.NoError(t, other.Mkdir("deep/e", 0o700)) // ext4 gives it the same inode number
	_, _, err := d.OpenChild(ctx, "b", os.O_WRONLY|os.O_CREATE, 0o600)
	require.ErrorIs(t, err, files.ErrRemoved)
	assert.NotSame(t, d, x.node("deep/e"))
}

func TestNamesAreCachedOnlyWhileNobodyElseMovesDirectories(t *testing.T) {
	x := newTree(t)
	require.NoError(t, x.Mkdir("d", 0o700))
	require.NoError(t, x.Rename("d", "e", store.Replace))
	assert.Equal(t, store.RecheckAfter, x.node("e").NameLifetime())
	other := x.again()
	require.NoError(t, other.Rename("e", "f", store.Replace))
	assert.Zero(t, x.node("f").NameLifetime())
	other.node("f") // keeps its lock until here
}

func TestWaitsEndWithTheirContext(t *testing.T) {
	x := newTree(t)
	x.put("a.jsonl", line("one"), 100)
	f, n := x.open("a.jsonl"), x.node("a.jsonl")
	ended, cancel := context.WithCancel(t.Context())
	cancel()

	holder, err := x.store.State().OpenFile("files/a.jsonl", os.O_RDWR)
	require.NoError(t, err)
	require.NoError(t, holder.LockByte(t.Context(), 0, store.Exclusive))
	waiting := make(chan error)
	go func() { _, err := f.Stat(t.Context()); waiting <- err }() // holds the lock within the process meanwhile
	_, err = f.Pwrite(ended, []byte("two"), 0)
	assert.ErrorIs(t, err, syscall.EINTR)
	_, err = n.Stat(ended)
	assert.ErrorIs(t, err, syscall.EINTR)
	_, err = n.Open(ended, os.O_WRONLY|os.O_TRUNC)
	assert.ErrorIs(t, err, syscall.EINTR)
	require.NoError(t, holder.Close())
	require.NoError(t, <-waiting)

	unlockStore, err := x.store.LockExclusive(t.Context())
	require.NoError(t, err)
	_, err = f.Pwrite(ended, line(image(1, 30_000)), 0)
	assert.ErrorIs(t, err, syscall.EINTR)
	assert.ErrorIs(t, x.Root().Unlink(ended, "a.jsonl", nil), syscall.EINTR)
	unlockStore()
	x.holds("a.jsonl", line("one"))
}

func TestAWriterThatOvertakesACreationLosesNothing(t *testing.T) {
	other := newTree(t)
	writers := []fixture{other, other.again()}
	// Whichever of the two starts the journal, both lines and the creator's mode remain.
	for i := range 200 {
		name := fmt.Sprintf("%d.jsonl", i)
		var both sync.WaitGroup
		for _, x := range writers {
			both.Go(func() {
				f, err := x.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o640)
				if assert.NoError(t, err) {
					_, err = f.Pwrite(t.Context(), line("one"), 0)
					assert.NoError(t, errors.Join(err, f.Close()))
				}
			})
		}
		both.Wait()
		other.holds(name, append(line("one"), line("one")...))
		info, err := other.Stat(name)
		require.NoError(t, err)
		require.EqualValues(t, 0o640, info.Mode&0o777)
	}
}
