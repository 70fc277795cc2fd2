package store_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/core/store"
)

func TestRaiseFormatChangesOnlyTheVersion(t *testing.T) {
	st, err := store.Open(t.TempDir(), store.Options{})
	require.NoError(t, err)
	defer st.Close()
	assert.Equal(t, 1, st.Format())
	path := st.State().Path("format.json")
	require.NoError(t, os.WriteFile(path, []byte("\ufeff{\r\n \"createdByAgentfs\": true, \"version\" : 1\r\n}"), 0o600))
	require.NoError(t, st.RaiseFormat())
	assert.Equal(t, store.FormatVersion, st.Format())
	assert.True(t, st.CreatedByAgentfs())
}
