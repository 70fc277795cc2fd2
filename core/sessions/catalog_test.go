package sessions

import (
	"context"
	"os"
	"path"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/core/blobstore"
	"agentfs/core/store"
)

// scratchCatalog returns the catalog of a new store with these empty files in sessions/.
func scratchCatalog(t *testing.T, files ...string) *Catalog {
	st, err := store.Open(t.TempDir(), store.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { _ = st.Close() })
	for _, name := range files {
		require.NoError(t, st.Sessions().MkdirAll(path.Dir(name)))
		require.NoError(t, os.WriteFile(st.Sessions().Path(name), nil, 0o600))
	}
	return NewCatalog(st, blobstore.New(st))
}

func listedNames(t *testing.T, c *Catalog) (names []string) {
	require.NoError(t, c.refresh(true))
	entries, err := c.List()
	require.NoError(t, err)
	for _, e := range entries {
		names = append(names, e.Name)
	}
	return names
}

func TestSessionsWithOneIDGetNamesOfTheirOwn(t *testing.T) {
	want := map[string]string{
		"a":   "z/2020-01-01T00-00-00-000Z_a.jsonl",
		"a~2": "p/2021-01-01T00-00-00-000Z_a~2.jsonl",
		"a~3": "2022-01-01T00-00-00-000Z_a.jsonl",
	}
	c := scratchCatalog(t, want["a"], want["a~2"], want["a~3"],
		"2022-01-01T00-00-00-000Z_a/0-Subagent.jsonl", "p/.hidden.jsonl", "p/b.jsonl.bak", "p/deeper/c.jsonl")
	assert.Equal(t, []string{"a~3", "a~2", "a"}, listedNames(t, c))
	for name, file := range want {
		s, err := c.Get(name)
		require.NoError(t, err)
		assert.Equal(t, file, s.File())
	}
	_, err := c.Get("a~4")
	assert.ErrorIs(t, err, syscall.ENOENT)
}

func TestResolveTakesAUniqueStartOrEnd(t *testing.T) {
	c := scratchCatalog(t, "01a2-beef.jsonl", "01a2-cafe.jsonl", "fe-01.jsonl", "abab.jsonl", "run.jsonl", "run-2.jsonl")
	for short, want := range map[string]string{"01a2-b": "01a2-beef", "afe": "01a2-cafe", "ab": "abab", "run": "run", "run-": "run-2"} {
		e, err := c.Resolve(short)
		require.NoError(t, err, short)
		assert.Equal(t, []string{want, want}, []string{e.Name, e.ID()})
	}
	for _, short := range []string{"01a2", "fe"} {
		_, err := c.Resolve(short)
		assert.ErrorIs(t, err, syscall.EINVAL, short)
		assert.ErrorContains(t, err, "01a2-cafe")
	}
	for _, short := range []string{"", "a2-", "BEEF"} {
		_, err := c.Resolve(short)
		assert.ErrorIs(t, err, syscall.ENOENT, short)
	}
}

// A file that goes away and comes back, as under some editors, gets a second
// Session, while the first may still be held and still works.
func TestASessionHeldWhileItsFileWasAway(t *testing.T) {
	held := func(t *testing.T) (*Catalog, *Session) {
		c := scratchCatalog(t, "p/a.jsonl")
		s, err := c.Get("a")
		require.NoError(t, err)
		require.NoError(t, c.dir.Rename("p/a.jsonl", "p/away"))
		require.Empty(t, listedNames(t, c))
		require.NoError(t, c.dir.Rename("p/away", "p/a.jsonl"))
		require.Equal(t, []string{"a"}, listedNames(t, c))
		return c, s
	}
	t.Run("is removed", func(t *testing.T) {
		c, s := held(t)
		require.NoError(t, s.Remove(context.Background(), nil))
		assert.Empty(t, listedNames(t, c))
		_, err := c.Create(context.Background(), "a")
		assert.NoError(t, err)
	})
	t.Run("is moved", func(t *testing.T) {
		c, s := held(t)
		require.NoError(t, s.Move(context.Background(), "/srv"))
		assert.Equal(t, []string{"a"}, listedNames(t, c))
		listed, err := c.Get("a")
		require.NoError(t, err)
		for _, s := range []*Session{s, listed} {
			h, err := s.Header()
			require.NoError(t, err)
			assert.Equal(t, "/srv", h.Cwd)
		}
	})
}
