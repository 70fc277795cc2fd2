package trash

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseTimeGivesTheLastMoment(t *testing.T) {
	t.Parallel()
	utc := time.Date(2026, 12, 25, 16, 46, 1, 632e6, time.UTC)
	for text, want := range map[string]time.Time{
		"2026-12-25T16-46-01-632Z":         utc,
		".trash/2026-12-25T16-46-01-632Z/": utc,
		"2026-12-25T16:46:01.632Z":         utc,
		"2026-12-25T17:46:01+0100":         utc.Truncate(time.Second).Add(time.Second - 1),
		" 2026-12-25 16:46 ":               time.Date(2026, 12, 25, 16, 47, 0, -1, time.Local),
		"2026-12-25":                       time.Date(2026, 12, 26, 0, 0, 0, -1, time.Local),
	} {
		got, err := ParseTime(text)
		require.NoError(t, err, text)
		assert.True(t, want.Equal(got), "%s gives %s", text, got)
	}
	for _, text := range []string{"", "noon", "01/02/2026", "2026-13-01"} {
		_, err := ParseTime(text)
		assert.ErrorContains(t, err, "is not a time", text)
	}
}

func TestResolve(t *testing.T) {
	t.Parallel()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, os.Mkdir(dir+"/logs", 0o700))
	require.NoError(t, os.Symlink("logs", dir+"/link"))
	roots := map[string]string{dir + "/mnt": ".", dir + "/logs": "files/work-logs"}
	for typed, want := range map[string][]Target{
		"./sessions/demo/":                           {{Path: "sessions/demo"}},
		dir + "/mnt/files/a":                         {{Path: "files/a"}},
		dir + "/link/gone/a b":                       {{Path: "files/work-logs/gone/a b"}},
		".trash/2026-12-25T16-46-01-000Z/agent/A.md": {{"agent/A.md", time.Date(2026, 12, 25, 16, 46, 1, 0, time.UTC)}},
		dir + "/elsewhere":                           nil,
		"sessions/../../x":                           nil,
		"":                                           nil,
	} {
		assert.Equal(t, want, Resolve(typed, roots), typed)
	}
}

func TestPartsAndConversations(t *testing.T) {
	t.Parallel()
	var b Batch
	for _, path := range []string{"files/c/p/a.jsonl", "files/c/p/m/MEMORY.md", "sessions/s/a.jsonl.1.bak", "sessions/s/session.jsonl"} {
		b.Files = append(b.Files, File{Path: path})
	}
	parts := b.Parts()
	require.Len(t, parts, 2)
	assert.Equal(t, []string{"files/c/p", "sessions/s"}, []string{parts[0].Common(), parts[1].Common()})
	assert.Equal(t, []string{"files/c/p/a.jsonl", "sessions/s"}, b.Conversations())
}
