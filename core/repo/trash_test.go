package repo_test

import (
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/core/repo"
	"agentfs/core/store"
)

func TestRemoveTakesBothEnginesAsOneBatch(t *testing.T) {
	r, err := repo.Open(t.TempDir(), store.Options{})
	require.NoError(t, err)
	defer r.Close()
	for _, name := range []string{"sessions/p/s.jsonl", "sessions/p/s/0.log", ".agentfs/files/d/e/plain"} {
		require.NoError(t, r.Store.Root().AtNew(name, func(*store.Location) error {
			return os.WriteFile(r.Store.Root().Path(name), []byte("{}\n"), 0o600)
		}))
	}
	require.ErrorIs(t, r.Trash.Remove(t.Context(), "sessions/s/artifacts"), syscall.EINVAL)
	require.NoError(t, r.Trash.Remove(t.Context(), "sessions/s", "files/d"))

	batches, err := r.Trash.List()
	require.NoError(t, err)
	require.Len(t, batches, 1)
	var paths []string
	for _, f := range batches[0].Files {
		paths = append(paths, f.Path)
	}
	assert.Equal(t, []string{"files/d/e/plain", "sessions/s/artifacts/0.log", "sessions/s/session.jsonl"}, paths)
	assert.NoDirExists(t, r.Store.State().Path("files/d"))
}
