package files_test

import (
	"bytes"
	"io"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/core/store"
	"agentfs/core/transcript"
)

func (x fixture) transcript(name string) transcript.Source {
	x.t.Helper()
	found, err := x.Transcript(x.t.Context(), name)
	require.NoError(x.t, err)
	return found
}

func (x fixture) version(name string) transcript.Version {
	x.t.Helper()
	v, err := x.transcript(name).Version(x.t.Context())
	require.NoError(x.t, err)
	return v
}

func (x fixture) onlyGrew(name string, since transcript.Version) bool {
	x.t.Helper()
	grew, err := x.transcript(name).OnlyGrew(x.t.Context(), since)
	require.NoError(x.t, err)
	return grew
}

func TestVersionsTellGrowthFromChange(t *testing.T) {
	for _, name := range []string{"a.jsonl", "ordinary"} {
		x := newTree(t)
		last := line(image(3, 30_000))
		x.put(name, slices.Concat(sample(), last[:9000]), 5000)
		first := x.version(name)
		x.again().put(name, last[9000:], 5000)
		assert.True(t, x.onlyGrew(name, first))
		assert.True(t, x.again().onlyGrew(name, first))
		second := x.version(name)
		assert.Equal(t, second, x.again().version(name))

		require.NoError(t, edit{[]byte("ONE"), bytes.Index(sample(), []byte("one"))}.do(x.again().open(name)))
		x.put(name, line("more"), 100)
		assert.False(t, x.onlyGrew(name, first))
		assert.False(t, x.again().onlyGrew(name, second))
	}
}

func TestTextViewHasReferences(t *testing.T) {
	x := newTree(t)
	x.put("a.jsonl", sample(), 5000)
	readOnly := openTree(t, x.store.Path(), store.Options{ReadOnly: true})
	h, err := readOnly.transcript("a.jsonl").OpenReader(t.Context())
	require.NoError(t, err)
	defer h.Close()
	text, err := io.ReadAll(io.NewSectionReader(transcript.ReaderAt(t.Context(), h.PreadText), 0, 1<<20))
	require.NoError(t, err)
	assert.Regexp(t, `^.*"one"}\n.*"blob:sha256:[0-9a-f]{64}"}\n.*"two"}\n.*"blob:sha256:[0-9a-f]{64}"}\n.*"three"}\n$`, string(text))
	assert.EqualValues(t, len(text), readOnly.version("a.jsonl").TextSize)
}

func TestTranscriptFollowsItsFile(t *testing.T) {
	x := newTree(t)
	require.NoError(t, x.Mkdir("d", 0o700))
	x.put("d/a.jsonl", sample(), 5000)
	followed, other := x.transcript("d/a.jsonl"), x.again()
	require.NoError(t, other.Rename("d/a.jsonl", "b.bak", store.Replace))
	other.put("d/a.jsonl", line("new"), 100)
	version, err := followed.Version(t.Context())
	require.NoError(t, err)
	assert.EqualValues(t, len(sample()), version.Size)

	require.NoError(t, other.Unlink("b.bak"))
	other.put("b.bak", line("likely under the same inode number"), 100)
	_, err = followed.Version(t.Context())
	assert.ErrorIs(t, err, syscall.ENOENT)
}

func (x fixture) storedTranscript(name string) transcript.Stored {
	x.t.Helper()
	found, err := x.OpenStored(x.t.Context(), "files/"+name)
	require.NoError(x.t, err)
	return found
}
