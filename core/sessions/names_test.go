package sessions

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFileNames(t *testing.T) {
	created := time.Date(2026, 12, 25, 17, 46, 1, 632e6, time.FixedZone("", 3600))
	for _, want := range []string{"a", "a_b", "_", "2026-12-25T16-46-01-632Z_a", "é ü.jsonl"} {
		base := baseName(created, want)
		assert.Equal(t, "2026-12-25T16-46-01-632Z_"+want, base)
		id, at, dated := parseBase(base)
		assert.Equal(t, want, id)
		assert.True(t, dated && at.Equal(created), base)
	}
	for _, base := range []string{
		"notes", "my_notes", "2026-12-25T16-46-01-632Z", "2026-12-25T16-46-01-632Z_", "2026-12-25T16-46-01-632Z_..",
		"2026-13-25T16-46-01-632Z_a", "2026-12-25T16-46-01Z_a", strings.Repeat("x", 24) + "_a",
	} {
		id, _, dated := parseBase(base)
		assert.Equal(t, base, id)
		assert.False(t, dated, base)
	}
}

func TestIDsThatAreRefused(t *testing.T) {
	c := scratchCatalog(t)
	for _, id := range []string{"", ".", "..", ".a", "a/b", "a\n", "a\x00", "\xff"} {
		_, err := c.Create(context.Background(), id)
		assert.ErrorIs(t, err, syscall.EINVAL, "%q", id)
	}
	_, err := c.Create(t.Context(), strings.Repeat("x", 201))
	assert.ErrorIs(t, err, syscall.ENAMETOOLONG)
	assert.Empty(t, listedNames(t, c))

	_, err = c.Create(t.Context(), strings.Repeat("x", 200))
	require.NoError(t, err)
	_, err = c.New(strings.Repeat("x", 200), "/srv")
	assert.ErrorIs(t, err, syscall.EEXIST)
}

func TestProjectOfAWorkingDirectory(t *testing.T) {
	c := scratchCatalog(t)
	target, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	home := filepath.Join(t.TempDir(), "home")
	require.NoError(t, os.Symlink(target, home))
	t.Setenv("HOME", home)
	t.Setenv("TMPDIR", "/scratch/")
	for cwd, want := range map[string]string{
		"": "default", "~": "-", home + "/": "-", "~/a/b": "-a-b", target + "/a/b": "-a-b", "~/..a": "-..a",
		"/scratch": "-tmp", "/scratch/a": "-tmp-a", "/scratchy": "--scratchy--",
		"/srv/a": "--srv-a--", "/srv//b/../a/": "--srv-a--", `/srv/c:\d e`: "--srv-c--d e--", "/": "----",
	} {
		s, err := c.New("", cwd)
		require.NoError(t, err, cwd)
		assert.Equal(t, want, filepath.Dir(s.File()), cwd)
	}
	for _, cwd := range []string{"a/b", "~other/a", "/a\x00", "/\xff"} {
		_, err := c.New("", cwd)
		assert.ErrorIs(t, err, syscall.EINVAL, "%q", cwd)
	}
}
