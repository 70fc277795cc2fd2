package files_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/core/store"
)

// A kill leaves the stored file as it is between two disk operations. Each such
// state must present the content before the edit or after it.
func TestEveryMomentOfAnEditIsWhole(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	var check func()
	x := openTree(t, t.TempDir(), store.Options{Intercept: func(_, name string) error {
		if check != nil && name == ".agentfs/files/t.jsonl" {
			check()
		}
		return nil
	}})
	f := x.open("t.jsonl")
	var before, after []byte
	compactions := 0
	check = func() {
		require.NoError(t, os.WriteFile(x.storedPath("killed"), x.storedForm("t.jsonl"), 0o600))
		st, err := store.Open(x.store.Path(), store.Options{})
		require.NoError(t, err)
		defer st.Close()
		y := treeIn(t, st)
		got, err := y.read("killed")
		require.NoError(t, err)
		require.True(t, bytes.Equal(got, before) || bytes.Equal(got, after))
		y.put("killed", []byte("more"), 4)
		y.holds("killed", append(got, "more"...))
		require.NoError(t, y.Unlink("killed"))
	}
	for range 120 {
		for _, e := range edits(r, len(before)) {
			after = e.on(before)
			stored := len(x.storedForm("t.jsonl"))
			require.NoError(t, e.do(f))
			if len(after) > 0 && len(x.storedForm("t.jsonl")) < stored-60_000 {
				compactions++
			}
			before = after
		}
	}
	assert.Positive(t, compactions)
}

func TestFailedEditChangesNothing(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	failing := false
	x := openTree(t, t.TempDir(), store.Options{Intercept: func(op, _ string) error {
		if failing && op != "stat" && r.IntN(5) == 0 {
			return syscall.ENOSPC
		}
		return nil
	}})
	f := x.open("t.jsonl")
	var want []byte
	failures := 0
	for range 300 {
		for _, e := range edits(r, len(want)) {
			failing = true
			err := e.do(f)
			if failing = false; err != nil {
				require.ErrorIs(t, err, syscall.ENOSPC)
				failures++
				x.holds("t.jsonl", want)
				require.NoError(t, e.do(f))
			}
			want = e.on(want)
		}
		x.holds("t.jsonl", want)
	}
	x.again().holds("t.jsonl", want)
	assert.Greater(t, failures, 100)
}

func TestSyncOrder(t *testing.T) {
	var steps []string
	watch := store.Options{Intercept: func(op, name string) error {
		base := path.Base(name)
		if len(base) == 64 {
			base = "blob"
		}
		if op == "sync" || (op == "write" || op == "rename") && strings.HasPrefix(name, ".agentfs/files/") {
			steps = append(steps, op+" "+base)
		}
		return nil
	}}
	during := func(do func()) string {
		steps = nil
		do()
		return strings.Join(steps, ", ")
	}
	x := openTree(t, t.TempDir(), watch)
	x.put("old", line("old"), 100)
	x.put("first.jsonl", line(image(0, 30_000)), 9000)
	f := x.open("a.jsonl")
	sync := func() { require.NoError(t, f.Fsync(t.Context())) }

	assert.NotContains(t, during(func() { x.put("a.jsonl", line(image(1, 30_000)), 9000) }), "sync")
	assert.Equal(t, "sync blob, sync files-blobs, sync a.jsonl", during(sync))
	assert.Equal(t, "sync a.jsonl", during(sync))

	// Half an image is synced as text. Whoever completes it must not overwrite
	// that text before the blob, and the record that names it, are on the disk.
	data := line(image(2, 30_000))
	x.put("a.jsonl", data[:9000], 9000)
	sync()
	other := openTree(t, x.store.Path(), watch)
	assert.Regexp(t, "^sync blob, sync files-blobs, write a.jsonl, sync a.jsonl, write ",
		during(func() { other.put("a.jsonl", data[9000:], 1<<20) }))

	assert.Equal(t, "sync blob, sync files-blobs, sync first.jsonl, rename old",
		during(func() { require.NoError(t, x.Rename("first.jsonl", "old", store.Replace)) }))
}
