package harness

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLeaksAreNoticed(t *testing.T) {
	store, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	project, file := filepath.Join(store, "sessions", "p"), filepath.Join(store, "f")
	require.NoError(t, os.MkdirAll(project, 0o700))
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	d := &daemon{pid: os.Getpid(), atRest: descriptors(os.Getpid())}
	open := func(path string) {
		f, err := os.Open(path)
		require.NoError(t, err)
		t.Cleanup(func() { _ = f.Close() })
	}

	for range 3 {
		open(store)
	}
	assert.Empty(t, d.leaks())
	open(store)
	open(project)
	open(file)
	assert.ElementsMatch(t, []string{store, project, file}, d.leaks())
}
