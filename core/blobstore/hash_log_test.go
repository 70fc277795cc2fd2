package blobstore

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAHashIsLoggedInHex(t *testing.T) {
	var log strings.Builder
	h := Sum([]byte("a"))
	slog.New(slog.NewJSONHandler(&log, nil)).Warn("bad", "blob", h)
	assert.Contains(t, log.String(), `"blob":"`+h.String()+`"`)
}
