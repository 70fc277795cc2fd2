package files_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"agentfs/core/files"
	"agentfs/core/store"
)

type fixture struct {
	*files.Tree
	t     testing.TB
	store *store.Store
}

func openTree(t testing.TB, dir string, opts store.Options) fixture {
	t.Helper()
	st, err := store.Open(dir, opts)
	require.NoError(t, err)
	t.Cleanup(func() { _ = st.Close() })
	return treeIn(t, st)
}

func treeIn(t testing.TB, st *store.Store) fixture {
	t.Helper()
	tree, err := files.Open(st)
	require.NoError(t, err)
	return fixture{tree, t, st}
}

func newTree(t testing.TB) fixture { return openTree(t, t.TempDir(), store.Options{}) }

// again opens the same store with nothing in memory, as another process would.
func (x fixture) again() fixture { return openTree(x.t, x.store.Path(), store.Options{}) }

func (x fixture) open(name string) *files.File {
	x.t.Helper()
	f, err := x.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o644)
	require.NoError(x.t, err)
	x.t.Cleanup(func() { _ = f.Close() })
	return f
}

// put appends data in writes of the given size.
func (x fixture) put(name string, data []byte, step int) {
	x.t.Helper()
	f := x.open(name)
	defer f.Close()
	for part := range slices.Chunk(data, step) {
		_, err := f.Append(part)
		require.NoError(x.t, err)
	}
}

func (x fixture) read(name string) ([]byte, error) {
	info, err := x.Stat(name)
	if err != nil {
		return nil, err
	}
	f, err := x.OpenFile(name, os.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data := bytes.Repeat([]byte{0xff}, int(info.Size)+1)
	n, err := f.ReadAt(data, 0)
	if err != io.EOF { //nolint:errorlint // io.ReaderAt returns it bare
		require.Error(x.t, err, "%s is longer than its size", name)
		return nil, err
	}
	require.EqualValues(x.t, info.Size, n)
	return data[:n], nil
}

func (x fixture) holds(name string, want []byte) {
	x.t.Helper()
	got, err := x.read(name)
	require.NoError(x.t, err)
	require.Equal(x.t, len(want), len(got))
	require.True(x.t, bytes.Equal(want, got), "%s differs", name)
}

func (x fixture) storedPath(name string) string {
	return filepath.Join(x.store.Path(), ".agentfs", "files", name)
}

func (x fixture) storedForm(name string) []byte {
	data, err := os.ReadFile(x.storedPath(name))
	require.NoError(x.t, err)
	return data
}

func (x fixture) reports() map[string]files.Report {
	found, err := files.Reports(x.t.Context(), x.store)
	require.NoError(x.t, err)
	return found
}

// image returns the base64 of size bytes that depend on the seed.
func image(seed byte, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return base64.StdEncoding.EncodeToString(data)
}

func line(text string) []byte { return []byte(`{"role":"user","data":"` + text + "\"}\n") }

// content returns a few lines with strings that do and do not become blobs.
func content(r *rand.Rand) (data []byte) {
	for range 1 + r.IntN(3) {
		text := image(byte(r.IntN(3)), []int{5, 767, 768, 3500, 4096, 20_000, 20_001, 20_002}[r.IntN(8)])
		switch r.IntN(8) {
		case 0:
			text = "data:image/png;base64," + text
		case 1:
			text = text[1:]
		case 2:
			text += text
		case 3: // starts like another
			at := r.IntN(len(text))
			text = text[:at] + "x" + text[at+1:]
		}
		data = append(data, line(text)...)
	}
	return data
}

func overwrite(data, p []byte, off int) []byte {
	data = resized(data, max(len(data), off+len(p)))
	copy(data[off:], p)
	return data
}

func resized(data []byte, size int) []byte {
	return append(slices.Clone(data[:min(size, len(data))]), make([]byte, max(0, size-len(data)))...)
}

// edit is a write, or with no data a truncation to off.
type edit struct {
	data []byte
	off  int
}

func (e edit) on(data []byte) []byte {
	if e.data == nil {
		return resized(data, e.off)
	}
	return overwrite(data, e.data, e.off)
}

func (e edit) do(f *files.File) error {
	if e.data == nil {
		return f.Ftruncate(context.Background(), int64(e.off))
	}
	_, err := f.WriteAt(e.data, int64(e.off))
	return err
}

// edits returns one random change to a file of the given size, in pieces.
func edits(r *rand.Rand, size int) (list []edit) {
	off := size
	switch r.IntN(12) {
	case 0:
		return []edit{{off: r.IntN(size + 5000)}}
	case 1:
		return []edit{{off: max(0, size-r.IntN(100))}}
	case 2:
		return []edit{{off: r.IntN(2) * r.IntN(size/8+1)}}
	case 3, 4:
		return []edit{{[]byte("patch"), r.IntN(size + 1)}}
	case 5, 6:
		off = r.IntN(size + 5000)
	case 7:
		return []edit{{bytes.Repeat([]byte("text "), 1+r.IntN(20_000)), r.IntN(size/4 + 1)}}
	}
	for data := content(r); len(data) > 0; {
		n := min(len(data), 1+r.IntN([]int{30, 8000, 90_000}[r.IntN(3)]))
		list, data, off = append(list, edit{data[:n], off}), data[n:], off+n
	}
	return list
}

func TestRandomEditsThroughTwoTrees(t *testing.T) {
	for seed := range uint64(6) {
		r := rand.New(rand.NewPCG(seed, 0))
		x := newTree(t)
		trees := []fixture{x, x.again()}
		handles := []*files.File{trees[0].open("t.jsonl"), trees[1].open("t.jsonl")}
		var want []byte
		for step := range 250 {
			for _, e := range edits(r, len(want)) {
				require.NoError(t, e.do(handles[r.IntN(2)]))
				want = e.on(want)
			}
			if seed%2 == 1 && r.IntN(8) == 0 {
				trees[r.IntN(2)].compact()
			}
			trees[r.IntN(2)].holds("t.jsonl", want)
			if step%25 == 0 {
				x.again().holds("t.jsonl", want)
				report := x.reports()["files/t.jsonl"]
				require.NoError(t, report.Err)
				require.False(t, report.Torn)
			}
		}
	}
}
