package sessions_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/core/sessions"
	"agentfs/core/store"
)

func TestAListFromFormat2StaysWhileItsFileIsOpen(t *testing.T) {
	st, err := store.Open(t.TempDir(), store.Options{})
	require.NoError(t, err)
	defer st.Close()
	const inode = 1234
	name := fmt.Sprintf("removed/%d-1700000000000000000", inode)
	require.NoError(t, st.State().Mkdir("removed"))
	require.NoError(t, os.WriteFile(st.State().Path(name), []byte("\"removed\"\nblob:sha256:00\n"), 0o600))

	unmark := st.MarkOpen(inode)
	sessions.RemoveExpired(st)
	assert.False(t, sessions.Expired(st, name), "gc must search it for references")
	assert.FileExists(t, st.State().Path(name))

	unmark()
	sessions.RemoveExpired(st)
	assert.NoFileExists(t, st.State().Path(name))
}
