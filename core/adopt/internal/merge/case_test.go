package merge

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/core/files"
	"agentfs/core/store"
)

// ignoringCase keeps the case of a new name, and finds it in any case, as APFS does.
type ignoringCase struct{ *Plain }

func (c ignoringCase) find(name string) string {
	if name == "." {
		return name
	}
	dir := c.find(path.Dir(name))
	names, _ := c.List(dir)
	for _, have := range names {
		if strings.EqualFold(have, path.Base(name)) {
			return path.Join(dir, have)
		}
	}
	return path.Join(dir, path.Base(name))
}

func (c ignoringCase) Stat(name string) (files.Info, error) { return c.Plain.Stat(c.find(name)) }
func (c ignoringCase) DiffersInCase(name string) bool       { return c.find(name) != name }
func (c ignoringCase) Mkdir(name string) error              { return c.Plain.Mkdir(c.find(name)) }
func (c ignoringCase) Open(name string, flag int) (File, error) {
	return c.Plain.Open(c.find(name), flag)
}

func (c ignoringCase) Rename(ctx context.Context, from, to string, mode store.RenameMode) error {
	return c.Plain.Rename(ctx, from, c.find(to), mode)
}

func TestNamesThatDifferOnlyInCase(t *testing.T) {
	src, err := OpenPlain(t.TempDir())
	require.NoError(t, err)
	defer src.Close()
	dst, err := OpenPlain(t.TempDir())
	require.NoError(t, err)
	defer dst.Close()
	history := &History{Files: map[string]Merged{}}
	for _, written := range []map[string]string{
		{"A.jsonl": "1\n", "a.jsonl": "1\n2\n", "D/x": "same", "d/x": "same"},
		{"a.jsonl": "1\n2\n3\n", "d/x": "rewritten"},
	} {
		for name, text := range written {
			require.NoError(t, src.MkdirAll(path.Dir(name)))
			require.NoError(t, src.WriteFile(name, []byte(text)))
		}
		all, err := Scan(src)
		require.NoError(t, err)
		job := NewJob(all, ignoringCase{dst})
		job.History, job.Live = history, true
		job.Done = func(*Item) error { return nil } // one at a time, since find is not atomic
		require.NoError(t, job.Run(t.Context(), job.Pending()))
	}
	for name, want := range map[string]string{"A.jsonl": "1\n", "a.conflict-1.jsonl": "1\n2\n3\n", "D/x": "same", "d.conflict-1/x": "rewritten"} {
		got, err := os.ReadFile(filepath.Join(dst.Path("."), name))
		require.NoError(t, err)
		assert.Equal(t, want, string(got), name)
	}
}
