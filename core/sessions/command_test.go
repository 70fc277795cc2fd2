package sessions

import (
	"context"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRunTakesOneCommand(t *testing.T) {
	c := scratchCatalog(t)
	s, err := c.Create(context.Background(), "a")
	require.NoError(t, err)
	for _, command := range []string{"fork b", "\ufefffork\t c\r\n", "\n"} {
		assert.NoError(t, s.Run(t.Context(), command), "%q", command)
	}
	for _, command := range []string{"fork", "copy d", "fork d\nfork e", "move /" + strings.Repeat("x", maxCommand)} {
		assert.ErrorIs(t, s.Run(t.Context(), command), syscall.EINVAL, "%.20q", command)
	}
	assert.ElementsMatch(t, []string{"a", "b", "c"}, listedNames(t, c))
}
