package integration

import (
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const recordNumbers = `{"writer":%d,"n":%d,`

// numbered makes records that say who wrote them and in which order. Its value
// is the length of the longest, roughly.
type numbered int

// record is the same for the same arguments. Every other one holds an image, and
// most are much shorter than the longest.
func (longest numbered) record(writer, n int) string {
	r := rand.New(rand.NewPCG(uint64(writer), uint64(n)))
	size := (int(longest) - r.IntN(1000)) >> ((writer + n) % 9)
	start := fmt.Sprintf(recordNumbers, writer, n)
	if n%2 == 0 {
		image := base64.StdEncoding.EncodeToString(pictureBytes(byte(r.Uint32()), size/4*3))
		return start + `"content":[{"type":"image","data":"` + image + `"}]}` + "\n"
	}
	word := fmt.Sprintf(`"%016x é",`, r.Uint64())
	return start + `"words":[` + strings.Repeat(word, size/len(word)) + `""]}` + "\n"
}

// count returns how many records each writer has in text. It fails unless every
// line is a whole record, and each writer's stand in order, once, with no gap.
func (longest numbered) count(t *testing.T, text string) map[int]int {
	t.Helper()
	counts := map[int]int{}
	for line := range strings.Lines(text) {
		var writer, n int
		_, err := fmt.Sscanf(line, recordNumbers, &writer, &n)
		require.NoError(t, err, "%.80q", line)
		require.Equal(t, counts[writer], n, "the next record of writer %d", writer)
		require.True(t, line == longest.record(writer, n), "%d bytes differ from what was written: %.80q", len(line), line)
		counts[writer]++
	}
	return counts
}

// writeInPieces splits text across writes at random.
func writeInPieces(w io.Writer, r *rand.Rand, text string) error {
	for longest := len(text); text != ""; {
		n := min(len(text), 1+r.IntN(longest))
		if _, err := io.WriteString(w, text[:n]); err != nil {
			return err
		}
		text = text[n:]
	}
	return nil
}
