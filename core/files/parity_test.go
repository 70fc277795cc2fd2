package files_test

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The content ends without an LF, since that line is the easiest to lose.
func TestOneBadBitOrBlockLosesNothing(t *testing.T) {
	const block = 4096
	for name, c := range map[string]struct {
		want []byte
		step int
	}{
		"within a block": {slices.Concat(prose(1, 150), sample(), []byte(`{"n":`)), 2048},
		"three blocks":   {slices.Concat(prose(1, 600), sample(), []byte(`{"n":`)), 2048},
		"two frames":     {slices.Concat(prose(1, 24_000), sample(), []byte(`{"n":`)), 80 * block},
	} {
		x, source := newTree(t), rand.NewChaCha8([32]byte{})
		random := rand.New(source)
		x.put("a.jsonl", c.want, 1<<20)
		require.Len(t, x.compact(), 1)
		form := x.storedForm("a.jsonl")
		check := func(what string, at int, bad []byte) {
			x.setStoredForm("a.jsonl", bad)
			if len(x.cold().faults("a.jsonl")) == 0 { // only padding has changed
				x.cold().holds("a.jsonl", c.want)
				return
			}
			r, err := x.cold().Repair(t.Context(), "a.jsonl")
			require.NoError(t, err)
			require.Contains(t, r.Outcome, "nothing is lost", "%s: %s at %d of %d", name, what, at, len(form))
			x.cold().holds("a.jsonl", c.want)
			require.Empty(t, x.cold().faults("a.jsonl"))
			require.InDelta(t, len(form), len(x.storedForm("a.jsonl")), 512, "it is compressed again")
		}
		starts := []int{(len(form) - 1) / block * block, len(form) - block}
		for at := 0; at < len(form); at += c.step {
			starts = append(starts, at)
		}
		for _, at := range starts {
			noise := make([]byte, min(block, len(form)-at))
			check("zeros", at, overwrite(form, noise, at))
			_, _ = source.Read(noise)
			check("noise", at, overwrite(form, noise, at))
			bit := at + random.IntN(len(noise))
			check("a bit", bit, overwrite(form, []byte{form[bit] ^ 1<<random.IntN(8)}, bit))
		}
		check("a cut", len(form)-block, form[:len(form)-block])
	}
}

func TestParityCostsABlockAndTwoPercent(t *testing.T) {
	x := newTree(t)
	x.put("a.jsonl", prose(1, 60_000), 1<<20)
	x.compact()
	form := x.storedForm("a.jsonl")
	protected := bytes.Index(form, []byte("\n%agentfs-parity"))
	assert.Less(t, len(form)-protected, 4096+protected/50)
}

func TestWorseDamageKeepsTheLinesThatStillDecode(t *testing.T) {
	x := newTree(t)
	want := slices.Concat(prose(1, 3000), line(image(1, 30_000)), prose(2, 12_000))
	x.put("a.jsonl", want, 1<<20)
	x.compact()
	form := x.storedForm("a.jsonl")
	for name, bad := range map[string][]byte{
		"zeroed": overwrite(form, make([]byte, 20_000), len(form)/2),
		"cut":    form[:len(form)/2],
	} {
		x.setStoredForm("a.jsonl", bad)
		r, err := x.cold().Repair(t.Context(), "a.jsonl")
		require.NoError(t, err)
		assert.Contains(t, r.Outcome, "may have wrong characters", name)
		got, err := x.cold().read("a.jsonl")
		require.NoError(t, err)
		assert.True(t, bytes.HasPrefix(got, want[:len(want)*2/5]), "%s keeps %d of %d bytes", name, len(got), len(want))
		for line := range bytes.Lines(got) {
			require.True(t, json.Valid(line), name)
		}
	}
}

func TestAppendsToAFileThatStartsWithNoiseSurviveItsRepair(t *testing.T) {
	x := newTree(t)
	want := prose(1, 2000)
	x.put("a.jsonl", want, 1<<20)
	x.compact()
	x.setStoredForm("a.jsonl", overwrite(x.storedForm("a.jsonl"), bytes.Repeat([]byte("junk"), 1024), 0))
	x.cold().put("a.jsonl", line("more"), 100)
	assert.Empty(t, x.cold().compact(), "it must not be taken for a file that sed has replaced")
	assert.Zero(t, x.cold().repair("a.jsonl", append(want, line("more")...)))
}
