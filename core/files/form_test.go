package files_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"agentfs/core/blobstore"
	"agentfs/core/files"
	"agentfs/core/store"
)

func TestWhatBecomesABlob(t *testing.T) {
	big := image(1, 30_001)
	for name, c := range map[string]struct {
		file, text string
		blobs      int
	}{
		"bare":               {"a.jsonl", big, 1},
		"data URL":           {"a.jsonl", "data:image/png;base64," + big, 1},
		"in nested JSON":     {"a.jsonl", `{\"x\":\"` + big + `\"}`, 1},
		"temporary name":     {".a.jsonl.tmp", big, 1},
		"other name":         {"a.json", big, 0},
		"unpadded":           {"a.jsonl", strings.TrimRight(big, "="), 0},
		"stray bits":         {"a.jsonl", big[:len(big)-3] + "B==", 0},
		"padding inside":     {"a.jsonl", big + big, 0},
		"padding at a step":  {"a.jsonl", image(1, 98_303) + big, 0},
		"less than a block":  {"a.jsonl", image(1, 825), 0},
		"short but repeated": {"a.jsonl", strings.Repeat(image(1, 825)+" ", 5), 1},
		"too short":          {"a.jsonl", strings.Repeat(image(1, 765)+" ", 50), 0},
		"just long enough":   {"a.jsonl", strings.Repeat(image(1, 768)+" ", 50), 1},
	} {
		for _, step := range []int{7, 1000, 8192, 1 << 21} {
			t.Run(fmt.Sprint(name, " ", step), func(t *testing.T) {
				x := newTree(t)
				x.put(c.file, line(c.text), step)
				x.again().holds(c.file, line(c.text))
				assert.Len(t, x.reports()["files/"+c.file].Blobs, c.blobs)
			})
		}
	}
}

// The second string starts like the first, which is a blob by then.
func TestStringsWithOneStart(t *testing.T) {
	first := image(1, 60_000)
	for name, c := range map[string]struct {
		second string
		blobs  int
	}{
		"same":        {first, 1},
		"shorter":     {first[:40_000], 2},
		"longer":      {first + first, 2},
		"differs":     {first[:50_000] + "xxxx" + first[50_004:], 2},
		"not aligned": {first[:40_001], 1},
	} {
		for _, step := range []int{5000, len(line(first)) - 3} {
			x := newTree(t)
			x.put("a.jsonl", line(first), step)
			x.put("a.jsonl", line(c.second), step)
			x.again().holds("a.jsonl", slices.Concat(line(first), line(c.second)))
			assert.Len(t, x.reports()["files/a.jsonl"].Blobs, c.blobs, name)
		}
	}
}

func TestDamagedBlobIsRepairedByItsContent(t *testing.T) {
	x := newTree(t)
	data := line(image(1, 60_000))
	x.put("a.jsonl", data, 9000)
	for h := range x.reports()["files/a.jsonl"].Blobs {
		path := x.store.State().Path("files-blobs/" + h.String())
		blob, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(path, overwrite(blob, make([]byte, 4096), 30_000), 0o600))
	}
	x.put("b.jsonl", data, 9000)
	x.holds("a.jsonl", data)
	x.holds("b.jsonl", data)
}

func TestDiskUseAndItsEstimate(t *testing.T) {
	var data []byte
	for i := range 60 {
		data = slices.Concat(data, line(strings.Repeat("some words ", 3000)), line(image(byte(i%3), 250_000)))
	}
	x := newTree(t)
	for part := range slices.Chunk(data, 128<<10) { // a new process for each write
		x.again().put("a.jsonl", part, len(part))
	}
	x.holds("a.jsonl", data)
	disk, err := files.Usage(t.Context(), x.store, ".")
	require.NoError(t, err)
	assert.InEpsilon(t, 60*33_000+3*250_000, disk, 0.015)
	assert.NotContains(t, string(x.storedForm("a.jsonl")), "\x00", "grep would take it for binary")

	more := prose(1, 60_000)
	x.put("a.jsonl", more, 1<<20)
	x.compact()
	disk, err = files.Usage(t.Context(), x.store, ".")
	require.NoError(t, err)
	var estimate files.Estimate
	require.NoError(t, estimate.Add("a.jsonl", int64(len(data)+len(more)), bytes.NewReader(slices.Concat(data, more))))
	assert.InEpsilon(t, disk, estimate.Disk, 0.1)
}

func TestStoredFormAsContent(t *testing.T) {
	x := newTree(t)
	x.put("a.jsonl", slices.Concat(line(image(1, 30_000)), line("hello")), 5000)
	form := x.storedForm("a.jsonl")
	for _, step := range []int{1, 10, 1 << 20} {
		for _, name := range []string{fmt.Sprint(step), fmt.Sprint(step, ".jsonl")} {
			x.put(name, form, step)
			x.again().holds(name, form)
		}
	}
	// An ordinary file may also come to start that way later, under a second handle.
	for _, size := range []int{20, 164, 165, 90_000} {
		name := fmt.Sprint("late", size)
		want := resized(slices.Concat([]byte("?"), form[1:], line(image(2, 50_000))), size)
		x.put(name, want, size)
		other := x.again().open(name)
		require.NoError(t, edit{form[:1], 0}.do(x.open(name)))
		tail := line(image(3, 50_000))
		_, err := other.Append(tail)
		require.NoError(t, err)
		x.again().holds(name, slices.Concat(form[:1], want[1:], tail))
		assert.False(t, x.reports()["files/"+name].Transcript)
		assert.Empty(t, x.reports()["files/"+name].Blobs)
	}
}

func TestKindSurvivesNamesAndCopies(t *testing.T) {
	x := newTree(t)
	x.put("a.jsonl", nil, 1)
	x.put("b", nil, 1)
	require.NoError(t, x.Link("a.jsonl", "link"))
	require.NoError(t, x.Rename("b", "a.jsonl", store.Replace))
	copied := filepath.Join(t.TempDir(), "copy")
	require.NoError(t, exec.Command("cp", "-R", x.store.Path(), copied).Run())
	y := openTree(t, copied, store.Options{})
	data := line(image(1, 30_000))
	y.put("link", data, 9000)
	y.put("a.jsonl", data, 9000)
	assert.Len(t, y.reports()["files/link"].Blobs, 1)
	assert.True(t, bytes.Equal(data, y.storedForm("a.jsonl")))
}

func TestOverwritesCostTheirOwnSize(t *testing.T) {
	syncs := 0
	x := openTree(t, t.TempDir(), store.Options{Intercept: func(op, _ string) error {
		if op == "sync" {
			syncs++
		}
		return nil
	}})
	want := slices.Concat(line(strings.Repeat("text ", 100_000)), line(image(1, 30_000)))
	x.put("a.jsonl", want, 1<<20)
	f := x.open("a.jsonl")
	syncs = 0
	for i := range 5000 {
		title := fmt.Appendf(nil, "%256d", i)
		require.NoError(t, edit{title, 0}.do(f))
		copy(want, title)
	}
	x.again().holds("a.jsonl", want)
	assert.InDelta(t, 2, syncs/4, 1, "compactions")
	assert.Less(t, len(x.storedForm("a.jsonl")), 1_200_000)

	require.NoError(t, f.Ftruncate(t.Context(), 1000))
	assert.Less(t, len(x.storedForm("a.jsonl")), 2000)
	assert.Empty(t, x.reports()["files/a.jsonl"].Blobs)
}

func TestHoles(t *testing.T) {
	x := newTree(t)
	f := x.open("a.jsonl")
	_, err := f.WriteAt([]byte("far"), 1<<50)
	require.NoError(t, err)
	require.NoError(t, f.Ftruncate(t.Context(), 1<<60))
	got := []byte("?????")
	_, err = x.again().open("a.jsonl").ReadAt(got, 1<<50-1)
	require.NoError(t, err)
	assert.Equal(t, "\x00far\x00", string(got))
	data, _ := f.Lseek(t.Context(), 0, unix.SEEK_DATA)
	hole, _ := f.Lseek(t.Context(), data, unix.SEEK_HOLE)
	assert.Equal(t, []int64{1 << 50, 1<<50 + 3}, []int64{data, hole})
	_, err = f.Lseek(t.Context(), hole, unix.SEEK_DATA)
	assert.ErrorIs(t, err, syscall.ENXIO)
	_, err = f.WriteAt([]byte("x"), 1<<62)
	assert.ErrorIs(t, err, syscall.EFBIG)
	assert.Less(t, len(x.storedForm("a.jsonl")), 512)
}

func TestUnlinkedFileKeepsItsBlobsWhileOpen(t *testing.T) {
	x := newTree(t)
	x.put("a.jsonl", line(image(1, 30_000)), 9000)
	x.put("b.jsonl", line(image(2, 30_000)), 9000)
	x.put("c", nil, 1)
	named := func() (blobs []blobstore.Hash) {
		for _, r := range x.reports() {
			assert.False(t, r.Leftover)
			for h := range r.Blobs {
				blobs = append(blobs, h)
			}
		}
		return blobs
	}
	a, b := x.open("a.jsonl"), x.open("b.jsonl")
	require.NoError(t, x.again().Unlink("a.jsonl"))
	require.NoError(t, x.again().Rename("c", "b.jsonl", store.Replace))
	_, err := a.Append(line(image(3, 30_000)))
	require.NoError(t, err)
	assert.Len(t, named(), 3)
	info, err := a.Stat(t.Context())
	require.NoError(t, err)
	assert.Zero(t, info.Links)
	require.NoError(t, a.Close())
	require.NoError(t, b.Close())
	assert.Empty(t, named())
}

func TestLinksAreNeverFollowed(t *testing.T) {
	x := newTree(t)
	outside := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(outside, "f"), nil, 0o600))
	for name, target := range map[string]string{"out": outside, "up": "..", "f": filepath.Join(outside, "f")} {
		require.NoError(t, x.Symlink(target, name))
	}
	mode := uint32(0o777)
	for _, name := range []string{"out/f", "out/new", "up/format.json", "../format.json", "f"} {
		_, err := x.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o600)
		assert.Error(t, err, name)
		_ = x.SetAttr(name, files.Change{Mode: &mode}) // macOS has modes for links
	}
	_, err := x.ReadDir("out")
	assert.Error(t, err)
	info, err := os.Stat(filepath.Join(outside, "f"))
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, info.Mode())
	assert.NoFileExists(t, filepath.Join(outside, "new"))
}

// sample is a transcript of three records.
func sample() []byte {
	return slices.Concat(line("one"), line(image(1, 8100)), line("two"), line(image(2, 8100)), line("three"))
}

// A power cut can leave the stored file shorter than its records say.
func TestTornFileIsAPrefixAndMends(t *testing.T) {
	x := newTree(t)
	want := sample()
	x.put("a.jsonl", want, 5000)
	form := x.storedForm("a.jsonl")
	for size := 164; size < len(form); size += 7 {
		require.NoError(t, os.WriteFile(x.storedPath("a.jsonl"), form[:size], 0o600))
		assert.True(t, x.reports()["files/a.jsonl"].Torn)
		y := x.again()
		got, err := y.read("a.jsonl")
		require.NoError(t, err)
		require.True(t, bytes.HasPrefix(want, got))
		y.put("a.jsonl", want[len(got):], 5000)
		x.again().holds("a.jsonl", want)
		assert.False(t, x.reports()["files/a.jsonl"].Torn)
	}
}

func TestLaterVersionIsRefused(t *testing.T) {
	x := newTree(t)
	require.NoError(t, os.WriteFile(x.storedPath("a.jsonl"), []byte("%agentfs-files-v4\nsomething new"), 0o600))
	_, err := x.read("a.jsonl")
	assert.ErrorContains(t, err, `version "4"`)
	assert.NoError(t, x.Unlink("a.jsonl"))
}

// testdata/v1 was written by version 1, and every later one must read it.
func TestVersion1(t *testing.T) {
	x := openTree(t, "testdata/v1", store.Options{ReadOnly: true})
	want := overwrite(resized(sample()[:20_000], 21_000), []byte("patch"), 5000)
	x.holds("edited.jsonl", want)
	x.holds("appended.jsonl", sample())
	x.holds("lookalike", x.storedForm("appended.jsonl"))
}

func FuzzStoredForm(f *testing.F) {
	for _, name := range []string{"appended.jsonl", "edited.jsonl", "lookalike"} {
		form, err := os.ReadFile("testdata/v1/.agentfs/files/" + name)
		require.NoError(f, err)
		f.Add(form)
	}
	x := newTree(f)
	x.put("blobs.jsonl", slices.Concat(sample(), bytes.Repeat(line("again"), 200)), 1<<20)
	x.compact()
	x.put("blobs.jsonl", line("more"), 100)
	f.Add(x.storedForm("blobs.jsonl"))
	f.Fuzz(func(t *testing.T, form []byte) {
		x := openTree(t, x.store.Path(), store.Options{})
		for _, name := range []string{"content", "content.jsonl"} {
			_ = x.Unlink(name)
			x.put(name, form, 1+len(form)/3)
			x.holds(name, form)
		}

		require.NoError(t, os.WriteFile(x.storedPath("form"), form, 0o600))
		x.reports()
		file := x.open("form")
		if _, err := file.ReadAt(make([]byte, 1<<16), 0); err != nil && err != io.EOF { //nolint:errorlint // io.ReaderAt returns it bare
			require.ErrorIs(t, err, syscall.EIO)
		}
		if _, err := file.Append([]byte("end")); err != nil {
			require.ErrorIs(t, err, syscall.EIO)
			return
		}
		again := x.again().open("form")
		info, err := again.Stat(t.Context())
		require.NoError(t, err)
		end := make([]byte, 3)
		_, err = again.ReadAt(end, info.Size-3)
		require.NoError(t, err)
		require.Equal(t, "end", string(end))
	})
}
