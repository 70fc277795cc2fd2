package integration

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

// killAtCall runs agentfs and kills it just before its first such system call on path.
func killAtCall(t *testing.T, m *harness.FS, call, path, args string) {
	t.Helper()
	r := m.Try(fmt.Sprintf(`cd "$WORK"; strace -f -o /dev/null -P %s -e inject=/^%s:signal=KILL agentfs %s; true`, path, call, args))
	require.Equal(t, 137, r.Code, r.Stderr)
}

// The steps around the link are too short for a kill at a random moment to find.
func TestAdoptKilledAroundTheLink(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	round := 0
	for _, flag := range []string{"--delete=false", "--delete"} {
		for _, call := range []string{"rename", "symlink"} {
			for _, goOn := range []bool{true, false} {
				round++
				dir := agentDir(t, m, fmt.Sprint(round))
				want, original := describeWithTimes(t, dir), regularFiles(t, dir)
				killAtCall(t, m, call, dir, fmt.Sprint("adopt ", flag, " ", dir, " ", m.Dir))
				requireEveryFileWhole(t, dir, original)
				if goOn {
					assert.Contains(t, m.CLI("adopt", flag, dir, m.Dir), fmt.Sprintf("files/work-%d\n", round))
					require.Equal(t, want, describeWithTimes(t, dir))
					killAtCall(t, m, "rename", dir+".restoring-from-agentfs", "restore "+dir)
				}
				m.CLI("restore", dir)
				m.Sh(`test ! -L ` + dir)
				require.Equal(t, want, describeWithTimes(t, dir), "%s %s %t", flag, call, goOn)
			}
		}
	}
}

func TestAdoptBesideARunningAgent(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(`cd "$WORK"; mkdir logs; for f in a b c; do echo old > logs/$f.jsonl; done`)
	killAtCall(t, m, "unlink", m.Work+"/logs.moving-to-agentfs/a.jsonl", `adopt --delete logs "$MNT"`)
	// a has been copied and not deleted. b is still waiting.
	m.Sh(`cd "$WORK/logs"; echo new >> a.jsonl; echo new >> b.jsonl`)
	assert.Contains(t, m.ShFails(`cd "$WORK"; agentfs adopt logs "$MNT"`), "with --delete")
	assert.Contains(t, m.CLI("adopt", "--delete", "logs"), "second name files/work-logs/b.conflict-1.jsonl")
	assert.Equal(t, "logs/a.jsonl:old\nlogs/a.jsonl:new\nlogs/b.conflict-1.jsonl:old\nlogs/b.jsonl:new\nlogs/c.jsonl:old\n",
		m.Sh(`cd "$WORK"; grep . logs*/*`))
}

func TestAdoptReadsBackAndSyncsBeforeItDeletes(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	trace := m.Sh(`cd "$WORK"; mkdir logs; echo text > logs/a.jsonl
		strace -f -y -o trace -e trace=pwrite64,pread64,fsync,/^rename,unlinkat agentfs adopt --delete logs "$MNT" >&2; cat trace`)
	const copy = `\(\d+<[^>]*/files/.adopting-[^>]*.jsonl>`
	assert.Regexp(t, regexp.MustCompile(`(?s)pwrite64`+copy+`, "text.*pread64`+copy+`, "text.*fsync`+copy+
		`.* rename[^\n]*"a.jsonl".*fsync\(\d+<[^>]*/files/work-logs>.*unlinkat\([^\n]*moving-to-agentfs/a.jsonl`), trace)
}

func TestAdoptOnANearlyFullDisk(t *testing.T) {
	m := harness.New(t, harness.Options{})
	m.Sh(`mkdir disk; mount -t tmpfs -o size=5m tmpfs disk; mkdir disk/logs`)
	dir := filepath.Join(m.Work, "disk/logs")
	for i := range 10 {
		require.NoError(t, os.WriteFile(filepath.Join(dir, fmt.Sprint(i, ".jsonl")), bytes.Repeat(screenshotLine(byte(i), 160_000), 2), 0o600))
	}
	want := describeWithTimes(t, dir)
	m.Store = filepath.Join(m.Work, "disk/store")
	m.Start()
	r := m.TryCLI("adopt", dir, m.Dir)
	assert.Equal(t, 1, r.Code)
	assert.Regexp(t, "needs about .* free: no space left on device\nWith --delete", r.Stderr)
	assert.Empty(t, m.Sh(`ls -A files`))
	assert.Equal(t, want, describeWithTimes(t, dir))
	m.CLI("adopt", "--delete", dir, m.Dir)
	assert.Equal(t, want, describeWithTimes(t, dir))
	assert.Equal(t, "disk-logs\n", m.Sh(`ls -A files`))
}

func TestRestoreAfterAnAbortedMountInPlace(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(`cd "$WORK"; mkdir logs; echo 1 > logs/a.jsonl; agentfs adopt --in-place logs
		exec 3<logs/a.jsonl 4>logs/b.jsonl; umount -f logs 3<&- 4>&- || true`)
	harness.Eventually(t, "it is mounted again", func() bool { return m.Try(`cat "$WORK/logs/a.jsonl"`).Code == 0 })
	assert.Contains(t, m.CLI("restore", "logs"), "2 files")
}

// Until adopt has saved its record, nothing beside the directory names the store.
func TestRestoreClearsAfterAnAdoptKilledWhileTestingTheMount(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	dir := agentDir(t, m, "logs")
	r := m.Try(`strace -f -o /dev/null -e inject=/^rename:signal=KILL agentfs adopt "$WORK/logs"; true`)
	require.Contains(t, m.Sh(`ls -A "$STORE/.agentfs/files"`), ".adopting-", r.Stderr)
	assert.Contains(t, m.CLI("restore", dir), "nothing to restore")
	assert.Empty(t, m.Sh(`ls -A "$STORE/.agentfs/files"`))
}
