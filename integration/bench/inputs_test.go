package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func record(t *testing.T, fill func(*recorder)) *input {
	t.Helper()
	var buffer bytes.Buffer
	r := &recorder{w: bufio.NewWriter(&buffer)}
	fill(r)
	require.NoError(t, r.w.Flush())
	return &input{bytes: buffer.Bytes(), drops: r.drops}
}

func TestTextSessionIsLikeARealOne(t *testing.T) {
	in := record(t, textSession(10*mb))
	kept := slices.Concat(in.kept()...)
	for line := range bytes.Lines(slices.Concat(in.bytes, kept)) {
		require.True(t, json.Valid(line), "%s", line)
	}
	assert.Zero(t, bytes.Count(kept, []byte("partialJson")))

	count := func(s string) float64 { return float64(bytes.Count(in.bytes, []byte(s))) }
	lines, kilobytes := count("\n"), float64(len(in.bytes))/1000
	assert.InEpsilon(t, 1650, 1000*kilobytes/lines, 0.1, "mean line size")
	assert.InEpsilon(t, 0.46, count(`"role":"assistant"`)/lines, 0.2)
	assert.InEpsilon(t, 0.003, count("partialJson")/lines, 0.5)
	assert.InEpsilon(t, 0.025, count("thinkingSignature")/lines, 0.3)
	for escape, perKilobyte := range map[string]float64{`\n`: 19, `\t`: 31, `\"`: 7.4, `\\`: 1.1, "\xe2": 1.5} {
		assert.InEpsilon(t, perKilobyte, count(escape)/kilobytes, 0.2, "%q", escape)
	}
}

func TestImagesRepeatAsLabelled(t *testing.T) {
	images := func(in *input) (all, distinct, size int) {
		seen := map[string]bool{}
		for line := range bytes.Lines(in.bytes) {
			if _, rest, ok := bytes.Cut(line, []byte(`"data":"`)); ok {
				data, _, _ := bytes.Cut(rest, []byte(`"`))
				seen[string(data)] = true
				all, size = all+1, size+len(data)
			}
		}
		return all, len(seen), size
	}
	all, distinct, _ := images(record(t, imageSession(40<<20, 20)))
	assert.Equal(t, []int{40, 2}, []int{all, distinct})
	all, distinct, _ = images(record(t, imageSession(5<<20, 1)))
	assert.Equal(t, []int{5, 5}, []int{all, distinct})

	shots := &screenshots{size: 20 * mb, shape: piImage}
	in := record(t, shots.fill)
	all, distinct, size := images(in)
	assert.Equal(t, []int{46, 22}, []int{all, distinct})
	assert.InDelta(t, 0.91, float64(size)/float64(len(in.bytes)), 0.005)
	assert.Equal(t, len(in.bytes)-size+size/all/4*3*distinct, shots.essential)
}

func TestColouredOutputHasThePlainText(t *testing.T) {
	plain, coloured := record(t, toolOutput(100, false)).bytes, record(t, toolOutput(100, true)).bytes
	assert.Greater(t, len(coloured), len(plain))
	assert.Equal(t, plain, regexp.MustCompile("\x1b\\[\\d+m").ReplaceAll(coloured, nil))
}

func TestReaderFindsEveryDifference(t *testing.T) {
	data := newGenerator().bytes(5*chunk + 7)
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	r := reader{window: make([]byte, 2*chunk)}

	require.NoError(t, r.check(path, content{data[:10], nil, data[10:]}))
	require.ErrorContains(t, r.check(path, content{data[:len(data)-1]}), "goes on past")
	require.ErrorContains(t, r.check(path, content{data, {0}}), "ends after")
	for _, at := range []int{0, 2 * chunk, len(data) - 1} {
		other := slices.Clone(data)
		other[at]++
		require.ErrorContains(t, r.check(path, content{other}), "want")
	}
}
