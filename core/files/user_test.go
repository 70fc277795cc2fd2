package files_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/core/files"
	"agentfs/core/store"
)

// rerunAsUser runs the test again without root's rights, which override modes.
func rerunAsUser(t *testing.T) {
	dir, err := os.MkdirTemp("", "agentfs-user-")
	require.NoError(t, err)
	defer os.RemoveAll(dir)
	const nobody = 65534
	require.NoError(t, os.Chown(dir, nobody, nobody))
	self, err := os.ReadFile(os.Args[0])
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "test"), self, 0o755))
	cmd := exec.Command(filepath.Join(dir, "test"), "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Dir, cmd.Env = dir, []string{"TMPDIR=" + dir}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Contains(t, string(out), "--- PASS: "+t.Name())
}

func TestModesForAnOrdinaryUser(t *testing.T) {
	if os.Geteuid() == 0 {
		rerunAsUser(t)
		return
	}
	x := newTree(t)
	data := line(image(1, 30_000))
	x.put("source.jsonl", data, 9000)
	when := time.Unix(1_000_000_000, 123_456_000)
	for name, data := range map[string][]byte{"a.jsonl": data, "plain": data, "lookalike": x.storedForm("source.jsonl")} {
		f, err := x.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0)
		require.NoError(t, err)
		_, err = f.Append(data)
		require.NoError(t, err)
		require.NoError(t, f.SetAttr(t.Context(), files.Change{Atime: when, Mtime: when}))
		require.NoError(t, f.Fsync(t.Context()))
		require.NoError(t, f.Close())

		for _, mode := range []uint32{0, 0o444, 0o200, 0o640} {
			require.NoError(t, x.SetAttr(name, files.Change{Mode: &mode}))
			for flag, needs := range map[int]uint32{os.O_RDONLY: 0o400, os.O_WRONLY: 0o200, os.O_RDWR: 0o600} {
				f, err := x.OpenFile(name, flag, 0)
				if mode&needs != needs {
					assert.ErrorIs(t, err, syscall.EACCES, "%s %o %d", name, mode, flag)
				} else if assert.NoError(t, err, "%s %o %d", name, mode, flag) {
					require.NoError(t, f.Close())
				}
			}
			require.NoError(t, x.Rename(name, name, store.Replace))
			info, err := x.again().Stat(name)
			require.NoError(t, err)
			assert.Equal(t, syscall.S_IFREG|mode, info.Mode, name)
			assert.EqualValues(t, len(data), info.Size, name)
			assert.Equal(t, when, info.Mtime, name)
			for _, r := range x.reports() {
				assert.NoError(t, r.Err)
				assert.Equal(t, r.Transcript, len(r.Blobs) == 1)
			}
		}
		x.holds(name, data)
	}
}
