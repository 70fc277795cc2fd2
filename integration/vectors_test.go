package integration

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

// The vectors hold what oh-my-pi gave for the same inputs.

func decodeVectors[T any](t *testing.T, r io.Reader) (vectors []T) {
	for dec := json.NewDecoder(r); dec.More(); {
		var v T
		require.NoError(t, dec.Decode(&v))
		vectors = append(vectors, v)
	}
	require.NotEmpty(t, vectors)
	return vectors
}

func hexSum(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func TestPersistVectors(t *testing.T) {
	unzipped, err := gzip.NewReader(openPath(t, "testdata/persist.jsonl.gz", os.O_RDONLY))
	require.NoError(t, err)
	m := harness.Mount(t, harness.Options{})
	blobs := []string{}
	for i, v := range decodeVectors[struct {
		Name, Written, Stored string
		Blobs                 []string
	}](t, unzipped) {
		dir := m.Path("sessions", fmt.Sprint(i))
		require.NoError(t, os.Mkdir(dir, 0o700))
		require.NoError(t, os.WriteFile(dir+"/session.jsonl", []byte(v.Written+"\n"), 0o600), v.Name)
		assert.True(t, contentOf(t, dir+"/stored.jsonl") == v.Stored+"\n", v.Name)
		want := v.Stored
		if len(v.Blobs) > 0 {
			want = v.Written
		}
		assert.True(t, contentOf(t, dir+"/session.jsonl") == want+"\n", v.Name)

		blobs = slices.Compact(slices.Sorted(slices.Values(append(blobs, v.Blobs...))))
		assert.ElementsMatch(t, blobs, strings.Fields(m.Sh(`ls blobs`)), v.Name)
	}
	for _, hash := range blobs {
		assert.Equal(t, hash, hexSum(contentOf(t, m.Path("blobs", hash))))
	}
}

type sinkSummary struct {
	Truncated                                        bool
	TotalLines, TotalBytes, OutputLines, OutputBytes int
	ArtifactID, Output                               string
}

func TestSinkVectors(t *testing.T) {
	vectors := decodeVectors[struct {
		sinkSummary
		Name, InputHex, OutputSha256, ArtifactSha256 string
		Repeat                                       int
	}](t, openPath(t, "../core/sink/testdata/sink.jsonl", os.O_RDONLY))
	m := harness.Mount(t, harness.Options{})
	for _, size := range []int{1 << 20, 1} {
		for i, v := range vectors {
			dir := m.Path("sessions", fmt.Sprint(size, "-", i))
			require.NoError(t, os.Mkdir(dir, 0o700))
			input, err := hex.DecodeString(v.InputHex)
			require.NoError(t, err)
			f := openPath(t, dir+"/spill/bash", os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
			for piece := range slices.Chunk(bytes.Repeat(input, v.Repeat), size) {
				writeText(t, f, string(piece))
			}
			require.NoError(t, f.Close())

			var got sinkSummary
			require.NoError(t, json.Unmarshal([]byte(contentOf(t, dir+"/spill/bash.json")), &got))
			text := contentOf(t, dir+"/spill/bash")
			if v.Truncated {
				assert.Equal(t, v.ArtifactSha256, hexSum(contentOf(t, dir+"/artifacts/0.bash.log")), v.Name)
				notice := fmt.Sprintf("[Showing last %d of %d bytes. Full output: artifact://0]\n", v.OutputBytes, v.TotalBytes)
				assert.True(t, text == strings.TrimSuffix(got.Output, "\n")+"\n"+notice, v.Name)
			} else {
				assert.True(t, text == got.Output, v.Name)
				assertAbsent(t, dir+"/artifacts/0.bash.log")
			}
			if v.OutputSha256 != "" {
				got.Output, v.Output = hexSum(got.Output), v.OutputSha256
			}
			assert.Equal(t, v.sinkSummary, got, "%s in writes of %d", v.Name, size)
		}
	}
}

func TestQueryVectors(t *testing.T) {
	v := decodeVectors[struct {
		Document json.RawMessage
		Cases    []struct {
			Query           string
			Value           json.RawMessage
			Absent, Invalid bool
		}
	}](t, openPath(t, "../core/jsontree/testdata/query.json", os.O_RDONLY))[0]
	m := harness.Mount(t, harness.Options{})
	require.NoError(t, os.WriteFile(m.Path("agent", "doc.md"), v.Document, 0o600))
	for _, c := range v.Cases {
		for _, name := range []string{"?q=" + c.Query, c.Query} {
			if name == "." { // the kernel takes that for the directory itself
				continue
			}
			got, err := os.ReadFile(m.Path("agent", "doc") + "/" + name)
			switch {
			case c.Absent:
				assert.ErrorIs(t, err, syscall.ENOENT, name)
			case c.Invalid:
				assert.ErrorIs(t, err, syscall.EINVAL, name)
			default:
				var want bytes.Buffer
				require.NoError(t, json.Indent(&want, c.Value, "", "  "))
				assert.Equal(t, want.String()+"\n", string(got), name)
			}
		}
	}
}
