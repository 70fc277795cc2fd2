package merge

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAppendedLines(t *testing.T) {
	for stored, want := range map[string]int64{"": 0, "x\n": 0, "a\n": 2, "x\na\nx\nbb\n": 5, "a\nb": 3, "bb\n": 0, "a\nbb\ncx\n": 6} {
		lines := func(text string) lineReader { return linesOf(strings.NewReader(text), 0, int64(len(text))) }
		n, err := appendedLines(lines(stored), lines("a\nbb\nc"))
		require.NoError(t, err)
		assert.Equal(t, want, n, "%q", stored)
	}
}
