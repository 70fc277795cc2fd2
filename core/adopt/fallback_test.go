package adopt

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/core/repo"
	"agentfs/core/store"
)

// fallback opens ~/covered as the fallback of files/top.
func (m *machine) fallback(opts store.Options) *Fallback {
	m.t.Helper()
	require.NoError(m.t, os.MkdirAll(m.path("covered"), 0o700))
	r, err := repo.Open(m.store, opts)
	require.NoError(m.t, err)
	covered, err := OpenCovered(m.path("covered"))
	require.NoError(m.t, err)
	f, err := OpenFallback(r, Source{Path: m.path("covered"), Name: "top", Kind: InPlace}, covered)
	require.NoError(m.t, err)
	m.t.Cleanup(func() { _, _ = covered.Close(), r.Close() })
	return f
}

func TestFallbackMerge(t *testing.T) {
	const one, two, three = "{\"n\":1}\n", "{\"n\":2}\n", "{\"n\":3}\n"
	m := newMachine(t)
	f := m.fallback(store.Options{})
	want := map[string]string{"MEMORY.conflict-1.md": "new\n", "r.conflict-1.jsonl.zst": "new"}
	for name, c := range map[string]struct{ stored, written, want string }{
		"tail.jsonl":     {one, two, one + two},
		"repeated.jsonl": {one + one, one + one, one + one + one + one},
		"copy.jsonl":     {one + two, one + two + three, one + two + three},
		"old copy.jsonl": {one + two + three, one + two, one + two + three},
		"torn.jsonl":     {one + `{"n"`, three, one + `{"n"` + "\n" + three},
		"split.jsonl":    {one + `{"n"`, ":2}\n", one + two},
		"p/new.jsonl":    {"", one, one},
		"empty.jsonl":    {"", "", ""},
		"MEMORY.md":      {"old\n", "new\n", "old\n"},
		"same.md":        {"same\n", "same\n", "same\n"},
		"r.jsonl.zst":    {"old", "new", "old"},
		"odd\xff\n":      {"", "x", "x"},
	} {
		if want[name] = c.want; c.stored != "" {
			m.appendStored("top/"+name, c.stored)
		}
		m.write("covered/"+name, c.written)
	}
	waiting, err := f.Waiting()
	require.NoError(t, err)
	assert.Equal(t, 12, waiting.Files)
	for range 2 {
		require.NoError(t, f.Merge(t.Context()))
		assert.Equal(t, want, m.stored("top"))
	}
	left, err := os.ReadDir(m.path("covered"))
	require.NoError(t, err)
	require.Len(t, left, 1)
	assert.Equal(t, "p", left[0].Name())
}

// Each disk operation of the store fails in turn, with all later ones, as in a kill.
// Before the next merge, the agent appends through the mount.
func TestFallbackMergesOnceWhereverItStops(t *testing.T) {
	for stop, stopped := int64(0), true; stopped; stop++ {
		m := newMachine(t)
		var budget atomic.Int64
		budget.Store(1 << 30)
		f := m.fallback(store.Options{Intercept: func(op, _ string) error {
			if op != "stat" && op != "open" && budget.Add(-1) < 0 {
				return errors.New("killed")
			}
			return nil
		}})
		m.appendStored("top/s.jsonl", "same\n")
		m.appendStored("top/notes", "old")
		m.write("covered/s.jsonl", "same\nsame\nlast\n")
		m.write("covered/notes", "new")
		budget.Store(stop)
		stopped = f.Merge(t.Context()) != nil
		budget.Store(1 << 30)
		m.appendStored("top/s.jsonl", "live\n")
		require.NoError(t, f.Merge(t.Context()))
		got := m.stored("top")
		got["s.jsonl"] = strings.Replace(got["s.jsonl"], "live\n", "", 1)
		require.Equal(t, map[string]string{"s.jsonl": "same\nsame\nsame\nlast\n", "notes": "old", "notes.conflict-1": "new"}, got, "stop %d", stop)
		require.True(t, stopped || stop > 5, "the merge has too few operations to show anything")
	}
}

func TestFallbackWaitsForAWriterAndItsLine(t *testing.T) {
	m := newMachine(t)
	f := m.fallback(store.Options{})
	m.write("covered/s.jsonl", "one\ntw")
	file, err := os.OpenFile(m.path("covered/s.jsonl"), os.O_WRONLY|os.O_APPEND, 0)
	require.NoError(t, err)
	writer := exec.Command("cat") // without leases, only other processes' files are seen
	writer.Stdout = file
	input, err := writer.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, errors.Join(writer.Start(), file.Close()))

	soon := time.Now().Add(lineTimeout / 2)
	require.NoError(t, os.Chtimes(m.path("covered/s.jsonl"), soon, soon))
	require.NoError(t, f.Merge(t.Context()))
	assert.Equal(t, "one\n", m.stored("top")["s.jsonl"])
	m.appendStored("top/s.jsonl", "live\n")
	_, err = input.Write([]byte("o\n"))
	require.NoError(t, errors.Join(err, input.Close(), writer.Wait()))
	m.write("covered/s.jsonl", "three\n")
	require.NoError(t, f.Merge(t.Context()))
	assert.Equal(t, "one\nlive\ntwo\nthree\n", m.stored("top")["s.jsonl"])
	assert.NoDirExists(t, m.path("covered/"+spoolDir))
}

func TestFallbackDirectories(t *testing.T) {
	m := newMachine(t)
	tree := m.tree()
	for _, dir := range []string{"top", "top/kept", "top/kept/below", "top/removed"} {
		_, _, mkdirErr := tree.Root().Mkdir(t.Context(), dir, 0o700)
		require.NoError(t, mkdirErr)
	}
	m.fallback(store.Options{})
	assert.DirExists(t, m.path("covered/kept/below"))
	assert.DirExists(t, m.path("covered/removed"))

	require.NoError(t, errors.Join(tree.Root().Rmdir(t.Context(), "top/removed", nil), os.Mkdir(m.path("covered/made"), 0o700)))
	require.NoError(t, m.fallback(store.Options{}).Merge(t.Context()))
	assert.NoDirExists(t, m.path("covered/removed"))
	_, _, err := tree.Root().Lookup(t.Context(), "top/removed")
	assert.ErrorIs(t, err, os.ErrNotExist)
	_, _, err = tree.Root().Lookup(t.Context(), "top/made")
	assert.NoError(t, err)
}
