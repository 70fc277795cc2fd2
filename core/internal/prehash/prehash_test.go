package prehash

import (
	"crypto/sha256"
	"encoding/base64"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// images differ from run to run of a test too, or they would be taken for repeats.
var images = rand.NewChaCha8([32]byte{})

func imageLine(size int) (data, line []byte) {
	data = make([]byte, size)
	_, _ = images.Read(data)
	return data, []byte(`{"type":"image","data":"` + base64.StdEncoding.EncodeToString(data) + `"}`)
}

func seeInPieces(g *Guess, line []byte, piece func() int) {
	for n := piece(); n < len(line); n += piece() {
		g.See(line[:n])
	}
}

func TestAnySplitGivesTheTrueHash(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	var g Guess
	for _, size := range []int{100_000, 100_001, 100_002, 300_000, 1 << 20, maxData + 100_000} {
		for range 4 {
			data, line := imageLine(size)
			seeInPieces(&g, line, func() int { return 1 + r.IntN(1<<(8+r.IntN(8))) })
			calls := 0
			sum, ok := g.Finish(data, func() { calls++ })
			require.True(t, ok, size)
			assert.Equal(t, sha256.Sum256(data), sum, size)
			assert.Equal(t, 1, calls)
			g.Reset()
		}
	}
	assert.Empty(t, slots)
}

func TestAWrongGuessIsNotUsed(t *testing.T) {
	data, line := imageLine(200_000)
	var g Guess
	defer g.Reset()
	g.See(line[:150_000])
	other := slices.Clone(data)
	other[100_000]++
	for _, content := range [][]byte{other, data[:1000]} {
		_, ok := g.Finish(content, func() { t.Error("called for other content") })
		assert.False(t, ok)
	}
	sum, _ := g.Finish(data, func() {})
	assert.Equal(t, sha256.Sum256(data), sum, "the line's next image may be the one")
}

func TestRepeatsAndTooManyLinesAreLeftAlone(t *testing.T) {
	guesses := make([]Guess, maxRuns+2)
	_, line := imageLine(50_000)
	var started []bool
	for i := range guesses {
		defer guesses[i].Reset()
		if i > 1 {
			_, line = imageLine(50_000)
		}
		guesses[i].See(line[:40_000])
		started = append(started, guesses[i].run != nil)
	}
	assert.Equal(t, []bool{true, false, true, true, true, false}, started)
}
