package persist

import (
	"bytes"
	"encoding/json"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/core/blobstore"
)

func checkVerdict(t *testing.T, line []byte) {
	t.Helper()
	body := bytes.TrimPrefix(line, []byte("\ufeff"))
	valid := json.Valid(body)
	if Valid(line) != valid || IsObject(line) != (valid && bytes.TrimSpace(body)[0] == '{') {
		t.Fatalf("encoding/json says %v of %.300q", valid, line)
	}
}

var edgeCases = []string{
	"", " ", "\ufeff", "\ufeff{}", "\ufeff\ufeff{}", " \ufeff{}", "{}\x00", "{}\r\n", "\v1", "1 2",
	"-", "-0", "01", "1.", ".1", "1e", "1e+", "1E-07", "+1", "tru", "truee", "nul", "NaN",
	`"`, `"\`, `"\"`, `"\x"`, `"\u12"`, `"\u12g4"`, `"\ud800"`, "\"\t\"", "\"\x7f\xff\"",
	"[", "[,]", "[1,]", "[1 2]", "[}", "{,}", `{"a"}`, `{"a":}`, `{"a":1,}`, `{a:1}`, `{"partialJson":1,}`,
}

func TestVerdictsMatchEncodingJSON(t *testing.T) {
	for _, line := range edgeCases {
		checkVerdict(t, []byte(line))
	}
	for _, depth := range []int{10_000, 10_001} {
		checkVerdict(t, []byte(strings.Repeat("[", depth)+strings.Repeat("]", depth)))
		checkVerdict(t, []byte(strings.Repeat(`{"a":`, depth)+"1"+strings.Repeat("}", depth)))
	}
	const sample = `{"a":[-1.5e+3,0,true,false,null,"\u00e9\n and some words"], "b":{}}`
	for at := range len(sample) {
		checkVerdict(t, []byte(sample[:at]))
		checkVerdict(t, []byte(sample[:at]+sample[at+1:]))
		for c := range 256 {
			line := []byte(sample)
			line[at] = byte(c)
			checkVerdict(t, line)
		}
	}
}

// A string is crossed by words, then by blocks, then by words and bytes again.
func TestOneOddByteAnywhereInALongString(t *testing.T) {
	line := []byte(`"` + strings.Repeat("A", 4500) + `"`)
	for at := 1; at < len(line)-1; at++ {
		for _, c := range []byte{'"', '\\', 0x1f, 0x80} {
			line[at] = c
			require.Equal(t, c == 0x80, Valid(line), "%q at %d", c, at)
		}
		line[at] = 'A'
	}
}

func FuzzValid(f *testing.F) {
	for _, line := range edgeCases {
		f.Add([]byte(line))
	}
	f.Add([]byte(newGenerator(1, 0).line()))
	f.Fuzz(checkVerdict)
}

// allocated counts garbage too, so it bounds the peak from above.
func allocated(do func()) float64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	do()
	runtime.ReadMemStats(&after)
	return float64(after.TotalAlloc - before.TotalAlloc)
}

func discard([]byte) (blobstore.Hash, error) { return blobstore.Hash{}, nil }

func TestMemoryIsASmallMultipleOfAnyLine(t *testing.T) {
	// With the race detector, slices.Grow allocates what it is asked for twice.
	overhead := allocated(func() { runtime.KeepAlive(slices.Grow([]byte(nil), 1<<20)) }) / (1 << 20)
	for _, unit := range []string{
		`"image_url":""`,
		`"image_url":"data:image/;base64,"`, // its stored form is 2.7 times as long
		`"image_url":"blob:sha256:"`,
		`"partialJson":0`,
		`"images":[{"type":"image","data":""}]`,
		`"":{"content":"","lineCount":0,"partialJson":0}`,
	} {
		line := []byte("{" + strings.Repeat(unit+",", 2<<20/len(unit)) + `"":0}`)
		times := func(do func()) float64 { return allocated(do) / overhead / float64(len(line)) }
		assert.Less(t, times(func() { require.True(t, Valid(line)) }), 0.1, "validating %s", unit)
		assert.Less(t, times(func() { Refs(line) }), 4.0, "reading %s", unit)
		assert.Less(t, times(func() { must(new(Persister).Lines(line, discard)) }), 5.0, "persisting %s", unit)
	}
}

func TestOrdinaryLinesReuseTheBuffers(t *testing.T) {
	lines := []byte(expand(`{"text":"a"}` + "\n" + `{"content":[{"type":"image","data":"$IMG"}],"partialJson":""}` + "\n"))
	var p Persister
	allocations := testing.AllocsPerRun(10, func() { must(p.Lines(lines, discard)); p.Trim() })
	assert.LessOrEqual(t, allocations, 1.0) // four bytes in b64.Decode
}
