package integration

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

// agentDir makes Work/name with every kind of thing that adopt carries.
func agentDir(t *testing.T, m *harness.FS, name string) string {
	t.Helper()
	dir := filepath.Join(m.Work, name)
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "2026/12"), 0o755))
	for i := range 5 {
		data := bytes.Repeat(screenshotLine(byte(i%2), 100_000), 3)
		require.NoError(t, os.WriteFile(filepath.Join(dir, "2026/12", fmt.Sprintf("rollout-%d.jsonl", i)), data, 0o640))
	}
	m.Sh(`cd "$WORK/` + name + `"; mkdir empty closed; echo notes > 'closed/a b'; : > nothing.jsonl; echo x > $'odd\nname'
		ln 2026/12/rollout-0.jsonl hard; ln -s 2026/12/rollout-1.jsonl latest; ln -s nowhere dangling
		chmod 444 hard; chmod 555 closed; chmod 750 .; find . -exec touch -h -t 200102030405.06 {} +`)
	return dir
}

// describeWithTimes is describeTree, through a link and with the root and mtimes.
func describeWithTimes(t *testing.T, root string) map[string]string {
	t.Helper()
	root, err := filepath.EvalSymlinks(root)
	require.NoError(t, err)
	found := describeTree(t, root)
	for _, name := range append(slices.Collect(maps.Keys(found)), ".") {
		info, err := os.Lstat(filepath.Join(root, name))
		require.NoError(t, err)
		found[name] += fmt.Sprint(" ", info.Mode(), " ", info.ModTime().UnixNano())
	}
	return found
}

func TestAdoptAndRestore(t *testing.T) {
	for _, flag := range []string{"--delete=false", "--delete"} {
		t.Run(flag, func(t *testing.T) {
			m := harness.Mount(t, harness.Options{})
			dir := agentDir(t, m, "logs")
			want := describeWithTimes(t, dir)

			r := m.TryCLI("adopt", flag, "logs/", m.Dir)
			require.Zero(t, r.Code, r.Stderr)
			assert.Contains(t, r.Stdout, "10 files (2.0 MB) stored in 238 kB, which saves 1.8 MB (88%)")
			assert.Contains(t, r.Stderr, "no service will mount")
			target, _ := os.Readlink(dir)
			assert.Equal(t, m.Path("files/work-logs"), target)
			m.Remount()
			assert.Equal(t, want, describeWithTimes(t, dir))
			if flag == "--delete" {
				assert.Equal(t, "logs\n", m.Sh(`ls "$WORK"`))
			} else {
				assert.Equal(t, want, describeWithTimes(t, dir+".before-agentfs"))
			}
			assert.Equal(t, "work-logs\n", m.Sh(`ls -A files`))

			// A second run must not bring back, or undo, what has changed since.
			m.Sh(`cd "$WORK/logs"; echo more >> 2026/12/rollout-2.jsonl; rm 2026/12/rollout-3.jsonl`)
			want = describeWithTimes(t, dir)
			assert.Contains(t, m.CLI("adopt", "--delete", "logs", m.Dir), "Already adopted")
			assert.Equal(t, want, describeWithTimes(t, dir))

			m.Sh(`test -e "$WORK/.logs.agentfs" || test -L "$WORK/.logs.agentfs"`)
			m.Kill()
			m.Env = []string{"AGENTFS_STORE=" + filepath.Join(m.Work, "another")}
			assert.Contains(t, m.CLI("restore", "logs"), "9 files")
			m.Sh(`test ! -L logs`)
			assertAbsent(t, filepath.Join(m.Work, ".logs.agentfs"))
			assert.Equal(t, want, describeWithTimes(t, dir))
			assert.Contains(t, m.CLI("restore", "logs"), "nothing to restore")

			m.Start()
			assert.Contains(t, m.CLI("adopt", flag, "logs", m.Dir), "files/work-logs-2")
			assert.Equal(t, want, describeWithTimes(t, dir))
		})
	}
}

func TestAdoptDryRun(t *testing.T) {
	m := harness.New(t, harness.Options{})
	agentDir(t, m, "logs")
	before := describeWithTimes(t, m.Work)
	assert.Contains(t, m.CLI("adopt", "--dry-run", "logs"), "10 files (2.0 MB) would take about 238 kB")
	assert.Equal(t, before, describeWithTimes(t, m.Work))
	assertAbsent(t, m.Store)
}

func TestAdoptAgentsByName(t *testing.T) {
	m := harness.Mount(t, harness.Options{Env: []string{"CODEX_HOME=", "CLAUDE_CONFIG_DIR=", "PI_CODING_AGENT_DIR="}})
	assert.Contains(t, m.ShFails(`agentfs adopt codex "$MNT"`), "set CODEX_HOME")
	for i, c := range []struct{ agent, variable, home, dir string }{
		{"codex", "CODEX_HOME", ".codex", "sessions"},
		{"claude", "CLAUDE_CONFIG_DIR", ".claude", "projects"},
		{"pi", "PI_CODING_AGENT_DIR", ".pi/agent", "sessions"},
	} {
		for _, start := range []string{`home=~/` + c.home, fmt.Sprintf(`home=$WORK/%d; export %s=$home`, i, c.variable)} {
			assert.Equal(t, "hello\nhello\n", m.Sh(start+`; dir=$home/`+c.dir+`; mkdir -p "$dir"; echo hello > "$dir/s.jsonl"
				agentfs adopt `+c.agent+` "$MNT" >&2; test -L "$dir"; cat "$dir/s.jsonl"
				if [ `+c.agent+` = codex ]; then ln "$dir/s.jsonl" "$home/archived_sessions/"; fi
				agentfs restore `+c.agent+` >&2; test -z "$(find "$home" -type l)"; cat "$dir/s.jsonl"`))
		}
	}
}

func TestAdoptRefusals(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	dir := agentDir(t, m, "logs")
	m.Sh(`cd "$WORK"; mkdir fifo; mkfifo fifo/f`)
	want := describeWithTimes(t, dir)
	for script, cause := range map[string]string{
		`exec 3>>logs/nothing.jsonl; agentfs adopt logs "$MNT" 3>&-; true`:         "nothing.jsonl open",
		`exec 3<logs/nothing.jsonl; agentfs adopt --delete logs "$MNT" 3>&-; true`: "nothing.jsonl open",
		`agentfs adopt fifo "$MNT"`:         "FIFO",
		`agentfs adopt logs/hard "$MNT"`:    "not a directory",
		`agentfs adopt absent "$MNT"`:       "no such file",
		`agentfs adopt "" "$MNT"`:           "empty",
		`agentfs adopt logs`:                "missing MOUNTPOINT",
		`agentfs adopt logs fifo`:           "not an agentfs mount",
		`agentfs adopt .. "$MNT"`:           "overlaps",
		`agentfs adopt "$STORE" "$MNT"`:     "overlaps",
		`agentfs adopt "$MNT/files" "$MNT"`: "overlaps",
		`agentfs restore logs/hard`:         "not an adopted directory",
	} {
		assert.Contains(t, m.ShFails(`cd "$WORK"; `+script), cause, script)
	}
	assert.Contains(t, m.ShFails(`agentfs adopt "$WORK/logs" `+m.Second("--read-only").Dir), "read-only")
	assert.Equal(t, want, describeWithTimes(t, dir))
	assert.Equal(t, "fifo\nlogs\n", m.Sh(`ls -A files; ls -A "$WORK"`))
}

func TestRestoreKeepsTheLinkUnlessAllIsWell(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	dir := agentDir(t, m, "logs")
	m.CLI("adopt", "--delete", "logs", m.Dir)
	assert.Contains(t, m.ShFails(`cd "$WORK"; exec 3>>logs/nothing.jsonl; agentfs restore logs 3>&-; true`), "nothing.jsonl open")
	want := describeWithTimes(t, dir)
	m.Stop()
	m.Sh(`mv "$STORE" moved; mv moved/.agentfs/files-blobs blobs`)
	assert.Contains(t, m.ShFails(`agentfs restore logs`), "--store")
	assert.Contains(t, m.ShFails(`agentfs restore logs --store moved`), "is missing")
	m.Sh(`test -L logs; grep -q notes "logs.restoring-from-agentfs/closed/a b"; mv blobs moved/.agentfs/files-blobs`)
	m.CLI("restore", "logs", "--store", "moved")
	assert.Equal(t, want, describeWithTimes(t, dir))
}

func TestAdoptSurvivesKills(t *testing.T) { killWhileAdopting(t, 6) }

// killMidway runs agentfs until it ends, or kills it after the delay.
func killMidway(t *testing.T, m *harness.FS, delay time.Duration, args []string) (finished bool) {
	t.Helper()
	cmd := m.Command(harness.Binary(t), args...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	require.NoError(t, cmd.Start())
	defer time.AfterFunc(delay, func() { _ = cmd.Process.Kill() }).Stop()
	err := cmd.Wait()
	require.True(t, err == nil || !cmd.ProcessState.Exited(), "%v: %s", args, &stderr)
	return err == nil
}

// requireEveryFileWhole looks for each regular file of the original in dir and beside it.
func requireEveryFileWhole(t *testing.T, dir string, original map[string][]byte) {
	t.Helper()
	places, _ := filepath.Glob(dir + "*")
	for name, want := range original {
		whole := false
		for _, place := range places {
			got, err := os.ReadFile(filepath.Join(place, name))
			whole = whole || err == nil && bytes.Equal(got, want)
			require.False(t, place == dir && err == nil && !bytes.Equal(got, want), "the agent would see a part of %s", name)
		}
		require.True(t, whole, "%s is nowhere", name)
	}
}

func regularFiles(t *testing.T, dir string) map[string][]byte {
	found := map[string][]byte{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.Type().IsRegular() {
			found[path[len(dir):]], err = os.ReadFile(path)
		}
		return err
	}))
	return found
}

func killWhileAdopting(t *testing.T, rounds uint64) {
	m := harness.Mount(t, harness.Options{})
	kills := 0
	for round := range rounds {
		r := rand.New(rand.NewPCG(round, 3))
		dir := agentDir(t, m, fmt.Sprintf("%03d", round))
		want, original := describeWithTimes(t, dir), regularFiles(t, dir)
		// Each attempt gets a little longer, so the kills spread over all the steps.
		repeat := func(attempts int, args ...string) (finished bool) {
			for delay := 3 * time.Millisecond; !finished && attempts != 0; attempts-- {
				if finished = killMidway(t, m, delay, args); !finished {
					kills++
				}
				requireEveryFileWhole(t, dir, original)
				delay += time.Duration(r.Int64N(int64(delay) / 3))
			}
			return finished
		}
		attempts := -1
		if round%3 == 2 { // restore must also undo an adopt that has not finished
			attempts = 5 + r.IntN(12)
		}
		if repeat(attempts, "adopt", fmt.Sprint("--delete=", round%3 != 0), dir, m.Dir) {
			require.Equal(t, want, describeWithTimes(t, dir), "round %d", round)
		}
		repeat(-1, "restore", dir)
		m.Sh(`test ! -L ` + dir)
		require.Equal(t, want, describeWithTimes(t, dir), "round %d", round)
	}
	assert.Greater(t, kills, int(rounds))
}
