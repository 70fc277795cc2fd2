package journal

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/core/blobstore"
	"agentfs/core/internal/extent"
	"agentfs/core/store"
)

// Half a compaction leaves the old chain whole, with only the header to say that
// it is no longer the file's.
func TestAnUnlockedReadNoticesAReplacedChain(t *testing.T) {
	st, err := store.Open(t.TempDir(), store.Options{})
	require.NoError(t, err)
	defer st.Close()
	f, err := st.State().CreateTemp(".")
	require.NoError(t, err)
	defer f.Discard()
	require.NoError(t, f.WriteAllAt(Empty(0o600, false), 0))

	var writer, reader Journal
	blobs := &extent.Reader{Blobs: blobstore.NewForFiles(st)}
	write := func(text string) {
		require.NoError(t, writer.Refresh(f, nil))
		require.NoError(t, writer.Write(f, &Write{Data: []byte(text), Deduplicator: NewDeduplicator(st, blobs.Blobs), Blobs: blobs}, 0))
	}
	write("old\n")
	got := make([]byte, 4)
	require.NoError(t, reader.Refresh(f, nil))
	require.True(t, reader.ReadUnlocked(f, blobs, got, 0))
	assert.Equal(t, "old\n", string(got))

	require.NoError(t, writer.switchTo(f, writer.list(f).layOut, writer.last.next(), 0, f.Sync))
	write("new\n")
	assert.False(t, reader.ReadUnlocked(f, blobs, got, 0))
}
