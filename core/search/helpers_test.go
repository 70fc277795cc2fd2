package search

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"agentfs/core/history"
	"agentfs/core/repo"
	"agentfs/core/store"
)

const header = `{"type":"session","timestamp":"2026-03-04T05:06:07Z","cwd":"/w/shop"}` + "\n"

func quote(text string) string {
	raw, _ := json.Marshal(text)
	return string(raw)
}

func said(role, text string) string {
	return `{"type":"message","message":{"role":"` + role + `","content":` + quote(text) + "}}\n"
}

func titled(title string) string { return `{"type":"session_info","name":` + quote(title) + "}\n" }

type fixture struct {
	t             *testing.T
	dir, cacheDir string
	repo          *repo.Repo
	tree          *history.Tree
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, dir: t.TempDir(), cacheDir: filepath.Join(t.TempDir(), "history", "one")}
	var err error
	f.repo, err = repo.Open(f.dir, store.Options{})
	require.NoError(t, err)
	f.restart()
	t.Cleanup(func() {
		f.tree.Close()
		_ = f.repo.Close()
	})
	return f
}

// withAgents has a conversation of each agent.
func withAgents(t *testing.T) *fixture {
	f, agents := newFixture(t), os.DirFS("../../integration/testdata/agents")
	require.NoError(t, fs.WalkDir(agents, ".", func(name string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		text, err := fs.ReadFile(agents, name)
		f.put(name, string(text))
		return err
	}))
	return f
}

// restart forgets all that is not in the cache, as a new process does.
func (f *fixture) restart() {
	if f.tree != nil {
		f.tree.Close()
	}
	f.tree = history.Open(f.repo, history.Options{CacheDir: f.cacheDir})
}

// put writes a file in files/.
func (f *fixture) put(name, text string) {
	tree, err := f.repo.Files()
	require.NoError(f.t, err)
	for i, c := range name {
		if c == '/' {
			_, _, _ = tree.Root().Mkdir(f.t.Context(), name[:i], 0o700) // it may exist
		}
	}
	file, _, err := tree.Root().OpenChild(f.t.Context(), name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	require.NoError(f.t, err)
	_, err = file.Pwrite(f.t.Context(), []byte(text), 0)
	require.NoError(f.t, err)
	require.NoError(f.t, file.Close())
}

// add makes a conversation with a title that no test searches for.
func (f *fixture) add(id, turns string) { f.put(id+".jsonl", header+titled("-")+turns) }

// settle waits until the files' stamps can be trusted.
func (f *fixture) settle() { time.Sleep(store.RecheckAfter) }

func (f *fixture) page(id string) string {
	c, err := f.tree.Resolve(f.t.Context(), id)
	require.NoError(f.t, err)
	var text strings.Builder
	require.NoError(f.t, c.Page.Print(f.t.Context(), &text, history.Full, 0))
	return text.String()
}

func (f *fixture) results(q Query) Results {
	results, err := Run(f.t.Context(), f.tree, q)
	require.NoError(f.t, err)
	return results
}

// search returns the ends of the matches' ids.
func (f *fixture) search(q Query) (ids []string) {
	for _, r := range f.results(q).Matches {
		ids = append(ids, r.ID[max(0, len(r.ID)-8):])
	}
	return ids
}

func (f *fixture) filterFiles() []string {
	files, err := filepath.Glob(filepath.Join(f.cacheDir, "v*", "filters", "*"))
	require.NoError(f.t, err)
	return files
}

func words(w ...string) Query { return Query{Words: w} }
