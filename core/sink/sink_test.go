package sink

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

// disk is one artifact in memory, whose operations can be failed by name.
type disk struct {
	content                []byte
	created, opened, syncs int
	failing                string
}

func (d *disk) fail(operation string) error {
	if d.failing == operation {
		return syscall.ENOSPC
	}
	return nil
}

func (d *disk) open(id string) (string, Artifact, error) {
	if err := d.fail("open"); err != nil {
		return "", nil, err
	}
	if id == "" {
		d.created++
	}
	d.opened++
	return "0", d, nil
}

func (d *disk) Write(p []byte) (int, error) {
	if err := d.fail("write"); err != nil {
		return 0, err
	}
	d.content = append(d.content, p...)
	return len(p), nil
}

func (d *disk) Truncate(size int64) error { d.content = d.content[:size]; return d.fail("truncate") }
func (d *disk) Close() error              { d.opened--; return d.fail("close") }
func (d *disk) Sync() error               { d.syncs++; return d.fail("sync") }

func write(t *testing.T, s *Sink, p []byte) {
	if n, err := s.Write(p); n != len(p) || err != nil {
		t.Errorf("wrote %d of %d bytes: %v", n, len(p), err)
	}
}

func run(t *testing.T, input []byte, writeSize int) (Summary, *disk) {
	d := new(disk)
	s := New(d.open)
	for p := range slices.Chunk(input, writeSize) {
		write(t, s, p)
	}
	s.Close()
	return s.Summary(), d
}

func requireResult(t *testing.T, cleaned string, s *Sink, d *disk) {
	t.Helper()
	want := Summary{Output: cleaned, TotalBytes: int64(len(cleaned))}
	if len(cleaned) > tailSize {
		want.Output = strings.ToValidUTF8(cleaned[len(cleaned)-tailSize:], "")
		want.Truncated, want.ArtifactID = true, "0"
		require.Equal(t, 1, d.created)
	}
	if cleaned != "" {
		want.OutputBytes = int64(len(want.Output))
		want.OutputLines = int64(len(strings.Split(want.Output, "\n")))
		want.TotalLines = int64(len(strings.Split(cleaned, "\n")))
	}
	require.Equal(t, want, s.Summary())
	if d.created > 0 {
		require.Equal(t, cleaned, string(d.content))
	}
	require.Zero(t, d.opened)
	require.GreaterOrEqual(t, s.retained(), len(want.Output)-utf8.UTFMax)
	require.LessOrEqual(t, s.retained(), min(tailSize, 2*len(cleaned)))
}

func hash(p []byte) string { return fmt.Sprintf("%x", sha256.Sum256(p)) }

func TestVectors(t *testing.T) {
	vectors, err := os.ReadFile("testdata/sink.jsonl")
	require.NoError(t, err)
	for line := range bytes.Lines(vectors) {
		var v struct {
			Summary
			Name, InputHex, OutputSha256, ArtifactSha256 string
			Repeat                                       int
		}
		require.NoError(t, json.Unmarshal(line, &v))
		t.Run(v.Name, func(t *testing.T) {
			unit, err := hex.DecodeString(v.InputHex)
			require.NoError(t, err)
			for _, writeSize := range []int{1, 1 << 20} {
				sum, d := run(t, bytes.Repeat(unit, v.Repeat), writeSize)
				if v.OutputSha256 != "" {
					require.Equal(t, v.OutputSha256, hash([]byte(sum.Output)))
					sum.Output = ""
				}
				require.Equal(t, v.Summary, sum)
				if v.Truncated {
					require.Equal(t, v.ArtifactSha256, hash(d.content))
				} else {
					require.Zero(t, d.created)
				}
			}
		})
	}
}

func TestUnfinishedCharacterAtTheThreshold(t *testing.T) {
	for short := range 5 {
		for _, rest := range []string{"\xb0", "\x85", "x"} {
			start := strings.Repeat("x", tailSize-short)
			var d disk
			s := New(d.open)
			write(t, s, []byte(start+"\xc2"))
			snapshot := s.Summary()
			s.Close()
			s.Close()
			require.Equal(t, snapshot, s.Summary())
			requireResult(t, start+replacement, s, &d)

			write(t, s, []byte(rest))
			s.Close()
			requireResult(t, start+reference([]byte("\xc2"+rest)), s, &d)
		}
	}
}

func TestArtifactFollowsEachWrite(t *testing.T) {
	var d disk
	s := New(d.open)
	start := strings.Repeat("x", tailSize)
	write(t, s, []byte(start))
	write(t, s, []byte("10%\r"))
	require.Equal(t, start+"10%\n", string(d.content))
	write(t, s, []byte("\n\xe6"))
	require.True(t, strings.HasSuffix(s.Summary().Output, "10%\n"+replacement))
	require.Equal(t, start+"10%\n", string(d.content), "a reader changes nothing")
}

func TestFailingArtifact(t *testing.T) {
	long := bytes.Repeat([]byte("x"), 60000)
	steps := []func(*Sink){
		func(s *Sink) { write(t, s, long) },
		func(s *Sink) { write(t, s, []byte("y\xe6")); s.Close() },
		func(s *Sink) { write(t, s, []byte("\x97\xa5")); s.Close() },
	}
	for operation, failsAt := range map[string][]int{"open": {0, 2}, "write": {0, 1, 2}, "close": {1}, "truncate": {2}} {
		for _, at := range failsAt {
			var d disk
			s := New(d.open)
			for i, step := range steps {
				if d.failing = ""; i == at {
					d.failing = operation
				}
				step(s)
			}
			require.Equal(t, Summary{
				Output: string(long[:tailSize-4]) + "y日", Truncated: true, TotalLines: 1, TotalBytes: 60004,
				OutputLines: 1, OutputBytes: tailSize, ArtifactError: syscall.ENOSPC.Error(),
			}, s.Summary(), "%s in step %d", operation, at)
			require.Zero(t, d.opened)
		}
	}
}

func TestSync(t *testing.T) {
	var d disk
	s := New(d.open)
	write(t, s, []byte("short"))
	require.NoError(t, s.Sync())
	require.Zero(t, d.created)

	write(t, s, bytes.Repeat([]byte("x"), tailSize))
	require.NoError(t, s.Sync())
	require.Equal(t, 1, d.syncs)

	s.Close()
	d.failing = "sync"
	require.ErrorIs(t, s.Sync(), syscall.ENOSPC)
	require.Zero(t, d.opened)
}

func TestParallelWrites(t *testing.T) {
	var d disk
	s := New(d.open)
	var writers sync.WaitGroup
	for range 8 {
		writers.Go(func() {
			for range 50 {
				write(t, s, bytes.Repeat([]byte("\x1b[1mline\r\n"), 100))
				s.Summary()
				s.Close()
			}
		})
	}
	writers.Wait()
	requireResult(t, strings.Repeat("line\n", 8*50*100), s, &d)
}

func TestSummaryForms(t *testing.T) {
	sum := Summary{Output: "<a>", TotalLines: 1, TotalBytes: 3, OutputLines: 1, OutputBytes: 3}
	require.Equal(t, "<a>", string(sum.Text()))
	require.Contains(t, string(sum.JSON()), `{"output":"<a>",`)
	require.True(t, bytes.HasSuffix(sum.JSON(), []byte(`"outputBytes":3}`+"\n")))

	sum.Truncated, sum.TotalBytes, sum.ArtifactID = true, 9, "4"
	require.Equal(t, "<a>\n[Showing last 3 of 9 bytes. Full output: artifact://4]\n", string(sum.Text()))
	require.Contains(t, string(sum.JSON()), `"artifactId":"4"}`)

	sum.Output, sum.ArtifactID, sum.ArtifactError = "ab\n", "", "disk\r\n\x1bfull"
	require.Equal(t, "ab\n[Showing last 3 of 9 bytes. Full output was not saved: disk full]\n", string(sum.Text()))
	require.Contains(t, string(sum.JSON()), `"outputBytes":3,"artifactError":"disk`)
}

type discard struct{ disk }

func (*discard) Write(p []byte) (int, error) { return len(p), nil }

func BenchmarkWrite(b *testing.B) {
	for _, c := range []struct {
		name, unit string
		size       int
	}{
		{"plain", "ok  \tagentfs/core/sink\t0.012s and some more words\n", blockSize},
		{"scripts", "é 日本語のテキスト 😀 привет, 20 °C\n", blockSize},
		{"coloured", "\x1b[1;32mPASS\x1b[0m src/a.test.ts \x1b[2m(12 tests, 48 ms)\x1b[22m\n", blockSize},
		{"dense", "\x1b[32mok\x1b[0m\n", blockSize},
		{"crlf", "a line of text as a terminal sends it\r\n", blockSize},
		{"byte", "x", 1},
	} {
		b.Run(c.name, func(b *testing.B) {
			input := bytes.Repeat([]byte(c.unit), c.size/len(c.unit))
			s := New(func(string) (string, Artifact, error) { return "0", new(discard), nil })
			b.SetBytes(int64(len(input)))
			for b.Loop() {
				_, _ = s.Write(input)
			}
		})
	}
}
