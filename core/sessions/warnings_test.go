package sessions

import (
	"log/slog"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWarningsComeOnceAndEnd(t *testing.T) {
	var out strings.Builder
	var w warnings
	log := slog.New(slog.NewTextHandler(&out, nil))
	for i := range 4 * maxWarnings {
		w.warn(log, strconv.Itoa(i/2), "missing")
	}
	assert.Equal(t, maxWarnings, strings.Count(out.String(), "missing"))
	assert.Equal(t, 1, strings.Count(out.String(), "fsck"))
}
