package integration

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/hanwen/go-fuse/v2/posixtest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"agentfs/integration/harness"
)

// posixExceptions are named in docs/files.md, with the reasons.
var posixExceptions = map[string]bool{"FcntlFlockLocksFile": true, "Tmpfile": true, "XAttr": true, "XAttrLarge": true}

func TestFilesPosix(t *testing.T) {
	harness.UseRaceDetector(t)
	harness.AlsoPortable(t)
	m := harness.Mount(t, harness.Options{})
	for name, test := range posixtest.All {
		if posixExceptions[name] {
			continue
		}
		t.Run(name, func(t *testing.T) {
			defer func() { assert.False(t, t.Skipped(), "a skip is an exception too") }()
			dir := m.Path("files", name)
			require.NoError(t, os.Mkdir(dir, 0o755))
			test(t, dir)
		})
	}
}

func TestFilesRenameFlags(t *testing.T) {
	harness.AlsoPortable(t)
	m := harness.Mount(t, harness.Options{})
	m.Sh(`echo a > files/a.jsonl; echo bb > files/b`)
	rename := func(to string, flags uint) error {
		return unix.Renameat2(unix.AT_FDCWD, m.Path("files/a.jsonl"), unix.AT_FDCWD, m.Path("files", to), flags)
	}
	assert.ErrorIs(t, rename("b", unix.RENAME_NOREPLACE), syscall.EEXIST)
	require.NoError(t, rename("b", unix.RENAME_EXCHANGE))
	require.NoError(t, rename("c", unix.RENAME_NOREPLACE))
	assert.Equal(t, "b:a\nc:bb\n", m.Sh(`cd files; grep . *`))
}

func TestWritingThroughAMapping(t *testing.T) {
	if !harness.KernelAtLeast(t, 6, 6) {
		t.Skip("shared mmap with direct I/O needs Linux 6.6; TestSharedMappingsOfOrdinaryFiles covers the rest")
	}
	m := harness.Mount(t, harness.Options{Env: []string{"AGENTFS_PORTABLE=0"}})
	m.Sh(`mkdir sessions/a sessions/b`)
	for name, flag := range map[string]int{
		"files/a.jsonl": 0, "files/appending.jsonl": os.O_APPEND, "files/plain": 0,
		"sessions/a/session.jsonl": 0, "sessions/b/session.jsonl": os.O_APPEND,
		"sessions/a/artifacts/0.bash.log": 0, "sessions/b/artifacts/0.bash.log": os.O_APPEND,
	} {
		want := screenshotLine(1, 100_000)
		f, err := os.OpenFile(m.Path(name), os.O_RDWR|os.O_CREATE|flag, 0o600)
		require.NoError(t, err)
		_, err = f.Write(want)
		require.NoError(t, err)
		mapped, err := unix.Mmap(int(f.Fd()), 0, len(want), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		require.NoError(t, err)
		assert.True(t, bytes.Equal(want, mapped), name)
		copy(mapped[50_000:], "changed")
		copy(want[50_000:], "changed")
		require.NoError(t, unix.Msync(mapped, unix.MS_SYNC))
		require.NoError(t, unix.Munmap(mapped))
		require.NoError(t, f.Close())
		assertFileHolds(t, m.Path(name), want)
	}
}

func TestFilesFsyncOrder(t *testing.T) {
	m := harness.New(t, harness.Options{})
	trace := filepath.Join(m.Work, "trace")
	m.Wrapper = []string{"strace", "-f", "-y", "-o", trace, "-e", "trace=fsync,fdatasync"}
	m.Start()
	synced := func() string {
		data, err := os.ReadFile(trace)
		require.NoError(t, err)
		var names []string
		for _, match := range regexp.MustCompile(`sync\(\d+<.*/\.agentfs/(files[^>]*)>`).FindAllSubmatch(data, -1) {
			names = append(names, regexp.MustCompile(`[0-9a-f]{64}`).ReplaceAllString(string(match[1]), "HASH"))
		}
		return strings.Join(names, " ")
	}
	require.NoError(t, os.WriteFile(m.Path("files/a.jsonl"), screenshotLine(1, 100_000), 0o600))
	assert.Empty(t, synced(), "an ordinary write waits for the disk")
	m.Sh(`sync files/a.jsonl files`)
	m.Stop()
	assert.Equal(t, "files-blobs/HASH files-blobs files/a.jsonl files", synced())
}

func TestFilesOnAFullDisk(t *testing.T) {
	harness.AlsoPortable(t)
	m := harness.New(t, harness.Options{})
	m.Sh(`mkdir -p "$STORE"; mount -t tmpfs -o size=3m tmpfs "$STORE"`)
	m.Start()
	for _, name := range []string{"a.jsonl", "plain"} {
		require.NoError(t, os.WriteFile(m.StorePath("ballast"), make([]byte, 1<<20), 0o600))
		path := m.Path("files", name)
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		require.NoError(t, err)
		var want, rest []byte
		for seed := byte(0); err == nil; {
			if len(rest) == 0 {
				rest, seed = screenshotLine(seed, 150_000), seed+1
			}
			var n int
			n, err = f.Write(rest[:min(len(rest), 70_000)])
			want, rest = append(want, rest[:n]...), rest[n:]
			require.Equal(t, err != nil, n == 0)
		}
		require.ErrorIs(t, err, syscall.ENOSPC)
		assertFileHolds(t, path, want)

		require.NoError(t, os.Remove(m.StorePath("ballast")))
		_, err = f.Write(rest)
		require.NoError(t, err)
		require.NoError(t, f.Close())
		assertFileHolds(t, path, append(want, rest...))
		m.Sh(`cat /dev/zero > "$STORE/ballast" || true; : > files/` + name + `; rm files/` + name + `; rm -rf "$STORE"/{ballast,.agentfs/files-blobs}`)
	}
}
