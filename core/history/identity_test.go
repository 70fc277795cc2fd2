package history

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	firstID  = "019e0000-0001-7000-8000-000000000011"
	secondID = "019e0000-0002-7000-8000-000000000022"
)

// withCase returns a store whose files/ is a directory of testdata/cases.
func withCase(t *testing.T, name string) *fixture {
	f, dir := newFixture(t), os.DirFS(filepath.Join("testdata/cases", name))
	require.NoError(t, fs.WalkDir(dir, ".", func(name string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		text, err := fs.ReadFile(dir, name)
		f.put(name, os.O_TRUNC, string(text))
		return err
	}))
	return f
}

func TestCases(t *testing.T) {
	const user = `## User[^\n]*\n\n`
	for name, c := range map[string]struct {
		slugs []string
		page  string // of the first conversation
	}{
		"codex-reverted":       {[]string{"plan-the-walrus-migration"}, `(?s)walrus migration.*## Branch.*add an index.*## Branch.*pelican`},
		"codex-renamed":        {[]string{"walrus-rollout"}, `^# Walrus rollout`},
		"codex-goal":           {[]string{"make-the-invoice-totals-round-evenly"}, user + `Make the invoice totals round evenly\n\n## Assistant`},
		"claude-plan":          {[]string{"round-invoice-totals-evenly"}, user + `Implement the following plan`},
		"claude-setting":       {[]string{"fix-the-walrus-test", "fix-the-walrus-test", "fix-the-walrus-test"}, user + `/clear`},
		"claude-paste":         {[]string{"fix-the-walrus-test-it-fails-on-tuesdays"}, user + `Fix the walrus test\nIt fails on Tuesdays\n\n## Assistant`},
		"claude-typed-markers": {[]string{"request-interrupted-by-user-keeps-showing-so-fix"}, `(?s)` + user + `[^#]*walrus.*` + user + `[^#]*heron.*` + user + `[^#]*pelican`},
		"claude-cd":            {[]string{"sketch-the-walrus-service"}, `- Directory: /w/shop\n`},
		"claude-fork":          {[]string{"explain-the-walrus-module", "try-it-with-a-heap"}, user + `Explain the walrus module`},
		"claude-worktree":      {[]string{"fix-the-walrus-test", "fix-the-walrus-build"}, `- Directory: /w/shop\n`},
	} {
		f := withCase(t, name)
		var want []string
		for i, slug := range c.slugs {
			want = append(want, fmt.Sprintf("shop/2026-03-04_%s_000000%d.md", slug, 11*(i+1)))
		}
		assert.ElementsMatch(t, want, f.paths(), name)
		assert.Regexp(t, c.page, f.page(firstID), name)
	}
}

func TestNestedSubagentsHavePages(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, os.CopyFS(f.dir, os.DirFS("../../integration/testdata/omp-nested")))
	const top = "shop/2026-03-04_plan-it_00000011"
	assert.Equal(t, []string{
		top + ".md", top + "/2026-03-04_make-a-plan_Plan.md", top + "/2026-03-04_make-a-plan_Plan/2026-03-04_find-the-walrus_Plan.Scout.md",
	}, f.paths())
	assert.Contains(t, f.page("Plan.Scout"), "- Parent: [Make a plan](../2026-03-04_make-a-plan_Plan.md)")
	assert.Equal(t, "shop", f.find("Plan.Scout").Project)
}

func turnTime(n int) time.Time { return time.Date(2026, 3, 4, 10, 0, n, 0, time.UTC) }

// transcriptWith returns a prompt for each word. The nth is written at turnTime(n).
func transcriptWith(agent, id string, words ...string) string {
	layout := map[string][2]string{
		"claude":  {"", `{"type":"user","uuid":"#","parentUuid":null,"sessionId":"@","cwd":"/w/shop",T,"message":{"content":"$"}}`},
		"codex":   {`{"type":"session_meta",T,"payload":{"id":"@"}}`, `{"type":"event_msg",T,"payload":{"type":"user_message","message":"$"}}`},
		"pi":      {`{"type":"session","id":"@","cwd":"/w/shop",T}`, `{"type":"message","id":"#",T,"message":{"role":"user","content":"$"}}`},
		"gemini":  {`{"sessionId":"@","projectHash":"h"}`, `{"type":"user","id":"#",T,"content":"$"}`},
		"copilot": {`{"type":"session.start",T,"data":{"sessionId":"@"}}`, `{"type":"user.message","id":"#",T,"data":{"content":"$"}}`},
	}[agent]
	record := func(layout string, n int, word string) string {
		at := `"timestamp":"` + turnTime(n).Format(time.RFC3339) + `"`
		return strings.NewReplacer("#", fmt.Sprint(n), "@", id, "$", word, ",T", ","+at).Replace(layout) + "\n"
	}
	text := strings.TrimLeft(record(layout[0], 0, ""), "\n")
	for n, word := range words {
		text += record(layout[1], n, word)
	}
	return text
}

func TestCopiesCountOnceAndHideNoTurn(t *testing.T) {
	for _, agent := range []string{"claude", "codex", "pi", "gemini", "copilot"} {
		f, name := newFixture(t), "/"+firstID+".jsonl"
		f.put("a"+name, os.O_TRUNC, transcriptWith(agent, firstID, "alpha", "beta", "gamma"))
		alone := body(f.page(firstID))
		f.put("a.kept"+name, os.O_TRUNC, transcriptWith(agent, firstID, "alpha", "beta", "gamma"))
		f.put("b"+name, os.O_TRUNC, transcriptWith(agent, firstID, "alpha"))
		assert.Len(t, f.paths(), 1, agent)
		assert.Equal(t, alone, body(f.page(firstID)), agent)
		assert.Equal(t, "files/a"+name, f.find("files/b"+name).Transcript, agent)

		f.put("b"+name, os.O_TRUNC, transcriptWith(agent, firstID, "alpha", "diverged"))
		assert.Regexp(t, `^\n## Branch\n\n\*Only another copy.*\n\n## User.*\n\ndiverged\n$`, strings.TrimPrefix(body(f.page(firstID)), alone), agent)

		f.put("b"+name, os.O_TRUNC, transcriptWith(agent, firstID, "alpha", "beta", "gamma", "delta"))
		assert.Equal(t, "files/b"+name, f.find(firstID).Transcript, agent)
		assert.Regexp(t, `^\n## User.*\n\ndelta\n$`, strings.TrimPrefix(body(f.page(firstID)), alone), agent)

		require.NoError(t, f.files.Root().Unlink(t.Context(), "b"+name, nil))
		f.restart()
		assert.Equal(t, alone, body(f.page(firstID)), agent)
	}
}

func TestAnImageDoesNotMakeCopiesDiffer(t *testing.T) {
	f := newFixture(t)
	text := transcriptWith("codex", firstID, "alpha") + codexSaid("See", quote("data:image/png;base64,"+encoded(300_000)))
	f.put("r.jsonl", os.O_TRUNC, text)
	f.put("r.jsonl.zst", os.O_TRUNC, zstdOf(t, text))
	assert.Equal(t, 1, strings.Count(f.page(firstID), "See"))
}

func TestAClaudeForkShowsOnlyItsOwnTurns(t *testing.T) {
	marked := withCase(t, "claude-fork")
	assert.Contains(t, marked.page(secondID), "- Parent: [Explain the walrus module](")
	assert.NotContains(t, body(marked.page(secondID)), "walrus")

	f := newFixture(t) // --fork-session marks nothing, and the parent goes on for longer
	f.put(firstID+".jsonl", os.O_TRUNC, transcriptWith("claude", firstID, "copied", "parent", "later"))
	f.put(secondID+".jsonl", os.O_TRUNC, `{"type":"queue-operation","timestamp":"2026-03-04T10:00:01Z"}`+"\n"+transcriptWith("claude", secondID, "copied", "own"))
	assert.Equal(t, firstID, f.find(secondID).Parent)
	assert.Equal(t, "own", f.find(secondID).Title)
	assert.NotContains(t, body(f.page(secondID)), "copied")
	assert.Contains(t, body(f.page(firstID)), "copied")

	require.NoError(t, f.files.Root().Unlink(t.Context(), firstID+".jsonl", nil))
	assert.Contains(t, body(f.page(secondID)), "copied")
}

func TestAConversationHasTheTimeOfItsLastTurn(t *testing.T) {
	f := newFixture(t)
	check := func(want time.Time) {
		c := f.find(firstID)
		info, err := c.Page.Stat(t.Context(), Full)
		require.NoError(t, err)
		project, err := f.tree.Find(t.Context(), path.Dir(c.Path))
		require.NoError(t, err)
		assert.Equal(t, []time.Time{want, want, want}, []time.Time{c.LastTurn, time.Unix(0, info.Modified).UTC(), project.Modified.UTC()})
	}
	f.put("a.jsonl", os.O_TRUNC, transcriptWith("pi", firstID, "a", "b"))
	check(turnTime(1))
	f.put("a.jsonl", os.O_TRUNC, transcriptWith("pi", firstID, "a", "b", "c"))
	check(turnTime(2))
	f.put("a.jsonl", os.O_APPEND, `{"type":"session_info","timestamp":"2026-06-01T00:00:00Z","name":"Late"}`+"\n")
	check(turnTime(2))
}

func TestCodexNamesFollowTheIndex(t *testing.T) {
	f := withCase(t, "codex-renamed")
	named := func(name, at string) string {
		return `{"id":"` + firstID + `","thread_name":"` + name + `","updated_at":"` + at + `T00:00:00Z"}` + "\n"
	}
	assert.Equal(t, "Walrus rollout", f.find(firstID).Title)
	f.put("codex.session_index.jsonl", os.O_APPEND, named("Newer", "2026-04-01"))
	f.put("laptop.session_index.jsonl", os.O_TRUNC, named("Older", "2026-01-01"))
	assert.Equal(t, "Newer", f.find(firstID).Title)
}

func TestAWorktreeStaysWithItsRepository(t *testing.T) {
	f := newFixture(t)
	worktree := t.TempDir()
	require.NoError(t, os.WriteFile(worktree+"/.git", []byte("gitdir: /w/shop/.git/worktrees/1\n"), 0o600))
	f.put("a.jsonl", os.O_TRUNC, strings.Replace(transcriptWith("pi", firstID, "a"), "/w/shop", worktree, 1))
	assert.Equal(t, "shop", f.find(firstID).Project)
	require.NoError(t, os.RemoveAll(worktree))
	f.restart()
	assert.Equal(t, "shop", f.find(firstID).Project)
}

func TestInProject(t *testing.T) {
	f := newFixture(t)
	for id, cwd := range map[string]string{"a": "/a/shop", "b": "/b/shop", "c": "/a/shop.worktrees/1", "d": "/a/My App", "e": "/a/blog", "f": "/a/wiki"} {
		f.put(id+".jsonl", os.O_TRUNC, strings.Replace(transcriptWith("pi", id, "hi"), "/w/shop", cwd, 1))
	}
	all, err := f.tree.Conversations(t.Context())
	require.NoError(t, err)
	for project, want := range map[string]string{"SHOP": "cba", "b-shop": "b", "my app": "d", "/a/shop/": "ca", "/a/shop.worktrees/1": "c", "/a/sho": ""} {
		kept, err := InProject(all, project)
		require.NoError(t, err)
		got := ""
		for _, c := range kept {
			got += c.ID
		}
		assert.Equal(t, want, got, project)
	}
	_, err = InProject(all, "shpo")
	assert.ErrorContains(t, err, `no project is called "shpo"; the nearest are shop,`)
}
