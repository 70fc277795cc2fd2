package files_test

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/core/blobstore"
	"agentfs/core/files"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// cold is again, for a test that makes too many trees to open the store for each.
func (x fixture) cold() fixture { return treeIn(x.t, x.store) }

func (x fixture) setStoredForm(name string, form []byte) {
	require.NoError(x.t, os.WriteFile(x.storedPath(name), form, 0o600))
}

func (x fixture) faults(name string) []transcript.Fault {
	x.t.Helper()
	faults, err := x.storedTranscript(name).Check(x.t.Context(), func(blobstore.Hash) string { return "" })
	require.NoError(x.t, err)
	return faults
}

// readable returns what reads up to the end or the first error.
func (x fixture) readable(name string) ([]byte, error) {
	f, err := x.Export(x.t.Context(), name)
	require.NoError(x.t, err)
	defer f.Close()
	return io.ReadAll(io.NewSectionReader(f, 0, 1<<40))
}

// repair returns the lines of want that are lost, and checks that no other is changed.
func (x fixture) repair(name string, want []byte) (lost int) {
	x.t.Helper()
	damaged := x.storedForm(name)
	r, err := x.Repair(x.t.Context(), name)
	require.NoError(x.t, err)
	kept, err := os.ReadFile(filepath.Join(x.store.Path(), r.Original))
	require.NoError(x.t, err)
	require.True(x.t, bytes.Equal(damaged, kept))
	require.Empty(x.t, x.cold().faults(name))
	got, err := x.cold().read(name)
	require.NoError(x.t, err)
	for line := range bytes.Lines(want) {
		var found bool
		if got, found = bytes.CutPrefix(got, line); !found {
			lost++
		}
	}
	require.Zero(x.t, len(got), "a line that was never written: %.200q", got)
	if lost > 0 {
		require.NotContains(x.t, r.Outcome, "nothing is lost")
	}
	return lost
}

var recordLines = regexp.MustCompile(`\n#[A-Za-z0-9+/]{42}([A-Za-z0-9+/]{56})?\n`)

func TestOneWrongStructuralByteLosesNothing(t *testing.T) {
	for _, compressed := range []bool{false, true} {
		x := newTree(t)
		want := slices.Concat(sample(), prose(1, 120))
		x.put("a.jsonl", want, 5000)
		if compressed {
			require.Len(t, x.compact(), 1)
			x.put("a.jsonl", line(image(3, 8100)), 5000)
			want = append(want, line(image(3, 8100))...)
		}
		form, blobs := x.storedForm("a.jsonl"), x.reports()["files/a.jsonl"].Blobs
		ranges := append(recordLines.FindAllIndex(form, -1), []int{0, 18})
		if compressed { // the header of the skippable frame, and the table
			ranges[1] = []int{ranges[1][0] - 8, bytes.Index(form, []byte("\n%agentfs-parity"))}
		}
		for _, r := range ranges {
			for at := r[0]; at < r[1]; at++ {
				bad := slices.Clone(form)
				bad[at] ^= 1 << (at % 8)
				x.setStoredForm("a.jsonl", bad)
				y := x.cold()
				y.holds("a.jsonl", want)
				named, err := y.storedTranscript("a.jsonl").Blobs(t.Context())
				require.NoError(t, err)
				require.Equal(t, blobs, named)
				require.Len(t, y.faults("a.jsonl"), 1, "offset %d", at)
				y.put("a.jsonl", line("more"), 100)
				if at%40 == 0 {
					require.Zero(t, y.repair("a.jsonl", append(slices.Clone(want), line("more")...)))
				}
			}
		}
	}
}

func TestADamagedFrameFailsOnlyItsOwnReads(t *testing.T) {
	x := newTree(t)
	want := prose(1, 60_000)
	x.put("a.jsonl", want, 1<<20)
	x.compact()
	form := x.storedForm("a.jsonl")
	form[len(form)/2] ^= 4
	x.setStoredForm("a.jsonl", form)
	y := x.cold()
	got, err := y.readable("a.jsonl")
	require.ErrorIs(t, err, syscall.EIO)
	assert.True(t, bytes.HasPrefix(want, got))
	assert.InDelta(t, 3<<19, len(got), 200)
	assert.Contains(t, y.faults("a.jsonl")[0].Detail, "damaged frame")
	version := y.version("a.jsonl")
	text, err := io.ReadAll(io.NewSectionReader(transcript.ReaderAt(t.Context(), y.open("a.jsonl").PreadText), 0, version.TextSize))
	require.NoError(t, err)
	start, end := bytes.IndexByte(text, 0), bytes.LastIndexByte(text, 0)+1
	assert.True(t, start == len(got) && bytes.Equal(text[end:], want[end:]), "the text view goes on after the damage")
	y.put("a.jsonl", line("more"), 100)
	assert.True(t, x.cold().onlyGrew("a.jsonl", version))
	assert.Zero(t, y.repair("a.jsonl", append(slices.Clone(want), line("more")...)))
}

// Each sector is zeroed in turn. In a plain file that costs the lines in it.
func TestAZeroedSectorCostsItsLines(t *testing.T) {
	x := newTree(t)
	want := slices.Concat(prose(1, 20), line(image(1, 8100)), prose(2, 30), line(image(2, 8100)), prose(3, 30))
	x.put("a.jsonl", want, 5000)
	form := x.storedForm("a.jsonl")
	for _, r := range recordLines.FindAllIndex(form, -1)[1:] {
		bad := slices.Clone(form)
		clear(bad[r[0]/512*512:][:512])
		x.setStoredForm("a.jsonl", bad)
		y := x.cold()
		got, err := y.readable("a.jsonl")
		require.ErrorIs(t, err, syscall.EIO)
		got, _, _ = bytes.Cut(got, []byte{0})
		assert.True(t, bytes.HasPrefix(want, got))
		_, err = y.storedTranscript("a.jsonl").Blobs(t.Context())
		require.ErrorIs(t, err, syscall.EIO, "a sweep would take its blobs")
		require.Equal(t, transcript.DamagedFile, y.faults("a.jsonl")[0].Kind)

		x.setStoredForm("b.jsonl", bad)
		x.cold().put("b.jsonl", line("more"), 100)
		assert.Contains(t, string(x.storedForm("b.jsonl")), string(line("more")))
		lost, _ := x.cold().Repair(t.Context(), "a.jsonl")
		got, err = x.cold().read("a.jsonl")
		require.NoError(t, err)
		assert.GreaterOrEqual(t, bytes.Count(got, []byte("\n")), 82-11, lost.Outcome)
	}
}

func TestACompressedFileWithoutItsStartOrItsEnd(t *testing.T) {
	x := newTree(t)
	want := slices.Concat(prose(1, 30_000), sample(), prose(2, 20_000))
	x.put("a.jsonl", want, 1<<20)
	x.compact()
	form := x.storedForm("a.jsonl")
	table := recordLines.FindAllIndex(form, -1)[1]

	x.setStoredForm("a.jsonl", overwrite(form, make([]byte, 40_000), 0))
	require.Len(t, x.cold().faults("a.jsonl"), 1)
	assert.InDelta(t, 22_000, x.cold().repair("a.jsonl", want), 3000, "the first frame")
	for _, bad := range [][]byte{form[:table[0]], form[:table[1]+5], overwrite(form, []byte("garbage"), table[0]+9), overwrite(form, make([]byte, 40), 10)} {
		x.setStoredForm("a.jsonl", bad)
		require.NotEmpty(t, x.cold().faults("a.jsonl"))
		assert.Zero(t, x.cold().repair("a.jsonl", want))
	}
}

func TestARenamedTranscriptWithoutItsStartKeepsItsBlobs(t *testing.T) {
	x := newTree(t)
	want := slices.Concat(prose(1, 20), sample())
	x.put("a.jsonl", want, 5000)
	require.NoError(t, x.Rename("a.jsonl", "a.bak", store.Replace))
	x.setStoredForm("a.bak", overwrite(x.storedForm("a.bak"), make([]byte, 512), 0))
	assert.ErrorContains(t, x.reports()["files/a.bak"].Err, "header is damaged")
	assert.Less(t, x.cold().repair("a.bak", want), 10)
}

func TestZerosInAnOrdinaryFileAreNoDamage(t *testing.T) {
	x := newTree(t)
	zeros, private := append(make([]byte, 600), "end"...), uint32(0o600)
	for name, steps := range map[string]func(name string){
		"renamed": func(name string) {
			x.put(name, zeros, 100)
			require.NoError(t, x.Rename(name, name+".jsonl", store.Replace))
		},
		"linked": func(name string) { x.put(name, zeros, 100); require.NoError(t, x.Link(name, name+".jsonl")) },
		"overwritten": func(name string) {
			x.put(name, []byte("x"), 1)
			require.NoError(t, x.Rename(name, name+".jsonl", store.Replace))
			require.NoError(t, edit{zeros, 0}.do(x.open(name+".jsonl")))
		},
	} {
		steps(name)
		require.NoError(t, x.SetAttr(name+".jsonl", files.Change{Mode: &private}))
		x.cold().holds(name+".jsonl", zeros)
		assert.Empty(t, x.faults(name+".jsonl"))
	}
}

func TestATranscriptThatAPowerCutEmptiedIsStillOne(t *testing.T) {
	x := newTree(t)
	x.put("a.jsonl", nil, 1)
	x.setStoredForm("a.jsonl", nil)
	x.cold().put("a.jsonl", sample(), 5000)
	x.holds("a.jsonl", sample())
	assert.Len(t, x.reports()["files/a.jsonl"].Blobs, 2)
}

func TestAMissingBlobReadsAsItsReference(t *testing.T) {
	picture := image(1, 30_000)
	for name, spoil := range map[string]func(path string) error{
		"gone":  os.Remove,
		"short": func(path string) error { return os.Truncate(path, 100) },
		"one bit": func(path string) error {
			blob, _ := os.ReadFile(path)
			blob[20_000] ^= 1
			return os.WriteFile(path, blob, 0o600)
		},
		"wrong": func(path string) error { return os.WriteFile(path, make([]byte, 30_000), 0o600) },
	} {
		x := newTree(t)
		x.put("a.jsonl", line(picture), 9000)
		x.holds("a.jsonl", line(picture))
		var hash blobstore.Hash
		for hash = range x.reports()["files/a.jsonl"].Blobs {
			require.NoError(t, spoil(x.store.State().Path("files-blobs/"+hash.String())))
		}
		f := x.open("a.jsonl")
		got, err := io.ReadAll(io.NewSectionReader(f, 0, 1<<20))
		require.NoError(t, err)
		assert.Equal(t, string(line("blob:sha256:"+hash.String()+strings.Repeat(" ", len(picture)-76))), string(got), name)
		assert.Equal(t, []blobstore.Hash{hash}, f.MissingBlobs())
		require.NoError(t, f.Close())

		x.put("b.jsonl", line(picture), 9000)
		x.holds("a.jsonl", line(picture))
	}
}
