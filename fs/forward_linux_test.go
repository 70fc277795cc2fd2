package fs

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestForwardingIsUndoneFromAnyStep(t *testing.T) {
	for _, interrupted := range []bool{false, true} {
		mount, plain := t.TempDir(), t.TempDir()
		for dir, text := range map[string]string{mount: "mounted", plain: "waiting"} {
			require.NoError(t, os.Mkdir(filepath.Join(dir, "files"), 0o700))
			require.NoError(t, os.WriteFile(filepath.Join(dir, "files", "a"), []byte(text), 0o600))
		}
		read := func() string {
			text, err := os.ReadFile(filepath.Join(plain, "files", "a"))
			require.NoError(t, err)
			return string(text)
		}
		old, err := holdMount(mount)
		require.NoError(t, err)
		defer old.close()
		dir, err := os.Open(plain)
		require.NoError(t, err)
		defer dir.Close()
		if interrupted { // before the exchange
			require.NoError(t, os.Symlink("/proc/1/fd/9/files", filepath.Join(plain, setAsidePrefix+"files")))
		} else {
			require.NoError(t, old.forwardFrom(dir))
			assert.Equal(t, "mounted", read())
			assert.NoError(t, checkEmpty(plain, mount))
		}
		require.NoError(t, endForwarding(dir))
		assert.Equal(t, "waiting", read())
		entries, err := os.ReadDir(plain)
		require.NoError(t, err)
		assert.Len(t, entries, 1)
	}
}
