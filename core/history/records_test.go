package history

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// allPages returns the text of every page, and how many had to be rendered.
func (f *fixture) allPages() (text string, rendered int) {
	all, err := f.tree.Conversations(f.t.Context())
	require.NoError(f.t, err)
	require.NoError(f.t, f.tree.Render(f.t.Context(), all, func(_, _ int64) { rendered++ }))
	for _, c := range all {
		text += printed(f.t, c.Page)
	}
	return text, rendered
}

func (f *fixture) text() string {
	text, _ := f.allPages()
	return text
}

func cacheFiles(t *testing.T, dir string) (names []string) {
	require.NoError(t, filepath.WalkDir(dir, func(name string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	return names
}

func TestADamagedIndexIsRebuilt(t *testing.T) {
	t.Parallel()
	f := withAgents(t)
	f.settle()
	want := f.text()
	f.restart()
	index := filepath.Join(f.cacheDir, fmt.Sprint("v", cacheVersion), "index", "records")
	whole, err := os.ReadFile(index)
	require.NoError(t, err)
	r := rand.New(rand.NewPCG(5, 6))
	for range 20 {
		damaged := slices.Clone(whole)
		for range 1 + r.IntN(4) {
			damaged[r.IntN(len(whole))] = byte(r.Uint32())
		}
		switch r.IntN(6) {
		case 0:
			damaged = damaged[:r.IntN(len(damaged))]
		case 1:
			clear(damaged[r.IntN(len(damaged)):])
		}
		require.NoError(t, os.RemoveAll(index))
		require.NoError(t, os.WriteFile(index, damaged, 0o600))
		require.Equal(t, want, f.text())
		f.restart()
	}
}

func TestANewProcessRendersNothingAgain(t *testing.T) {
	f := withAgents(t)
	f.settle()
	want, rendered := f.allPages()
	assert.Equal(t, len(f.paths()), rendered)
	f.restart()
	got, rendered := f.allPages()
	assert.Equal(t, want, got)
	assert.Zero(t, rendered)
}

func TestClearCacheLeavesNoText(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	f := newFixture(t)
	f.cacheDir = CacheDir(f.dir)
	f.restart()
	f.put("a.jsonl", os.O_TRUNC, header+said("user", "hunter2"))
	f.settle()
	want := f.text()
	f.tree.Close()
	require.True(t, f.cacheHas("hunter2"))
	require.NoError(t, ClearCache(f.dir))
	assert.False(t, f.cacheHas("hunter2"))
	assert.Equal(t, want, f.text(), "a running process renders it again")
}

func TestACacheThatCannotBeWrittenIsDoneWithout(t *testing.T) {
	f := withAgents(t)
	require.NoError(t, os.WriteFile(filepath.Dir(f.cacheDir), nil, 0o600))
	assert.Contains(t, f.text(), "check the tax")
	assert.NoError(t, f.tree.Purge(t.Context()))
}

// cacheHas looks into the compressed files too.
func (f *fixture) cacheHas(text string) bool {
	decoder, err := zstd.NewReader(nil)
	require.NoError(f.t, err)
	defer decoder.Close()
	return slices.ContainsFunc(cacheFiles(f.t, filepath.Dir(f.cacheDir)), func(name string) bool {
		content, err := os.ReadFile(name)
		require.NoError(f.t, err)
		plain, _ := decoder.DecodeAll(content, nil)
		return strings.Contains(string(content)+string(plain), text)
	})
}

func TestPurgeLeavesNoRemovedText(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(*fixture){
		"removed":                  func(f *fixture) { require.NoError(t, f.files.Root().Unlink(t.Context(), "a.jsonl", nil)) },
		"rewritten":                func(f *fixture) { f.put("a.jsonl", os.O_TRUNC, header+said("user", "XXXXXXX")) },
		"no longer a conversation": func(f *fixture) { f.put("a.jsonl", os.O_TRUNC, "{}\n") },
	} {
		for _, searched := range []bool{false, true} {
			f := newFixture(t)
			f.put("a.jsonl", os.O_TRUNC, header+said("user", "hunter2"))
			f.put("b.jsonl", os.O_TRUNC, header+said("user", "hi")+said("assistant", "harmless"))
			f.settle()
			require.Contains(t, f.text(), "hunter2")
			f.restart()
			// These are of another version, and of a store that has moved.
			require.NoError(t, os.CopyFS(filepath.Join(f.cacheDir, "v0"), os.DirFS(filepath.Join(f.cacheDir, fmt.Sprint("v", cacheVersion)))))
			require.NoError(t, os.CopyFS(f.cacheDir+"-moved", os.DirFS(f.cacheDir)))
			require.NoError(t, os.WriteFile(f.cacheDir+"-moved/store", []byte(f.dir+"/gone"), 0o600))
			require.True(t, f.cacheHas("hunter2"))

			if remove(f); searched {
				assert.NotContains(t, f.text(), "hunter2", name)
			}
			require.NoError(t, f.tree.Purge(t.Context()))
			f.restart()
			assert.False(t, f.cacheHas("hunter2"), name)
			assert.True(t, f.cacheHas("harmless"), name)
		}
	}
}
