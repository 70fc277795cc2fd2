package files_test

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAReadSeesAnotherTreesChangeAtOnce(t *testing.T) {
	data := slices.Concat(line("the first"), line(image(1, 30_000)), line("the last"))
	x := newTree(t)
	x.put("a.jsonl", data, len(data))
	reader, writer, got := x.open("a.jsonl"), x.again().open("a.jsonl"), make([]byte, len(data))
	_, err := reader.ReadAt(got, 0)
	require.NoError(t, err)

	_, err = writer.WriteAt([]byte("NEW"), 0)
	require.NoError(t, err)
	_, err = reader.ReadAt(got, 0)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(overwrite(data, []byte("NEW"), 0), got))

	require.NoError(t, writer.Ftruncate(t.Context(), int64(len(data)-1)))
	n, err := reader.ReadAt(got, 0)
	require.ErrorIs(t, err, io.EOF)
	assert.Equal(t, len(data)-1, n)
}

// The file's start is by turns an image and text, so that compactions move the
// stored bytes of the rest, which never changes.
func TestAReadRacingCompactionsIsRight(t *testing.T) {
	picture := image(1, 90_000)
	starts := [][]byte{line(picture), line(strings.Repeat("a ", len(picture)/2))}
	want := slices.Concat(line(image(2, 30_000)), line(strings.Repeat("b ", 10_000)))
	x := newTree(t)
	x.put("a.jsonl", slices.Concat(starts[0], want), 1<<20)
	reader, writer, got := x.open("a.jsonl"), x.again().open("a.jsonl"), make([]byte, len(want))
	check := func() {
		_, err := reader.ReadAt(got, int64(len(starts[0])))
		require.NoError(t, err)
		require.True(t, bytes.Equal(want, got))
	}
	check()

	var done atomic.Bool
	var writing sync.WaitGroup
	defer writing.Wait()
	writing.Go(func() {
		defer done.Store(true)
		for round := range 100 {
			_, err := writer.WriteAt(starts[min(round%5, 1)], 0)
			assert.NoError(t, err)
		}
	})
	for !done.Load() {
		check()
	}
}
