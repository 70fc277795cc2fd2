package files_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/core/files"
	"agentfs/core/store"
)

// prose returns numbered lines that compress about as a transcript does.
func prose(seed uint64, lines int) (text []byte) {
	r := rand.New(rand.NewPCG(seed, 0))
	words := strings.Fields("the file test passes fails because error returns value line reads writes a of to in")
	for n := range lines {
		text = fmt.Appendf(text, `{"n":%d,"text":"`, n)
		for range 5 + r.IntN(12) {
			text = append(append(text, words[r.IntN(len(words))]...), ' ')
		}
		text = append(text, "\"}\n"...)
	}
	return text
}

// compact returns the paths of what it has compressed.
func (x fixture) compact() (paths []string) {
	x.t.Helper()
	require.NoError(x.t, x.Compact(x.t.Context(), files.CompactOptions{}, func(c files.Compacted) {
		assert.NoError(x.t, c.Err)
		paths = append(paths, c.Path)
	}))
	return paths
}

// shown is Stat without what compression is allowed to change.
func (x fixture) shown(name string) files.Info {
	x.t.Helper()
	info, err := x.Stat(name)
	require.NoError(x.t, err)
	info.Blocks, info.Ctime, info.Atime = 0, time.Time{}, time.Time{}
	return info
}

func TestCompressionChangesNothingThatIsShown(t *testing.T) {
	x := newTree(t)
	want := slices.Concat(prose(1, 30_000), sample(), prose(2, 20_000))
	x.put("a.jsonl", want, 1<<20)
	x.put("small.jsonl", line("one"), 100)
	x.put("ordinary", want[:100_000], 1<<20)
	assert.Equal(t, 1, x.store.Format())
	require.NoError(t, x.Link("a.jsonl", "link"))
	open, before, version := x.open("a.jsonl"), x.shown("a.jsonl"), x.version("a.jsonl")
	x.holds("a.jsonl", want)

	assert.Equal(t, []string{"files/a.jsonl"}, x.again().compact())
	assert.Equal(t, 3, x.store.Format())
	assert.Less(t, len(x.storedForm("a.jsonl")), len(want)/4)
	for _, y := range []fixture{x, x.again()} {
		assert.Equal(t, before, y.shown("link"))
		assert.Equal(t, version, y.version("link"))
		y.holds("a.jsonl", want)
	}
	assert.Empty(t, x.compact())

	compressed := x.storedForm("a.jsonl")
	_, err := open.Append(line("more"))
	require.NoError(t, err)
	x.again().holds("a.jsonl", append(want, line("more")...))
	assert.True(t, x.shown("a.jsonl").Mtime.After(before.Mtime))
	frames := compressed[63 : len(compressed)-101]
	assert.True(t, bytes.HasPrefix(x.storedForm("a.jsonl")[63:], frames), "an append rewrote the frames")

	unpack := exec.Command("zstd", "-dcf")
	unpack.Stdin = bytes.NewReader(x.storedForm("a.jsonl")[63:])
	text, err := unpack.Output()
	require.NoError(t, err)
	assert.EqualValues(t, x.version("a.jsonl").TextSize, len(text))
	assert.True(t, bytes.HasPrefix(text, prose(1, 30_000)) && bytes.HasSuffix(text, append(prose(2, 20_000), line("more")...)))

	require.NoError(t, open.Ftruncate(t.Context(), 1000))
	x.again().holds("a.jsonl", want[:1000])
	assert.Less(t, len(x.storedForm("a.jsonl")), 2000)
}

func TestTimesOfACompressedFileCanBeSet(t *testing.T) {
	x := newTree(t)
	x.put("a.jsonl", prose(1, 500), 1<<20)
	require.Len(t, x.compact(), 1)
	when, mode := time.Unix(1_000_000_000, 5), uint32(0o400)
	require.NoError(t, x.SetAttr("a.jsonl", files.Change{Mtime: when}))
	require.NoError(t, x.SetAttr("a.jsonl", files.Change{Mode: &mode}))
	assert.Equal(t, when, x.again().shown("a.jsonl").Mtime)

	x.put("far.jsonl", prose(1, 500), 1<<20)
	require.NoError(t, x.SetAttr("far.jsonl", files.Change{Mtime: time.Unix(12_000_000_000, 0)}))
	before := x.shown("far.jsonl")
	require.Len(t, x.compact(), 1)
	assert.Equal(t, before, x.shown("far.jsonl"))
}

func TestOnlyIdleFilesAreCompressed(t *testing.T) {
	x := newTree(t)
	for _, name := range []string{"idle.jsonl", "busy.jsonl"} {
		x.put(name, prose(1, 500), 1<<20)
	}
	require.NoError(t, x.SetAttr("idle.jsonl", files.Change{Mtime: time.Now().Add(-2 * time.Hour)}))
	var paths []string
	require.NoError(t, x.Compact(t.Context(), files.CompactOptions{Idle: time.Hour}, func(c files.Compacted) { paths = append(paths, c.Path) }))
	assert.Equal(t, []string{"files/idle.jsonl"}, paths)
}

// Before each disk operation the stored file is copied, as a kill would leave it,
// and in one round for each operation that one fails, as on a full disk.
func TestEveryMomentOfACompressionIsWhole(t *testing.T) {
	want := slices.Concat(prose(1, 2000), sample())
	when := time.Unix(1_000_000_000, 7)
	for failAt, operations := 0, 1; failAt <= operations; failAt++ {
		var x fixture
		count, watching := 0, false
		check := func(name string) {
			y := x.again()
			y.holds(name, want)
			assert.Equal(t, when, y.shown(name).Mtime)
		}
		x = openTree(t, t.TempDir(), store.Options{Intercept: func(op, _ string) error {
			if !watching || op != "write" && op != "sync" && op != "create" {
				return nil
			}
			if count++; failAt == 0 {
				require.NoError(t, exec.Command("cp", "-p", x.storedPath("a.jsonl"), x.storedPath(".killed")).Run())
				check(".killed")
				if x.storedForm(".killed")[16] != '1' {
					assert.Equal(t, 3, x.again().store.Format())
				}
				y := x.again()
				y.put(".killed", []byte("more"), 4)
				y.holds(".killed", append(slices.Clone(want), "more"...))
				require.NoError(t, y.Unlink(".killed"))
			} else if count == failAt {
				return syscall.ENOSPC
			}
			return nil
		}})
		x.put("a.jsonl", want, 1<<20)
		require.NoError(t, x.SetAttr("a.jsonl", files.Change{Mtime: when}))
		watching = true
		require.NoError(t, x.Compact(t.Context(), files.CompactOptions{}, func(files.Compacted) {}))
		if watching = false; failAt == 0 {
			operations = count
			require.Greater(t, operations, 10)
		}
		check("a.jsonl")
		x.again().compact()
		check("a.jsonl")
		assert.Less(t, len(x.storedForm("a.jsonl")), len(want)/3, "after failure %d", failAt)
	}
}

func TestCompressionBesideAWriterAndReaders(t *testing.T) {
	x := newTree(t)
	want := prose(1, 30_000)
	start := len(want) / 2
	x.put("a.jsonl", want[:start], 1<<20)
	writer, reader, compactor := x.open("a.jsonl"), x.again().open("a.jsonl"), x.again()
	done := make(chan struct{})
	var others sync.WaitGroup
	repeat := func(do func()) {
		others.Go(func() {
			for {
				select {
				case <-done:
					return
				default:
					do()
				}
			}
		})
	}
	repeat(func() { compactor.compact(); time.Sleep(time.Millisecond) })
	repeat(func() {
		got, off := make([]byte, 50_000), rand.IntN(start-50_000)
		_, err := reader.ReadAt(got, int64(off))
		assert.NoError(t, err)
		assert.True(t, bytes.Equal(want[off:off+len(got)], got))
		time.Sleep(time.Millisecond)
	})
	for part := range slices.Chunk(want[start:], 50_000) {
		_, err := writer.Append(part)
		require.NoError(t, err)
		time.Sleep(rand.N(40 * time.Millisecond))
	}
	close(done)
	others.Wait()
	x.again().holds("a.jsonl", want)
}

func TestCompressNewKeepsHolesAndPartsOfImages(t *testing.T) {
	x := newTree(t)
	f, err := x.OpenFile("a.jsonl", os.O_WRONLY|os.O_CREATE, 0o600)
	require.NoError(t, err)
	defer f.Close()
	var want []byte
	for _, e := range []edit{{sample(), 9000}, {[]byte("patch"), 12_000}, {prose(1, 900), 60_000}, {off: 300_000}} {
		require.NoError(t, e.do(f))
		want = e.on(want)
	}
	require.NoError(t, f.CompressNew(t.Context()))
	assert.Less(t, len(x.storedForm("a.jsonl")), 20_000)
	x.again().holds("a.jsonl", want)
}

func TestDropHiddenLeavesNoOverwrittenText(t *testing.T) {
	x := newTree(t)
	text := slices.Concat(prose(1, 300), line("a secret"), prose(2, 300))
	at := bytes.Index(text, []byte("secret"))
	edits := map[string]edit{"overwritten.jsonl": {[]byte("------"), at}, "cut.jsonl": {off: at}}
	for _, compressed := range []bool{false, true} {
		for name := range edits {
			require.NoError(t, x.open(name).Ftruncate(t.Context(), 0))
			x.put(name, text, 1<<20)
		}
		if compressed {
			require.Len(t, x.compact(), 2)
		}
		for name, e := range edits {
			require.NoError(t, e.do(x.open(name)))
		}
		before := x.shown("cut.jsonl")
		require.NoError(t, x.again().DropHidden(t.Context()))
		assert.Equal(t, before, x.shown("cut.jsonl"))
		for name, e := range edits {
			x.holds(name, e.on(text))
			unpack := exec.Command("zstd", "-dcf")
			unpack.Stdin = bytes.NewReader(x.storedForm(name)[63:])
			stored, err := unpack.Output()
			require.NoError(t, err)
			assert.Contains(t, string(stored), `{"n":299,`)
			assert.NotContains(t, string(stored), "secret")
		}
	}
}
