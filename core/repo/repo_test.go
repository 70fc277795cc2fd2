package repo_test

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/core/repo"
	"agentfs/core/store"
)

func TestFilesOpensOnceThereIsRoom(t *testing.T) {
	full := true
	r, err := repo.Open(t.TempDir(), store.Options{Intercept: func(op, _ string) error {
		if full && op == "mkdir" {
			return syscall.ENOSPC
		}
		return nil
	}})
	require.NoError(t, err)
	defer r.Close()
	_, err = r.Files()
	require.ErrorIs(t, err, syscall.ENOSPC)

	full = false
	first, err := r.Files()
	require.NoError(t, err)
	second, _ := r.Files()
	assert.Same(t, first, second)
}
