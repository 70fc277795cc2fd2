package conversation

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"agentfs/core/store"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestProjects(t *testing.T) {
	// Each row is a project's directory, and then its other working directories.
	rows := [][]string{
		{
			"/w/shop", "/w/shop/", "/w//shop/.", "/w/shop/.worktrees/1", "/w/shop/.worktrees/fix/cart/pkg", "/w/shop/worktrees/2",
			"/w/shop/.claude/worktrees/calm-otter", "/w/shop.worktrees/a", "/w/shop-worktrees/b", `\\wsl$\Ubuntu\w\shop`,
			"/home/u/.codex/worktrees/3f2a/shop", "/home/u/.cursor/worktrees/shop/x", "/Users/u/conductor/workspaces/shop/oslo", "/home/u/worktrees/shop/y",
		},
		{"C:/src/Game", `C:\src\Game`, `c:\src\game\`, `\\?\C:\src\Game`, "/mnt/c/src/game", "/c/src/Game", `C:\src\Game\.claude\worktrees\a`},
		{"/tmp/caf\u00e9", "/private/tmp/cafe\u0301"},
		{"/w/shop/pkg"},
		{"/w/Shop"},
		{"/a/twice"},
		{"/b/twice"},
		{"/home/u/.codex/worktrees/twice", "/home/u/.codex/worktrees/0001/twice", "/home/u/.codex/worktrees/0002/twice"},
		{"/home/u"},
		{"/src/worktrees/alone"},
		{"/w/my-worktrees"},
		{""},
	}
	var dirs []string
	want := map[string]string{}
	for _, row := range rows {
		for _, dir := range row {
			dirs, want[dir] = append(dirs, dir), row[0]
		}
	}
	assert.Equal(t, want, Projects(dirs))
}

func TestRepositories(t *testing.T) {
	top, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	for name, content := range map[string]string{
		"shop/.git/HEAD": "", "shop/pkg/a": "", "linked/pkg/a": "",
		"linked/.git":   "gitdir: " + top + "/shop/.git/worktrees/linked\n",
		"relative/.git": "gitdir: ../shop/.git/worktrees/relative\r\n",
		"ofbare/.git":   "gitdir: " + top + "/shop.git/worktrees/ofbare",
		"shop/sub/.git": "gitdir: ../.git/modules/sub\n",
		"mount/w/.git":  "gitdir: " + top + "/shop/.git/worktrees/w\n",
		"fifo/a":        "",
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(top, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(top, name), []byte(content), 0o600))
	}
	require.NoError(t, syscall.Mkfifo(top+"/fifo/.git", 0o600))
	for name, target := range map[string]string{"alias": "shop", "into": top + "/mount/w", "loop": "loop"} {
		require.NoError(t, os.Symlink(target, filepath.Join(top, name)))
	}
	defer store.AvoidMount(top + "/mount")()
	var r Repositories
	for dir, want := range map[string]string{
		"linked": "shop", "linked/pkg": "shop", "relative": "shop", "ofbare": "shop", "alias": "shop",
		"shop/pkg": "shop/pkg", "shop/sub": "shop/sub", "fifo": "fifo",
	} {
		assert.Equal(t, top+"/"+want, r.Find(top+"/"+dir), dir)
	}
	for _, dir := range []string{"gone", "mount/w", "into", "loop"} {
		assert.Empty(t, r.Find(top+"/"+dir), dir)
	}
}
