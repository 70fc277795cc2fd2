package blobstore_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"agentfs/core/blobstore"
	"agentfs/core/store"
)

func Example() {
	dir, _ := os.MkdirTemp("", "store")
	defer os.RemoveAll(dir)
	st, _ := store.Open(dir, store.Options{})
	defer st.Close()

	blobs := blobstore.New(st)
	hash, _ := blobs.Put([]byte("hello"))
	f, _ := blobs.Open(hash)
	defer f.Close()
	content, _ := io.ReadAll(f)
	fmt.Println(hash.String()[:12], string(content))
	// Output: 2cf24dba5fb0 hello
}

func open(t *testing.T, intercept func(op, path string) error) (*blobstore.Store, string) {
	st, err := store.Open(t.TempDir(), store.Options{Intercept: intercept})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, st.Close()) })
	return blobstore.New(st), filepath.Join(st.Path(), "blobs")
}

func contents(t *testing.T, dir string) map[string]string {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	found := map[string]string{}
	for _, e := range entries {
		data, err := os.ReadFile(filepath.Join(dir, e.Name()))
		require.NoError(t, err)
		found[e.Name()] = string(data)
	}
	return found
}

func named(blobs ...string) map[string]string {
	want := map[string]string{}
	for _, data := range blobs {
		want[blobstore.Sum([]byte(data)).String()] = data
	}
	return want
}

func TestPutRepairsDamage(t *testing.T) {
	for _, size := range []int{100, 300_000} {
		data := bytes.Repeat([]byte("x"), size)
		wrong := bytes.Clone(data)
		wrong[size/3] = 0
		blobs, dir := open(t, nil)
		for _, damaged := range [][]byte{nil, data[:size/2], wrong, append(bytes.Clone(data), 'x')} {
			require.NoError(t, os.WriteFile(filepath.Join(dir, blobstore.Sum(data).String()), damaged, 0o600))
			_, err := blobs.Put(data)
			require.NoError(t, err)
			require.Equal(t, named(string(data)), contents(t, dir))
		}
		require.EqualValues(t, 4, blobs.Repairs())
	}
}

func TestPutTellsLookalikesApart(t *testing.T) {
	blobs, dir := open(t, nil)
	first := bytes.Repeat([]byte("x"), 100_000)
	second := bytes.Clone(first)
	second[20_000] = 'y'
	for _, data := range [][]byte{first, second, first} {
		h, err := blobs.Put(data)
		require.NoError(t, err)
		require.Equal(t, blobstore.Sum(data), h)
	}
	require.Equal(t, named(string(first), string(second)), contents(t, dir))
}

func TestPutFailsCleanlyAtEachStep(t *testing.T) {
	for _, size := range []int{100, 300_000} {
		for _, step := range []string{"create", "write", "rename"} {
			failing := ""
			blobs, dir := open(t, func(op, _ string) error {
				if op == failing {
					return syscall.ENOSPC
				}
				return nil
			})
			data := bytes.Repeat([]byte("x"), size)
			failing = step
			_, err := blobs.Put(data)
			require.ErrorIs(t, err, syscall.ENOSPC, step)
			require.Empty(t, contents(t, dir), step)

			failing = ""
			_, err = blobs.Put(data)
			require.NoError(t, err)
			require.Equal(t, named(string(data)), contents(t, dir))
		}
	}
}

func TestUploadTakesBackOnlyItsOwnPrefixes(t *testing.T) {
	blobs, dir := open(t, nil)
	_, err := blobs.Put([]byte("a"))
	require.NoError(t, err)
	upload, err := blobs.NewUpload(nil)
	require.NoError(t, err)
	defer upload.Close()
	for i, c := range []byte("abcd") {
		_, err = upload.WriteAt([]byte{c}, int64(i))
		require.NoError(t, err)
		_, err = upload.Publish()
		require.NoError(t, err)
		if c == 'b' {
			_, err = blobs.Put([]byte("ab"))
			require.NoError(t, err)
		}
	}
	require.Equal(t, named("a", "ab", "abcd"), contents(t, dir))
}
