package artifacts

import (
	"os"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"agentfs/core/blobstore"
	"agentfs/core/sessions"
	"agentfs/core/store"
)

// The artifact directories of the sessions that newLibrary makes.
const (
	older = "sessions/p/2020-01-01T00-00-00-000Z_older"
	newer = "sessions/p/2021-01-01T00-00-00-000Z_newer"
)

// newLibrary returns the index of a store with two sessions and these files.
func newLibrary(t testing.TB, files map[string]string) *OutputIndex {
	st, err := store.Open(t.TempDir(), store.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { _ = st.Close() })
	l := NewOutputIndex(st, sessions.NewCatalog(st, blobstore.New(st)))
	l.write(t, older+".jsonl", "")
	l.write(t, newer+".jsonl", "")
	for name, content := range files {
		l.write(t, name, content)
	}
	return l
}

func (l *OutputIndex) write(t testing.TB, name, content string) {
	require.NoError(t, l.store.Root().MkdirAll(path.Dir(name)))
	require.NoError(t, os.WriteFile(l.store.Root().Path(name), []byte(content), 0o600))
}

func (l *OutputIndex) folder(t testing.TB, id string) Folder {
	s, err := l.catalog.Get(id)
	require.NoError(t, err)
	return Of(l.store, s)
}

func (l *OutputIndex) text(url string, opts ReadOptions) (string, error) {
	var out strings.Builder
	err := l.Read(&out, url, opts)
	return out.String(), err
}
