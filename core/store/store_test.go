package store_test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"agentfs/core/store"
)

func Example() {
	dir, _ := os.MkdirTemp("", "store")
	defer os.RemoveAll(dir)
	st, _ := store.Open(dir, store.Options{})
	defer st.Close()

	_, err := st.Sessions().ReadFile("../.agentfs/format.json")
	fmt.Println(st.CreatedByAgentfs(), err)
	// Output: true openat ../.agentfs/format.json: path escapes from parent
}

func TestAnotherProgramsStoreIsKnownAsSuch(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, "blobs"), 0o700))
	for range 2 {
		st, err := store.Open(dir, store.Options{})
		require.NoError(t, err)
		require.False(t, st.CreatedByAgentfs())
		require.NoError(t, st.Close())
	}
}

func TestUnknownFormatsAreRefusedUntouched(t *testing.T) {
	for content, cause := range map[string]string{`{"version":4}`: "install a newer agentfs", `{"vers`: "is damaged"} {
		dir := t.TempDir()
		require.NoError(t, os.Mkdir(filepath.Join(dir, ".agentfs"), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, ".agentfs", "format.json"), []byte(content), 0o600))
		for _, readOnly := range []bool{false, true} {
			_, err := store.Open(dir, store.Options{ReadOnly: readOnly})
			require.ErrorContains(t, err, cause)
		}
		require.NoDirExists(t, filepath.Join(dir, "blobs"))
	}
}

func TestReadOnlyCreatesNothing(t *testing.T) {
	dir := t.TempDir()
	st, err := store.Open(dir, store.Options{ReadOnly: true})
	require.NoError(t, err)
	defer st.Close()
	require.ErrorIs(t, st.Root().Mkdir("x"), syscall.EROFS)
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, entries)
}
