package adopt

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestProbeRefusesAFileThatLosesLines(t *testing.T) {
	dir := t.TempDir()
	assert.NoError(t, probeFile(filepath.Join(dir, "sound")))
	require.NoError(t, os.Symlink(os.DevNull, filepath.Join(dir, "lossy")))
	assert.ErrorContains(t, probeFile(filepath.Join(dir, "lossy")), `returned ""`)
}
