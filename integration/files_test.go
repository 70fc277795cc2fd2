package integration

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

func assertFileHolds(t *testing.T, path string, want []byte) {
	t.Helper()
	got, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, len(want), len(got), path)
	assert.True(t, bytes.Equal(want, got), "%s differs", path)
}

func TestFilesWithEverydayTools(t *testing.T) {
	harness.AlsoPortable(t)
	m := harness.Mount(t, harness.Options{})
	require.NoError(t, os.WriteFile(filepath.Join(m.Work, "t.jsonl"), bytes.Repeat(screenshotLine(1, 300_000), 10), 0o640))
	m.Sh(`touch -t 200102030405 "$WORK/t.jsonl"; cp -p "$WORK/t.jsonl" files/; cp "$WORK/t.jsonl" files/fork.jsonl`)
	m.Remount()
	info, err := os.Stat(m.Path("files/t.jsonl"))
	require.NoError(t, err)
	assert.Equal(t, "-rw-r----- 2001", fmt.Sprint(info.Mode(), info.ModTime().Year()))
	m.Sh(`cmp files/t.jsonl "$WORK/t.jsonl"; cp files/fork.jsonl "$WORK/back"; cmp "$WORK/back" "$WORK/t.jsonl"`)
	m.Sh(`cmp <(tail -c 1001 files/t.jsonl) <(tail -c 1001 "$WORK/t.jsonl")`)
	assert.Less(t, len(m.Sh(`cat "$STORE"/.agentfs/files/*`)), 4000)
	m.Sh(`blob=$(ls "$STORE/.agentfs/files-blobs"); cmp "blobs/$blob" "$STORE/.agentfs/files-blobs/$blob"; test -z "$(ls "$STORE/blobs")"`)

	m.Sh(`printf '#!/bin/sh\necho ran' > files/script; chmod +x files/script; test "$(files/script)" = ran`)
	assert.Equal(t, "kept\n", m.Sh(`exec 3<>files/gone.jsonl 4<files/gone.jsonl; rm files/gone.jsonl; echo kept >&3; cat <&4`))
	assert.Contains(t, m.ShFails(`mkfifo files/fifo`), "not permitted")

	m.Sh(`rm "$STORE"/.agentfs/files-blobs/*; touch files/t.jsonl`) // or the kernel may still have the images
	assert.Equal(t, "10\n", m.Sh(`test "$(wc -c < files/t.jsonl)" = "$(wc -c < "$WORK/t.jsonl")"; grep -cE 'blob:sha256:[0-9a-f]{64} +"' files/t.jsonl`))
	assert.Regexp(t, `blob [0-9a-f]{64} is missing.*files/t.jsonl`, m.Sh(`jq -c .warnings .status`))
	assert.Regexp(t, `blob [0-9a-f]{64} is missing`, m.Log())
}

func TestFilesReadOnly(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(`echo one > files/a.jsonl`)
	ro := m.Second("--read-only")
	assert.Equal(t, "one\n", ro.Sh(`cat files/a.jsonl`))
	assert.Contains(t, ro.ShFails(`echo two >> files/a.jsonl`), "Read-only")

	foreign := harness.Mount(t, harness.Options{Store: t.TempDir(), Flags: []string{"--read-only"}})
	assert.Empty(t, foreign.Sh(`ls -A files; ls -A "$STORE"`))
}

func TestFilesAppendsFromTwoMounts(t *testing.T) {
	harness.UseRaceDetector(t)
	harness.AlsoPortable(t)
	m := harness.Mount(t, harness.Options{})
	mounts := []*harness.FS{m, m.Second()}
	const writers, each = 6, 30
	lineOf := func(writer, n int) []byte {
		return append(fmt.Appendf(nil, "%d %d ", writer, n), screenshotLine(byte(n%3), 30_000)...)
	}
	for _, name := range []string{"a.jsonl", "plain"} {
		var wg sync.WaitGroup
		for writer := range writers {
			wg.Go(func() {
				for n := range each {
					f, err := os.OpenFile(mounts[writer%2].Path("files", name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
					if assert.NoError(t, err) {
						_, err = f.Write(lineOf(writer, n))
						assert.NoError(t, err)
						assert.NoError(t, f.Close())
					}
				}
			})
		}
		wg.Wait()
		var next [writers]int
		for line := range strings.Lines(mounts[1].Sh(`cat files/` + name)) {
			writer := int(line[0] - '0')
			require.True(t, writer < writers && line == string(lineOf(writer, next[writer])))
			next[writer]++
		}
		assert.Equal(t, slices.Repeat([]int{each}, writers), next[:])
	}
}

// A reader of a file and a link that are replaced by rename always gets one version.
func TestFilesReplacementIsAtomic(t *testing.T) {
	harness.UseRaceDetector(t)
	harness.AlsoPortable(t)
	m := harness.Mount(t, harness.Options{})
	path, link := m.Path("files/a.jsonl"), m.Path("files/latest")
	require.NoError(t, os.Symlink("a.jsonl", link))
	versions := [][]byte{screenshotLine(1, 8100), screenshotLine(2, 20_000)}
	require.NoError(t, os.WriteFile(path, versions[0], 0o600))
	done := make(chan struct{})
	defer func() { <-done }()
	go func() {
		defer close(done)
		for i := range 200 {
			assert.NoError(t, os.WriteFile(path+".tmp", versions[i%2], 0o600))
			assert.NoError(t, os.Rename(path+".tmp", path))
			assert.NoError(t, os.Symlink(strings.Repeat("./", i%2)+"a.jsonl", link+".tmp"))
			assert.NoError(t, os.Rename(link+".tmp", link))
		}
	}()
	for {
		_, err := os.Stat(path)
		require.NoError(t, err)
		got, err := os.ReadFile(link)
		require.NoError(t, err)
		require.True(t, bytes.Equal(got, versions[0]) || bytes.Equal(got, versions[1]), "%d bytes", len(got))
		select {
		case <-done:
			return
		default:
		}
	}
}

func TestFilesBesideGC(t *testing.T) {
	harness.UseRaceDetector(t)
	m := harness.Mount(t, harness.Options{})
	sweep := []string{"gc", "--apply", "--min-age", "0s"}
	kept := screenshotLine(1, 100_000)
	require.NoError(t, os.WriteFile(m.Path("files/open.jsonl"), kept, 0o600))
	open, err := os.Open(m.Path("files/open.jsonl"))
	require.NoError(t, err)
	defer open.Close()
	m.Second().Sh(`rm files/open.jsonl`)

	// One blob is named, dropped and named again while the sweeps run.
	var sweeping atomic.Bool
	sweeping.Store(true)
	var writer sync.WaitGroup
	writer.Go(func() {
		data := screenshotLine(2, 1_000_000) // two requests, so that the first is a guess
		for sweeping.Load() && !t.Failed() {
			assert.NoError(t, os.WriteFile(m.Path("files/a.jsonl"), data, 0o600))
			assert.NoError(t, os.Rename(m.Path("files/a.jsonl"), m.Path("files/b")))
			got, err := os.ReadFile(m.Path("files/b"))
			assert.True(t, bytes.Equal(data, got), "%v", err)
			assert.NoError(t, os.Remove(m.Path("files/b")))
		}
	})
	for range 15 {
		r := m.TryCLI(sweep...)
		assert.Zero(t, r.Code, r.Stderr)
	}
	sweeping.Store(false)
	writer.Wait()

	got, err := io.ReadAll(open)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(kept, got))
	require.NoError(t, open.Close())
	harness.Eventually(t, "nothing is left", func() bool {
		m.CLI(sweep...)
		return m.Sh(`find "$STORE"/.agentfs/files* -type f`) == ""
	})
}

func TestFilesSurviveAKill(t *testing.T) {
	harness.UseRaceDetector(t)
	killWhileWritingFiles(t, 5)
}

// editUntilKilled changes a transcript until a call fails. It returns the
// content that was acknowledged, and the one that the failed call would have made.
func editUntilKilled(r *rand.Rand, path string, content []byte) (acknowledged, attempted []byte) {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return content, content
	}
	defer f.Close()
	for {
		if len(content) > 2<<20 {
			cut := content[:r.IntN(len(content)/2)]
			if f.Truncate(int64(len(cut))) != nil {
				return content, cut
			}
			content = cut
		}
		off := len(content)
		if r.IntN(8) == 0 {
			off = r.IntN(off + 1)
		}
		data := append(transcriptLines(r), screenshotLine(byte(r.Uint32()), 20_000+r.IntN(100))...)
		for part := range slices.Chunk(data, []int{8 << 10, 100_000}[r.IntN(2)]) {
			_, err := f.WriteAt(part, int64(off))
			before := content
			if err != nil {
				content = slices.Clone(content)
			}
			if content = append(content, part[copy(content[off:], part):]...); err != nil {
				return before, content
			}
			off += len(part)
		}
	}
}

func killWhileWritingFiles(t *testing.T, rounds uint64) {
	m := harness.Mount(t, harness.Options{})
	path := m.Path("files/a.jsonl")
	m.Sh(`touch files/a.jsonl`)
	var content []byte
	for round := range rounds {
		r := rand.New(rand.NewPCG(round, 7))
		delay := time.Duration(5_000+r.IntN(60_000)) * time.Microsecond
		var acknowledged, attempted []byte
		size := int64(len(content))
		var writer sync.WaitGroup
		writer.Go(func() { acknowledged, attempted = editUntilKilled(r, path, content) })
		harness.Eventually(t, "the writer has begun", func() bool {
			info, err := os.Stat(path)
			return err == nil && info.Size() != size
		})
		time.Sleep(delay)
		m.Kill()
		writer.Wait()
		m.Start()
		var err error
		content, err = os.ReadFile(path)
		require.NoError(t, err, "round %d", round)
		require.True(t, bytes.Equal(content, acknowledged) || bytes.Equal(content, attempted),
			"round %d: %d bytes, not the %d acknowledged or the %d attempted", round, len(content), len(acknowledged), len(attempted))
	}
	assert.NotEmpty(t, content)
}
