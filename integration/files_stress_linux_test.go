//go:build stress

package integration

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

// onItsOwnDisk mounts a store on an ext4 image that commits only when it is asked to.
func onItsOwnDisk(t *testing.T) *harness.FS {
	m := harness.New(t, harness.Options{})
	m.Sh(`truncate -s 96M disk; mkfs.ext4 -q -E lazy_itable_init=0,lazy_journal_init=0 disk; mkdir "$STORE"; mount -o loop,commit=600 disk "$STORE"`)
	m.Start()
	return m
}

// afterPowerCut mounts a copy of what has reached m's disk. Nothing may be writing.
func afterPowerCut(t *testing.T, m *harness.FS) *harness.FS {
	after := harness.New(t, harness.Options{Env: []string{"BEFORE=" + m.Work}})
	after.Sh(`cp --sparse=always "$BEFORE/disk" "$BEFORE"/*.jsonl .; mkdir "$STORE"; mount -o loop disk "$STORE"`)
	after.Start()
	return after
}

func TestStressPowerCutBeforeABlobIsOnTheDisk(t *testing.T) {
	m := onItsOwnDisk(t)
	m.Sh(withHistory + `lines 1 200 > files/t.jsonl; sync files/t.jsonl files; cat "$WORK/a.jsonl" >> files/t.jsonl; sync "$stored"`)
	after := afterPowerCut(t, m)
	after.Sh(withHistory + `cmp <(head -n 200 files/t.jsonl) <(lines 1 200); lines 202 202 >> files/t.jsonl`)
	assert.Equal(t, "202\n1\n", after.Sh(`jq -s length files/t.jsonl; grep -c blob:sha256: files/t.jsonl`))
	assert.Contains(t, after.TryCLI("fsck").Stdout, "files/t.jsonl: missing-blob")
}

func TestStressPowerCutAfterACreation(t *testing.T) {
	m := onItsOwnDisk(t)
	m.Sh(withHistory + `touch files/t.jsonl; sync files`)
	after := afterPowerCut(t, m)
	assert.Equal(t, "0\n1\n", after.Sh(withHistory+`wc -c < "$stored"; cat "$WORK/t.jsonl" >> files/t.jsonl
		cmp files/t.jsonl "$WORK/t.jsonl"; ls "$STORE/.agentfs/files-blobs" | wc -l`))
}

// Some of what was appended after the last fsync reaches the disk, in an order
// that no program has asked for.
func TestStressPowerCutsWhileAppending(t *testing.T) {
	m := onItsOwnDisk(t)
	r := rand.New(rand.NewPCG(1, 1))
	f := openPath(t, m.Path("files/t.jsonl"), os.O_WRONLY|os.O_CREATE|os.O_APPEND)
	m.Sh(withHistory + `sync files`)
	var written []byte
	appendSome := func() {
		data := append(transcriptLines(r), screenshotLine(byte(r.IntN(8)), 20_000)...)
		for len(data) > 0 {
			n, err := f.Write(data[:min(len(data), 1+r.IntN(16_000))])
			require.NoError(t, err)
			if written, data = append(written, data[:n]...), data[n:]; r.IntN(12) == 0 {
				return
			}
		}
	}
	for round := range 25 {
		appendSome()
		require.NoError(t, f.Sync())
		synced := len(written)
		if round%5 == 4 {
			m.CLI("compact")
		}
		appendSome()
		m.Sh(`cd "$STORE"/.agentfs; ` + []string{"sync files/t.jsonl", "sync files-blobs", "true"}[r.IntN(3)])
		appendSome()
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			after := afterPowerCut(t, m)
			got := contentOf(t, after.Path("files/t.jsonl"))
			require.True(t, strings.HasPrefix(got, string(written[:synced])), "%d bytes were synced, and %d read", synced, len(got))
			after.Sh(`echo more >> files/t.jsonl`)
			assertFileHolds(t, after.Path("files/t.jsonl"), []byte(got+"more\n"))
		})
	}
}

func TestStressPowerCutsAndKillsWhileCompacting(t *testing.T) {
	m := onItsOwnDisk(t)
	r := rand.New(rand.NewPCG(2, 2))
	const check = `for f in files/*; do cmp "$f" "$WORK/t.jsonl"; test "$(stat -c %Y "$f")" = 1000000000; done; `
	fill := func() {
		m.Sh(withHistory + `for n in {1..8}; do cp "$WORK/t.jsonl" files/$n.jsonl; done; touch -d @1000000000 files/*; sync -f "$STORE"`)
	}
	fill()
	start := time.Now()
	m.CLI("compact")
	whole, halfDone := time.Since(start), 0
	for round := range 30 {
		fill()
		compact := m.Command(harness.Binary(t), "compact")
		require.NoError(t, compact.Start())
		time.Sleep(time.Duration(r.Int64N(int64(whole))))
		_ = compact.Process.Kill()
		_ = compact.Wait()
		if r.IntN(2) == 0 {
			m.Sh(`sync "$STORE"/.agentfs/files/*`)
		}
		if strings.Contains(m.Sh(`head -qn 1 "$STORE"/.agentfs/files/{1,8}.jsonl`), "v3\n%agentfs-files-v1") {
			halfDone++
		}
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			afterPowerCut(t, m).Sh(check + `agentfs compact; ` + check + `test "$(cat "$STORE"/.agentfs/files/* | wc -c)" -lt 400000`)
		})
		m.Sh(check)
	}
	assert.Positive(t, halfDone)
}
