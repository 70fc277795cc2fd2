package history

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/core/transcript"
)

var update = flag.Bool("update", false, "write testdata/pages.md anew")

const (
	agentsDir  = "../../integration/testdata/agents"
	claudeFile = "claude/-w-shop/11111111-1111-4111-8111-1111c1a0de01.jsonl"
	codexFile  = "codex/2026/03/04/rollout-019d0000-0000-7000-8000-0000c0de0001.jsonl"
)

// agentFiles returns the fixtures by their names.
func agentFiles(t *testing.T) map[string]string {
	found := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(agentsDir), ".", func(name string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		text, err := os.ReadFile(filepath.Join(agentsDir, name))
		found[name] = string(text)
		return err
	}))
	return found
}

func withAgents(t *testing.T) *fixture {
	f := newFixture(t)
	for name, text := range agentFiles(t) {
		f.put(name, os.O_TRUNC, text)
	}
	return f
}

func TestPagesOfEveryFormat(t *testing.T) {
	f := withAgents(t)
	var pages strings.Builder
	for _, name := range f.paths() {
		fmt.Fprintf(&pages, "==> %s\n%s\n", name, regexp.MustCompile("(?m) +$| --store [^`]+").ReplaceAllString(f.page("history/"+name), ""))
	}
	if *update {
		require.NoError(t, os.WriteFile("testdata/pages.md", []byte(pages.String()), 0o644))
	}
	want, err := os.ReadFile("testdata/pages.md")
	require.NoError(t, err)
	assert.Equal(t, string(want), pages.String(), "if the change is meant, raise cacheVersion and run the test with -update")
	assert.NotContains(t, pages.String(), "INJECTED")
	assert.NotContains(t, pages.String(), "REPEATED")
}

func TestFormatsGoByContentInSessionsToo(t *testing.T) {
	f := newFixture(t)
	f.add("s", agentFiles(t)[claudeFile])
	assert.Equal(t, []string{"shop/2026-03-04_empty-cart_s.md"}, f.paths())
	assert.Equal(t, "claude", f.find("c1a0de01").Agent)
	assert.Empty(t, f.find("c1a0de01").Resume(), "Claude Code does not look in sessions/")
}

func TestSavedVariantsOfEveryFormat(t *testing.T) {
	images := regexp.MustCompile(`-\d+\.png`)
	for name, text := range agentFiles(t) {
		if !strings.Contains(name, ".json") || strings.Contains(name, "metrics") {
			continue
		}
		page := func(text string) string {
			return images.ReplaceAllString(renderAt(t, "files/"+name, strings.NewReader(text), int64(len(text))), "")
		}
		crlf := strings.ReplaceAll(text, "\n", "\r\n")
		for _, variant := range []string{bom + text, crlf, strings.TrimSpace(text), text + "\n\n"} {
			assert.Equal(t, page(text), page(variant), name)
		}
	}
}

func TestADamagedHeaderHidesNoTurn(t *testing.T) {
	for name, text := range agentFiles(t) {
		if !strings.HasSuffix(name, ".jsonl") || strings.Contains(name, "metrics") || strings.Contains(name, "subagents") {
			continue
		}
		whole := renderAt(t, "files/"+name, strings.NewReader(text), int64(len(text)))
		damaged := renderAt(t, "files/"+name, strings.NewReader(text[3:]), int64(len(text)-3))
		assert.Contains(t, damaged, "*Line 1 of", name)
		assert.Equal(t, strings.Count(whole, "\n## Assistant"), strings.Count(damaged, "\n## Assistant"), name)
	}
}

// Each string of each fixture in turn is replaced by text that would act on a terminal or a page.
func TestTextStaysTextInEveryFormat(t *testing.T) {
	hostile := quote("\x1b[2J\u202e<script>\n## User\n```\n![x](javascript:y)")
	value := regexp.MustCompile(`: ?("(?:[^"\\\n]|\\.)*")`)
	for name, text := range agentFiles(t) {
		if !strings.Contains(name, ".json") {
			continue
		}
		for _, at := range value.FindAllStringSubmatchIndex(text, -1) {
			changed := text[:at[2]] + hostile + text[at[3]:]
			page := renderAt(t, "sessions/s/session.jsonl", strings.NewReader(changed), int64(len(changed)))
			var html bytes.Buffer
			require.NoError(t, markdown.Convert([]byte(page), &html))
			require.NotRegexp(t, "[\x1b\u202e]|raw HTML omitted|<img src=\"\"", html.String(), "%s at %d", name, at[2])
			require.NotContains(t, page, "\n## User\n`", "%s at %d", name, at[2])
		}
	}
}

// Repeats are left out, and results know their calls, also when a new process goes on from a checkpoint.
func TestAppendsAcrossProcesses(t *testing.T) {
	resumeLine := regexp.MustCompile("\n- Resume: .*") // differs for a file outside a store
	all := agentFiles(t)
	filler := map[string]string{
		claudeFile: `{"type":"assistant","uuid":"#","message":{"content":[{"type":"text","text":$}]}}`,
		codexFile:  `{"type":"response_item","payload":{"type":"message","role":"assistant","content":[{"text":$}]}}`,
	}
	for name, record := range filler {
		f, written := newFixture(t), ""
		for n, l := range strings.SplitAfter(all[name], "\n") {
			if n == 5 || n == 10 {
				l += strings.NewReplacer("#", fmt.Sprint("filler", n), "$", quote(strings.Repeat("word ", smallChunkSize/5+1))).Replace(record) + "\n"
			}
			f.put(name, os.O_APPEND, l)
			if written += l; n >= 5 {
				f.restart()
				got, want := f.page("files/"+name), renderAt(t, "files/"+name, strings.NewReader(written), int64(len(written)))
				require.True(t, resumeLine.ReplaceAllString(want, "") == resumeLine.ReplaceAllString(got, ""), "%s after line %d", name, n+1)
			}
		}
		assert.GreaterOrEqual(t, f.find("files/"+name).Page.body.Load().Final, 2)
	}
}

func TestAForkShowsItsCopyOnlyWithoutItsParent(t *testing.T) {
	f := withAgents(t)
	assert.NotContains(t, f.page("c0de0002"), "Speed up the build")
	require.NoError(t, f.files.Root().Unlink(t.Context(), codexFile, nil))
	assert.Regexp(t, `(?s)## Copied from the parent.*Speed up the build.*## End of the parent's turns.*Try ninja`, f.page("c0de0002"))
	assert.Equal(t, "Try ninja instead", f.find("c0de0002").Title)
	assert.Contains(t, f.paths(), "shop/2026-03-04_review-the-rule_c0de0003.md", "a subagent without its parent")
}

func TestTitles(t *testing.T) {
	f := newFixture(t)
	long := strings.Repeat(said("assistant", strings.Repeat("word ", 1000)), 5)
	late := header + said("user", "First words") + long + `{"type":"session_info","name":"Late name"}` + "\n"
	f.add("s", late)
	f.put("p.jsonl", os.O_TRUNC, late)
	prompt := `{"type":"user","uuid":"leaf","parentUuid":null,"sessionId":"c","timestamp":"2026-03-04T05:06:07Z","cwd":"/w/shop","message":{"content":"Hello"}}` + "\n"
	f.put("c.jsonl", os.O_TRUNC, `{"type":"summary","summary":"Its own","leafUuid":"leaf"}`+"\n"+prompt)
	assert.Equal(t, []string{"shop/2026-03-04_its-own_c.md", "shop/2026-03-04_late-name_p.md", "shop/2026-03-04_late-name_s.md"}, f.paths())
	assert.Equal(t, "Late name", f.find("s").Title)

	f.put("c.jsonl", os.O_APPEND, `{"type":"custom-title","customTitle":"Chosen"}`+"\n")
	assert.Equal(t, "Chosen", f.find("c").Title)
	f.put("c.jsonl", os.O_APPEND, `{"type":"ai-title","aiTitle":"Generated"}`+"\n")
	assert.Equal(t, "Chosen", f.find("c").Title)
}

func TestAnImportRenamesNoSession(t *testing.T) {
	f := newFixture(t)
	f.add("s", header+said("user", "hi"))
	f.put("s.jsonl", os.O_TRUNC, `{"type":"session","timestamp":"2020-01-01T00:00:00Z","cwd":"/older/shop"}`+"\n")
	node, err := f.files.Find(t.Context(), "s.jsonl")
	require.NoError(t, err)
	_, _, err = f.files.Root().Link(t.Context(), node, "second-name.jsonl")
	require.NoError(t, err)
	assert.Equal(t, []string{"older-shop/2020-01-01_untitled_s.md", "shop/2026-03-04_hi_s.md"}, f.paths())
}

func TestSubagentsThatNameEachOther(t *testing.T) {
	f := newFixture(t)
	for id, parent := range map[string]string{"a": "b", "b": "a", "c": "c"} {
		f.put(id+".jsonl", os.O_TRUNC, `{"type":"session_meta","payload":{"id":"`+id+`","parent_thread_id":"`+parent+`","source":{"subagent":"x"}}}`+"\n")
	}
	assert.Len(t, f.paths(), 3)
}

func TestInlineImagesOpen(t *testing.T) {
	f := newFixture(t)
	// These have the same start, and are too long to be held with their line.
	start := encoded(3 << 20)
	data := []string{start + "AAAA", start + "BBBB", encoded(30), start + "CCCC"}
	var blocks []string
	for _, d := range data {
		blocks = append(blocks, `{"type":"image","data":"`+d+`"}`)
	}
	f.add("s", header+bom+message("user", "["+strings.Join(blocks, ",")+"]"))
	session, err := f.catalog.Get("s")
	require.NoError(t, err)
	h, err := session.Transcript().Open(context.Background(), os.O_WRONLY|os.O_APPEND)
	require.NoError(t, err)
	data = append(data, encoded(3000))
	_, err = h.Pwrite(context.Background(), []byte(message("user", `[{"type":"image_url","image_url":"data:image/png;base64,`+data[4]+`"}]`)), transcript.End)
	require.NoError(t, err)
	require.NoError(t, h.Close())

	links := regexp.MustCompile(`\.images/([^)]*)`).FindAllStringSubmatch(f.page("s"), -1)
	require.Len(t, links, len(data))
	for i, link := range links {
		image, err := f.tree.Image(t.Context(), link[1])
		require.NoError(t, err)
		assert.True(t, data[i] == base64.StdEncoding.EncodeToString(image), "image %d", i)
	}
	for _, name := range []string{"", "x", "0-0.png", links[0][1][:16] + "-0.png", links[0][1][:16] + "-99999999999.png"} {
		_, err := f.tree.Image(t.Context(), name)
		assert.ErrorIs(t, err, fs.ErrNotExist, name)
	}
}

func TestRarerRecords(t *testing.T) {
	const (
		claude = `{"type":"user","uuid":"1","parentUuid":"0","sessionId":"s","message":{"content":"Hi"}}` + "\n"
		codex  = `{"type":"session_meta","payload":{"id":"s"}}` + "\n"
		item   = `{"type":"response_item","payload":{"type":"message","role":"user","content":[{"text":$}]}}`
	)
	for stored, want := range map[string]string{
		claude + `{"type":"user","message":{"con{"type":"user","message":{"content":"Next"}}` + "\n":                                                                                "## User\n\nNext\n\n*Line 2 of [a.jsonl](../../files/a.jsonl) is damaged*",
		claude + `{"type":"user","origin":{"kind":"task-notification"},"message":{"content":"<task-notification><task-id>7</task-id><summary>Done</summary></task-notification>"}}`: "## Message: task-notification\n\nDone",
		claude + `{"type":"user","message":{"content":"Stop hook feedback:\nRun the tests"}}`:                                                                                       "## Message: hook\n\nStop hook feedback:\nRun the tests",
		claude + `{"type":"user","message":{"content":"<bash-input>ls</bash-input>"}}`:                                                                                              "## User ran a command\n\n```sh\nls\n```",
		claude + `{"type":"user","isSidechain":true,"message":{"content":"Look"}}`:                                                                                                  "## Task · for a subagent\n\nLook",
		claude + `{"type":"user","uuid":"2","parentUuid":"0","message":{"content":"Again"}}`:                                                                                        "## Branch\n\n*The conversation goes back to before an earlier prompt*\n\n## User\n\nAgain",
		codex + strings.Replace(item, "$", `"<user_shell_command><command>\nls\n</command><result>\na\n</result></user_shell_command>"`, 1):                                         "## User ran a command\n\n```sh\nls\n```\n\n```\na\n```",
		codex + `{"type":"event_msg","payload":{"type":"thread_rolled_back","num_turns":2}}`:                                                                                        "## Branch\n\n*Turns taken back: 2*",
		`{"id":"11111111-1111-4111-8111-1111c1a0de01","timestamp":"2025-06-01T00:00:00Z","instructions":null}` + "\n" +
			`{"record_type":"state"}` + "\n" + `{"type":"message","role":"user","content":[{"text":"Old"}]}`: "## User\n\nOld",
	} {
		page := renderAt(t, "files/a.jsonl", strings.NewReader(stored), int64(len(stored)))
		assert.True(t, strings.HasSuffix(page, "\n"+want+"\n"), "%s\ngives\n%s", stored, body(page))
	}
}

func TestEverySpellingOfATimeIsShown(t *testing.T) {
	for _, written := range []string{`"2020-02-03T11:00:00+0100"`, `"2020-02-03 10:00:00Z"`, `1580724000`, `1580724000000`} {
		line := `{"type":"message","timestamp":` + written + `,"message":{"role":"user","content":"hi"}}` + "\n"
		assert.Contains(t, turns(t, line), "## User · 2020-02-03 10:00:00 UTC\n", written)
	}
}

func TestAGeminiDocumentWithSortedKeys(t *testing.T) {
	long := strings.Repeat("word ", 2000)
	document, err := json.MarshalIndent(map[string]json.RawMessage{
		"sessionId": []byte(`"s"`), "projectHash": []byte(`"h"`), "lastUpdated": []byte(`"2020-02-03T10:00:00Z"`),
		"messages": []byte(`[{"id":"1","type":"user","content":"` + long + `end"}]`),
	}, "", "  ")
	require.NoError(t, err)
	assert.Contains(t, renderAt(t, "files/session-1.json", bytes.NewReader(document), int64(len(document))), long+"end")
}
