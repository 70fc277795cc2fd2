package fs

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSourceNamesWhatIsMounted(t *testing.T) {
	const awkward = "a:b,c d+%2F\n\xff"
	for _, want := range []Info{
		{Mountpoint: "/m", Store: "/" + awkward, daemon: daemonID("/m")},
		{Mountpoint: "/projects", Store: "/" + awkward, Adopted: awkward, daemon: daemonID("/m")},
	} {
		assert.NotRegexp(t, `[,\s]`, want.source())
		got, ours := tableEntry{mountpoint: want.Mountpoint, source: want.source()}.info()
		assert.True(t, ours)
		assert.Equal(t, want, got)
	}
	assert.Equal(t, "agentfs@/a/b+c", Info{Store: "/a/b c"}.source())
	_, ours := tableEntry{source: "/dev/sda"}.info()
	assert.False(t, ours)
}

// On macOS this is all that ends the wait for a mount_macfuse that has exited.
func TestWithinEndsAWaitThatNeverWould(t *testing.T) {
	never := make(chan error)
	defer close(never)
	assert.ErrorIs(t, within(time.Millisecond, func() error { return <-never }), ErrNoAnswer)
	assert.ErrorIs(t, within(time.Hour, func() error { return os.ErrClosed }), os.ErrClosed)
}

func TestSocketDirectoryMustBePrivate(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "sockets")
	require.NoError(t, os.Mkdir(dir, 0o700))
	assert.NoError(t, checkPrivate(dir))
	require.NoError(t, os.Symlink(dir, dir+"-link"))
	assert.Error(t, checkPrivate(dir+"-link"))
	require.NoError(t, os.Chmod(dir, 0o750))
	assert.Error(t, checkPrivate(dir))
}
