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

			// The store's copy is joined, and what was rewritten since is no conflict.
			m.Start()
			m.Sh(`cd "$WORK/logs"; echo rewritten > $'odd\nname'; echo more >> nothing.jsonl`)
			want = describeWithTimes(t, dir)
			assert.Contains(t, m.CLI("adopt", flag, "logs", m.Dir), "files/work-logs\n")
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
				agentfs adopt `+c.agent+` >&2; cat "$dir/s.jsonl"
				if [ `+c.agent+` = claude ]; then test ! -L "$dir"; else test -L "$dir"; fi
				if [ `+c.agent+` = codex ]; then ln -f "$dir/s.jsonl" "$home/archived_sessions/"; fi
				agentfs restore `+c.agent+` >&2; test -z "$(find "$home" -type l)"; cat "$dir/s.jsonl"`))
		}
	}
}

func TestAdoptRefusals(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	dir := agentDir(t, m, "logs")
	m.Sh(`cd "$WORK"; mkdir fifo out; mkfifo fifo/f; ln -s ../logs out/up`)
	want := describeWithTimes(t, dir)
	for script, cause := range map[string]string{
		`exec 3>>logs/nothing.jsonl; agentfs adopt logs "$MNT" 3>&-; true`:         "nothing.jsonl open",
		`exec 3<logs/nothing.jsonl; agentfs adopt --delete logs "$MNT" 3>&-; true`: "nothing.jsonl open",
		`agentfs adopt fifo "$MNT"`:                     "FIFO",
		`agentfs adopt logs/hard "$MNT"`:                "not a directory",
		`agentfs adopt absent "$MNT"`:                   "no such file",
		`agentfs adopt "" "$MNT"`:                       "empty",
		`agentfs adopt logs --store fifo`:               "is not mounted",
		`agentfs adopt omp`:                             "--store ~/.omp/agent",
		`agentfs adopt out`:                             "out/up is a relative link",
		`agentfs adopt --dry-run out`:                   "out/up is a relative link",
		`CODEX_HOME=out agentfs adopt --in-place codex`: "on one mount",
		`agentfs adopt logs fifo`:                       "not an agentfs mount",
		`agentfs adopt .. "$MNT"`:                       "overlaps",
		`agentfs adopt "$STORE" "$MNT"`:                 "overlaps",
		`agentfs adopt "$MNT/files" "$MNT"`:             "overlaps",
		`agentfs restore logs/hard`:                     "not an adopted directory",
	} {
		assert.Contains(t, m.ShFails(`cd "$WORK"; `+script), cause, script)
	}
	assert.Contains(t, m.ShFails(`agentfs adopt "$WORK/logs" `+m.Second("--read-only").Dir), "read-only")
	assert.Equal(t, want, describeWithTimes(t, dir))
	assert.Equal(t, "fifo\nlogs\nout\n", m.Sh(`ls -A files; ls -A "$WORK"`))
}

func TestRestoreKeepsTheLinkUnlessAllIsWell(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	dir := agentDir(t, m, "logs")
	m.CLI("adopt", "--delete", "logs", m.Dir)
	assert.Contains(t, m.ShFails(`cd "$WORK"; exec 3>>logs/nothing.jsonl; agentfs restore logs 3>&-; true`), "nothing.jsonl open")
	want := describeWithTimes(t, dir)
	m.Stop()
	m.Sh(`mv "$STORE" moved; f=moved/.agentfs/files/work-logs/2026/12/rollout-4.jsonl; cp -p $f sound
		printf '!!!!' | dd of=$f bs=1 seek=25 conv=notrunc status=none`)
	assert.Contains(t, m.ShFails(`agentfs restore logs`), "--store")
	assert.Contains(t, m.ShFails(`agentfs restore logs --store moved`), "rollout-4.jsonl")
	m.Sh(`test -L logs; grep -q notes "logs.restoring-from-agentfs/closed/a b"; cp -p sound moved/.agentfs/files/work-logs/2026/12/rollout-4.jsonl`)
	m.CLI("restore", "logs", "--store", "moved")
	assert.Equal(t, want, describeWithTimes(t, dir))
}

func TestAdoptInPlace(t *testing.T) {
	for _, flag := range []string{"--delete=false", "--delete"} {
		t.Run(flag, func(t *testing.T) {
			m := harness.Mount(t, harness.Options{})
			dir := agentDir(t, m, "logs")
			m.Sh(`cd "$WORK"; echo outside > outside; ln -s ../outside logs/up`)
			want := describeWithTimes(t, dir)
			assert.Contains(t, m.CLI("adopt", "--in-place", flag, "logs"), "in place")
			assert.Equal(t, want, describeWithTimes(t, dir))
			assert.Equal(t, "outside\n6\n", m.Sh(`cd "$WORK"; cat logs/up; find logs -name '*.jsonl' | wc -l`))
			assert.Contains(t, m.CLI("adopt", "logs"), "Already adopted")
			assert.Contains(t, m.CLI("import", "logs"), "is adopted")

			m.Sh(`echo live >> "$WORK/logs/nothing.jsonl"; grep -q live files/work-logs/nothing.jsonl`)
			assert.Contains(t, m.ShFails(`cd "$WORK"; exec 3>>logs/nothing.jsonl; agentfs restore logs 3>&-; true`), "nothing.jsonl open")
			want = describeWithTimes(t, dir)
			m.CLI("restore", "logs")
			assertNotMounted(t, dir)
			m.Remount()
			assertNotMounted(t, dir)
			assert.Equal(t, want, describeWithTimes(t, dir))
		})
	}
}

// releasedAdoption leaves ~/.claude/projects as the first release did: a link, and a record beside it.
const releasedAdoption = `mkdir -p ~/.claude files/claude-projects/p; echo 1 > files/claude-projects/p/s.jsonl
	ln -s "$MNT/files/claude-projects" ~/.claude/projects
	printf '{"version":1,"phase":"adopted","store":"%s","staging":".adopting-ABCDEFGHIJKLMNOPQRSTUVWXYZ","name":"claude-projects","aside":"projects.before-agentfs"}' \
		"$STORE" > ~/.claude/.projects.agentfs`

func TestAdoptConvertsTheFirstReleasesLink(t *testing.T) {
	m := harness.Mount(t, harness.Options{Env: []string{"CLAUDE_CONFIG_DIR="}})
	m.Sh(releasedAdoption)
	m.Remount()
	m.Stop()
	m.Sh(`echo 2 >> ~/.claude/projects/p/s.jsonl`)
	m.Start()
	out := m.CLI("adopt", "claude")
	assert.Contains(t, out, "in place")
	assert.Equal(t, "1\n2\nclaude-projects\n", m.Sh(`test ! -L ~/.claude/projects; cat ~/.claude/projects/p/s.jsonl; ls -A files`))
	m.Stop()
	assert.Empty(t, m.Sh(`ls -A "$MNT"`))
}

func TestAdoptJoinsWhatTheStoreHas(t *testing.T) {
	m := harness.Mount(t, harness.Options{Env: []string{"CLAUDE_CONFIG_DIR="}})
	m.Sh(`mkdir files/claude-projects; cd files/claude-projects; echo copied > old.jsonl; echo theirs > MEMORY.md
		mkdir -p ~/.claude/projects; cd ~/.claude/projects; echo 1 > s.jsonl; echo 1 > removed.jsonl; printf 'a\nb\n' > notes.md
		agentfs import; rm "$MNT/files/claude-projects/removed.jsonl"; echo 2 >> s.jsonl; echo a > notes.md; echo mine > MEMORY.md`)
	assert.Contains(t, m.CLI("adopt", "claude"), "second name files/claude-projects/MEMORY.conflict-1.md")
	assert.Equal(t, "claude-projects\nMEMORY.conflict-1.md:theirs\nMEMORY.md:mine\nnotes.md:a\nold.jsonl:copied\nremoved.jsonl:1\ns.jsonl:1\ns.jsonl:2\n",
		m.Sh(`ls -A files; cd ~/.claude/projects; grep . *`))

	// Another account on this machine must not see these sessions.
	assert.Contains(t, m.Sh(`mkdir ~/work; CLAUDE_CONFIG_DIR=~/work agentfs adopt claude`), "files/claude-projects-2")
}

func TestAdoptPutsTheOriginalBackIfItCannotMount(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	dir := agentDir(t, m, "logs")
	want := describeWithTimes(t, dir)
	assert.Contains(t, m.ShFails(`XDG_STATE_HOME=$WORK/elsewhere agentfs adopt --in-place "$WORK/logs"`), "another HOME or XDG_STATE_HOME")
	assert.Equal(t, want, describeWithTimes(t, dir))
	assert.Equal(t, "elsewhere\nlogs\n", m.Sh(`ls -A "$WORK"`))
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
		require.True(t, whole, "%s is in none of %v", name, places)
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
		if repeat(attempts, "adopt", fmt.Sprint("--delete=", round%3 != 0), fmt.Sprint("--in-place=", round%2 == 1), dir, m.Dir) {
			require.Equal(t, want, describeWithTimes(t, dir), "round %d", round)
		}
		repeat(-1, "restore", dir)
		m.Sh(`test ! -L ` + dir)
		assertNotMounted(t, dir)
		require.Equal(t, want, describeWithTimes(t, dir), "round %d", round)
	}
	assert.NotContains(t, m.Sh(`ls -A files`), ".adopting-")
	assert.Greater(t, kills, int(rounds))
}
