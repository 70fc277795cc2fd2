package integration

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

var noAgentVariables = []string{"CLAUDE_CONFIG_DIR=", "CODEX_HOME=", "PI_CODING_AGENT_DIR=", "PI_CODING_AGENT_SESSION_DIR=", "GEMINI_CLI_HOME=", "COPILOT_HOME=",
	"PI_CONFIG_DIR=", "OMP_PROFILE=", "XDG_DATA_HOME="}

func TestImportEveryAgent(t *testing.T) {
	m := harness.New(t, harness.Options{Env: noAgentVariables})
	assert.Contains(t, m.ShFails(`agentfs import`), "found no history")
	m.Sh(`cd; for f in .claude/projects/p/s.jsonl .claude/.credentials.json .codex/sessions/r.jsonl .codex/auth.json .pi/agent/sessions/p/s.jsonl \
		.gemini/tmp/p/chats/s.jsonl .gemini/tmp/p/.project_root .gemini/tmp/bin/rg .gemini/oauth_creds.json .copilot/session-state/i/events.jsonl
		do mkdir -p "${f%/*}"; echo "$f" > "$f"; done`)
	assert.Contains(t, m.CLI("import", "--dry-run"), "into files/gemini-tmp: 2 new")
	m.Sh(`test ! -e "$STORE"; test ! -e ~/.local`)
	assert.Contains(t, m.CLI("import"), "into files/claude-projects: 1 new, 0 updated, 0 unchanged; 27 B copied.")
	m.Sh(`echo more >> ~/.claude/projects/p/s.jsonl`)
	assert.Contains(t, m.CLI("import", "--dry-run", "claude"), "0 new, 1 updated, 0 unchanged; 5 B to copy")
	assert.Contains(t, m.CLI("import", "claude"), "0 new, 1 updated, 0 unchanged; 5 B copied")
	m.Start()
	assert.Equal(t, `claude-projects/p/s.jsonl
codex-sessions/r.jsonl
copilot-session-state/i/events.jsonl
gemini-tmp/p/.project_root
gemini-tmp/p/chats/s.jsonl
pi-sessions/p/s.jsonl
`, m.Sh(`cd files; find * -type f | sort`))
}

func TestImportCopiesEveryKindAndChangesNothing(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	dir := agentDir(t, m, "logs")
	want := describeWithTimes(t, dir)
	m.CLI("import", "logs", "--as", "my logs")
	assert.Equal(t, want, describeWithTimes(t, dir))
	assert.Equal(t, want, describeWithTimes(t, m.Path("files/my logs")))

	m.Sh(`mkfifo "$WORK/logs/fifo"`)
	for script, cause := range map[string]string{
		`agentfs import absent`:            "no such file",
		`agentfs import logs/hard`:         "not a directory",
		`agentfs import ""`:                "empty",
		`agentfs adopt omp`:                "--store ~/.omp/agent",
		`agentfs import logs --as ../x`:    "no slash",
		`agentfs import logs logs --as x`:  "one SOURCE",
		`agentfs import "$MNT/files"`:      "in the store already",
		`agentfs import "$STORE/.agentfs"`: "in the store already",
	} {
		assert.Contains(t, m.ShFails(`cd "$WORK"; `+script), cause, script)
	}
	r := m.TryCLI("import", "logs", "--as", "my logs")
	assert.Zero(t, r.Code)
	assert.Contains(t, r.Stderr, "left out "+dir+"/fifo")
	assert.Equal(t, "my logs\n", m.Sh(`ls -A files`))
}

func TestImportSurvivesKillsBesideAWriter(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	dir := agentDir(t, m, "logs")
	growing, err := os.OpenFile(filepath.Join(dir, "nothing.jsonl"), os.O_WRONLY|os.O_APPEND, 0)
	require.NoError(t, err)
	stop, stopped := make(chan struct{}), make(chan error)
	go func() {
		for n := 0; ; n++ {
			select {
			case <-stop:
				stopped <- growing.Close()
				return
			case <-time.After(time.Millisecond):
				_, _ = fmt.Fprintf(growing, "{\"n\":%d,", n)
				_, _ = growing.WriteString("\"rest\":1}\n")
			}
		}
	}()
	r := rand.New(rand.NewPCG(1, 2))
	for delay, finished := 3*time.Millisecond, 0; finished < 3; delay += time.Duration(r.Int64N(int64(delay) / 3)) {
		if killMidway(t, m, delay, []string{"import", dir}) {
			finished++
		}
	}
	close(stop)
	require.NoError(t, <-stopped)
	m.CLI("import", dir)
	want, got := regularFiles(t, dir), regularFiles(t, m.Path("files/work-logs"))
	require.Len(t, got, len(want))
	for name := range want {
		assert.True(t, bytes.Equal(want[name], got[name]), name)
	}
	assert.Equal(t, "work-logs\n", m.Sh(`ls -A files`))
}

func TestImportAndAdoptStoreCompressed(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	const (
		addText = `mkdir -p "$WORK/logs"; seq -f '{"type":"message","text":"the same words","n":%g}' 20000 >> "$WORK/logs/$f"; `
		isSmall = `; cmp "$WORK/logs/$f" files/work-logs/$f
			test $(($(wc -c < "$STORE/.agentfs/files/work-logs/$f") * 10)) -lt "$(wc -c < "$WORK/logs/$f")"`
	)
	for range 2 {
		m.Sh(`f=a.jsonl; ` + addText + `agentfs import "$WORK/logs"` + isSmall)
	}
	m.Sh(`f=a.jsonl; sed -i 2d "$WORK/logs/$f"; ` + addText + `agentfs import "$WORK/logs"` + isSmall)
	m.Sh(`f=b.jsonl; ` + addText + `agentfs adopt "$WORK/logs"` + isSmall)
	assert.Equal(t, "a.jsonl\nb.jsonl\n", m.Sh(`ls files/work-logs`))
}

func TestAnUnfinishedCopyIsNotOverlooked(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	require.NoError(t, os.WriteFile(filepath.Join(m.Work, "shot"), screenshotLine(1, 100_000), 0o600))
	m.Sh(`mkdir files/.adopting-notes "$WORK/logs"; agentfs adopt "$WORK/logs"`)
	const name = ".adopting-ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	for command, says := range map[string]string{
		"agentfs gc --min-age 0 --apply": "Removed 1 blob",
		"agentfs fsck --repair":          name,
		`agentfs restore "$WORK/logs"`:   "Restored",
	} {
		m.Sh(`mkdir -p files/` + name + `/d; cp "$WORK/shot" files/` + name + `/d/s.jsonl; chmod 555 files/` + name + `/d`)
		assert.Contains(t, m.TryCLI("fsck").Stdout, name+": leftover")
		assert.Contains(t, m.CLI("gc"), "Would remove files/"+name)
		assert.Contains(t, m.Sh(command), says)
		assert.Equal(t, ".adopting-notes\nwork-logs\n", m.Sh(`ls -A "$STORE/.agentfs/files"`), command)
		m.Remount()
	}
}

func TestWhatImportReplacesGoesToTheTrash(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	assert.Equal(t, "head\nnew\nhead\nold\nhead\nold\n", m.Sh(`mkdir "$WORK/logs"
		for text in old new; do printf 'head\n%s\n' $text | tee "$WORK"/logs/{s.jsonl,notes.md} >/dev/null; agentfs import "$WORK/logs" >&2; done
		cat files/work-logs/s.jsonl; find .trash -type f -exec cat {} +`))
}

func TestRedactAndRepairSayWhatImportBringsBack(t *testing.T) {
	m := harness.New(t, harness.Options{})
	m.Sh(`cd "$WORK"; mkdir logs; head -c 600000 /dev/urandom | od -An -tx4 | sed 's/.*/{"text":"&"}/' > logs/s.jsonl
		agentfs import --as logs ./logs
		dd if=/dev/zero of="$STORE/.agentfs/files/logs/s.jsonl" bs=4096 seek=60 count=40 conv=notrunc`)
	assert.Contains(t, m.CLI("fsck", "--repair"), "run 'agentfs import' now")
	assert.Contains(t, m.Sh(`cd "$WORK"; agentfs import --as logs ./logs`), "0 new, 1 updated")
	assert.Contains(t, m.Sh(`echo sk-live-4f9a27c1 | agentfs redact`), "import copies the text back from them")
}
