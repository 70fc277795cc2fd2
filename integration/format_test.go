package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

// testdata/format-1.tar.gz is a store of format 1, and format-1.sha256 is what
// the binary that wrote it presented. NEVER REGENERATE EITHER: people keep such
// stores, so a failure here is a fault in the code. A new format gets a fixture
// of its own beside this one.
//
// It holds the session "parent" (a header, an image, a data URL, a cut string,
// an artifact, an output and a subagent's transcript), its fork, an output with
// no session, and a transcript in files/ with one image twice. history/ is not
// recorded, since its wording is no part of the format.
func withFormat1(t *testing.T, flags ...string) *harness.FS {
	return withFixture(t, "format-1", flags...)
}

func withFixture(t *testing.T, name string, flags ...string) *harness.FS {
	fixture, err := filepath.Abs("testdata/" + name)
	require.NoError(t, err)
	m := harness.New(t, harness.Options{Flags: flags, Env: []string{"FIXTURE=" + fixture}})
	m.Sh(`mkdir "$STORE"; tar -xzf "$FIXTURE.tar.gz" --no-same-owner -C "$STORE"`)
	m.Start()
	return m
}

func TestFormat1ReadsAsRecorded(t *testing.T) {
	harness.AlsoPortable(t)
	for _, flags := range [][]string{nil, {"--read-only"}} {
		m := withFormat1(t, flags...)
		assert.Equal(t, contentOf(t, "testdata/format-1.sha256"), m.Sh(`
			{ find blobs sessions agent files -type f; ls sessions/{parent,fork}/{stored.jsonl,artifacts/0}; } |
				LC_ALL=C sort | xargs sha256sum`))
		assert.Equal(t, "fork /srv/shop parent\n", m.Sh(`agentfs ls --json | jq -r '.[0] | "\(.id) \(.cwd) \(.parent)"'`))
		assert.Contains(t, m.CLI("fsck"), "no findings")
	}
}

func TestFormat1CanBeAppendedTo(t *testing.T) {
	m := withFormat1(t)
	want := map[string]string{}
	for i, name := range []string{"sessions/parent/session.jsonl", "sessions/fork/agent/0-Reviewer.jsonl", "files/agent/transcript.jsonl"} {
		record := pictureRecord(pictureBytes(byte(i), 30_000))
		want[name] = contentOf(t, m.Path(name)) + record
		f := openPath(t, m.Path(name), os.O_WRONLY|os.O_APPEND)
		writeText(t, f, record)
		require.NoError(t, f.Close())
	}
	m.Sh(`seq 20000 > sessions/fork/spill/bash; echo a > sessions/fork/agent/+Next.md; echo b > agent/+Next.md`)
	m.CLI("gc", "--apply", "--min-age", "0")
	m.Remount()

	for name, content := range want {
		assert.True(t, contentOf(t, m.Path(name)) == content, name)
	}
	assert.Equal(t, "20000\na\nb\n", m.Sh(`tail -n 1 sessions/fork/artifacts/1; cat sessions/fork/agent/1-Next.md agent/1-Next.md`))
	assert.Len(t, strings.Fields(m.Sh(`ls blobs`)), 3+len(want))
	assert.Contains(t, m.CLI("fsck"), "no findings")
}

func TestFormat1StaysSoUntilItIsCompressed(t *testing.T) {
	m := withFormat1(t)
	const version = `jq .version "$STORE/.agentfs/format.json"`
	m.Sh(`seq 20000 >> files/agent/transcript.jsonl; cp files/agent/transcript.jsonl "$WORK/t"`)
	assert.Equal(t, "1\n3\n", m.Sh(version+`; agentfs compact > /dev/null; cmp files/agent/transcript.jsonl "$WORK/t"; `+version))
}

// testdata/format-2.* are the same for format 2, and as final. In files/agent/,
// idle.jsonl has two frames and its mtime in its header, appended.jsonl has lines
// and an image after its frame, edited.jsonl has a hole and overwrites from before
// and after its compression, and uncompressed.jsonl is of version 1.
// testdata/format-3.* have the same files, compressed with parity.
func TestFormats2And3ReadAsRecorded(t *testing.T) {
	for _, format := range []string{"format-2", "format-3"} {
		checkCompressedFixture(t, format)
	}
}

func checkCompressedFixture(t *testing.T, format string) {
	for _, flags := range [][]string{{"--read-only"}, nil} {
		m := withFixture(t, format, flags...)
		assert.Equal(t, contentOf(t, "testdata/"+format+".sha256"), m.Sh(`find files -type f | LC_ALL=C sort | xargs sha256sum`))
		assert.Equal(t, "1000000000\n", m.Sh(`touch "$STORE/.agentfs/files/agent/idle.jsonl"; stat -c %Y files/agent/idle.jsonl`))
		assert.Contains(t, m.CLI("fsck"), "no findings")
		if flags == nil {
			m.Sh(`for f in files/agent/*; do { cat "$f"; echo more; } > "$WORK/want"; echo more >> "$f"; cmp "$f" "$WORK/want"; done`)
		}
	}
}

// A format 2 store gets its parity from compact, and a format 3 store has it.
func TestParityOfStoredFixturesRebuildsABlock(t *testing.T) {
	for _, format := range []string{"format-2", "format-3"} {
		m := withFixture(t, format)
		if format == "format-2" {
			m.CLI("compact")
		}
		m.Sh(`dd if=/dev/urandom of="$STORE/.agentfs/files/agent/idle.jsonl" bs=4096 count=1 conv=notrunc status=none`)
		assert.Contains(t, m.CLI("fsck", "--repair"), "nothing is lost")
		assert.Equal(t, contentOf(t, "testdata/"+format+".sha256"), m.Sh(`find files -type f | LC_ALL=C sort | xargs sha256sum`))
	}
}
