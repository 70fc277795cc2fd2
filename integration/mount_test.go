package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/fs"
	"agentfs/integration/harness"
)

// awkwardName has what shells, unit files, XML and mount options treat specially.
const awkwardName = `a b,c%h$HOME "d" 'e' &<f>\g+é`

func assertMounted(t *testing.T, mountpoint, store string) {
	t.Helper()
	info, err := fs.Lookup(mountpoint)
	require.NoError(t, err)
	assert.True(t, info.Live)
	assert.Equal(t, store, info.Store)
}

func assertNotMounted(t *testing.T, mountpoint string) {
	t.Helper()
	_, err := fs.Lookup(mountpoint)
	assert.ErrorIs(t, err, fs.ErrNotMounted)
}

// occupy keeps a mount busy until the returned file is closed.
func occupy(t *testing.T, m *harness.FS) *os.File {
	t.Helper()
	dir, err := os.Open(m.Dir)
	require.NoError(t, err)
	t.Cleanup(func() { _ = dir.Close() })
	return dir
}

func TestMountEndsCleanlyOnSignal(t *testing.T) {
	harness.UseRaceDetector(t)
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		for _, busy := range []bool{false, true} {
			t.Run(fmt.Sprintf("%v, busy %t", sig, busy), func(t *testing.T) {
				t.Parallel()
				m := harness.Mount(t, harness.Options{})
				if busy {
					occupy(t, m)
				}
				require.NoError(t, syscall.Kill(m.Pid(), sig))
				assert.Equal(t, 0, m.Wait())
				assertNotMounted(t, m.Dir)
				assert.Equal(t, busy, strings.Contains(m.Log(), "busy"), m.Log())
			})
		}
	}
}

func TestMountOutlivesItsLogReaderAndNohup(t *testing.T) {
	m := harness.New(t, harness.Options{})
	m.Sh(`mkfifo out
		nohup agentfs mount "$MNT" >out 2>&1 & pid=$!
		head -n 1 out
		kill -HUP $pid; kill -PIPE $pid
		ls "$MNT/sessions"
		exec 3<"$MNT" # busy, so that it logs to the broken pipe
		kill $pid; wait $pid`)
	assertNotMounted(t, m.Dir)
}

func TestUnmountEndsTheDaemon(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	require.NoError(t, os.Symlink(m.Dir, filepath.Join(m.Work, "link")))
	m.CLI("unmount", "link/")
	assert.Equal(t, 0, m.Wait())
	assertNotMounted(t, m.Dir)
	assert.Contains(t, m.ShFails(`agentfs unmount "$MNT"`), "is not an agentfs mount")
}

// The next command of a script may remove the store or the log.
func TestUnmountReturnsAfterTheDaemonsLastWrite(t *testing.T) {
	m := harness.New(t, harness.Options{})
	m.Flags = []string{"--log", filepath.Join(m.Work, "log")}
	for _, flag := range []string{"", "--force"} {
		m.Start()
		// The daemon waits for its watcher before it logs its end.
		last := m.Sh(fmt.Sprintf(`cd "$WORK"; watcher=$(pgrep -P %d); kill -STOP $watcher; (sleep 0.3; kill -CONT $watcher) &
			agentfs unmount %s "$MNT"; tail -n 1 log; wait`, m.Pid(), flag))
		assert.Contains(t, last, "msg=stopped", flag)
		assert.Equal(t, 0, m.Wait())
	}
}

func TestUnmountBusy(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	occupy(t, m)
	r := m.TryCLI("unmount", m.Dir)
	assert.Equal(t, 1, r.Code)
	assert.Regexp(t, `(?s)is busy.*--force`, r.Stderr)
	assertMounted(t, m.Dir, m.Store)

	m.CLI("unmount", m.Dir, "--force")
	assertNotMounted(t, m.Dir)

	// The old daemon must not take its successor with it.
	next := harness.New(t, harness.Options{})
	next.Dir = m.Dir
	next.Start()
	if runtime.GOOS == "linux" { // where it still serves the open file
		require.NoError(t, syscall.Kill(m.Pid(), syscall.SIGTERM))
	}
	assert.Equal(t, 0, m.Wait())
	assertMounted(t, m.Dir, next.Store)
}

func TestMountClearsDeadMountpoint(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	occupy(t, m)
	m.KillWithWatcher()
	info, err := fs.Lookup(m.Dir)
	require.NoError(t, err)
	assert.False(t, info.Live)
	assert.Equal(t, m.Store, info.Store)

	m.Start()
	m.Sh(`ls`)
	assert.Contains(t, m.Log(), "cleared a dead mount")

	m.KillWithWatcher()
	m.CLI("unmount", m.Dir)
	assertNotMounted(t, m.Dir)
}

func TestMountLeavesLiveMountAlone(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	for _, state := range []syscall.Signal{syscall.SIGCONT, syscall.SIGSTOP} {
		require.NoError(t, syscall.Kill(m.Pid(), state))
		r := m.TryCLI("mount", m.Dir, "--store", "other")
		require.NoError(t, syscall.Kill(m.Pid(), syscall.SIGCONT))
		assert.Equal(t, 1, r.Code)
		assert.Contains(t, r.Stderr, "already mounted, with the store "+m.Store)
		assertAbsent(t, filepath.Join(m.Work, "other"))
		assertMounted(t, m.Dir, m.Store)
	}
}

func TestMountsThatStartTogetherMakeOne(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.KillWithWatcher()
	out := m.Sh(`for i in 1 2 3 4 5; do agentfs mount --daemon "$MNT" 2>&1 & done; wait`)
	assert.Equal(t, 1, strings.Count(out, ": ready"), out)
	assert.Equal(t, 4, strings.Count(out, "already mounted"), out)
	m.CLI("unmount", m.Dir)
	assertNotMounted(t, m.Dir)
}

func TestMountRefusalsCreateNothing(t *testing.T) {
	for name, c := range map[string]struct{ setup, args, cause string }{
		"not empty":              {`mkdir m; touch m/.x`, `m --store s`, "is not empty"},
		"a file":                 {`touch m`, `m --store s`, "not a directory"},
		"the same":               {``, `m --store m`, "is inside the store"},
		"mountpoint in store":    {``, `s/a/m --store s`, "is inside the store"},
		"store in mountpoint":    {``, `m --store m/a/s`, "is inside the mountpoint"},
		"through a link":         {`mkdir s; ln -s s link`, `link/m --store s`, "is inside the store"},
		"through a broken link":  {`ln -s m/s link`, `m --store link`, "is inside the mountpoint"},
		"dots after a link":      {`mkdir -p s/a; ln -s s/a link`, `link/../m --store s`, "is inside the store"},
		"blobs in mountpoint":    {`mkdir s; ln -s ../m s/blobs`, `m --store s`, "is inside"},
		"a loop":                 {`ln -s m m`, `m --store s`, "symbolic links"},
		"an empty path":          {``, `'' --store s`, "is empty"},
		"log in mountpoint":      {``, `m --store s --log m/log`, "is inside the mountpoint"},
		"log is not a file":      {`mkfifo log`, `m --store s --log log`, "not a regular file"},
		"read-only and no store": {``, `a/m --store s --read-only`, "no such file"},
		"a newer format": {`mkdir -p s/.agentfs; echo '{"version":4}' > s/.agentfs/format.json`,
			`a/m --store s`, "install a newer agentfs"},
	} {
		for _, mode := range []string{"", " --daemon"} {
			t.Run(name+mode, func(t *testing.T) {
				m := harness.New(t, harness.Options{})
				before := m.Sh(c.setup + "\nfind . | sort")
				r := m.Try("agentfs mount " + c.args + mode)
				assert.Equal(t, 1, r.Code)
				assert.Contains(t, r.Stderr, c.cause)
				assert.Empty(t, r.Stdout)
				assert.Equal(t, before, m.Sh(`find . | sort`))
			})
		}
	}
}

func TestMountAwkwardPaths(t *testing.T) {
	m := harness.New(t, harness.Options{})
	// With the portable settings, a long store path is found through the state directory.
	t.Setenv("XDG_STATE_HOME", m.Work)
	m.Env = []string{"XDG_STATE_HOME=" + m.Work}
	m.Dir, m.Store = filepath.Join(m.Work, awkwardName+"\n", "m"), filepath.Join(m.Work, awkwardName+"\ns")
	m.Start()
	assertMounted(t, m.Dir, m.Store)
	m.CLI("unmount", m.Dir)
	assert.Equal(t, 0, m.Wait())
}

func TestMountReadOnlyIsKnownToTheKernel(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	const readOnly = `python3 -c 'import os; print(os.statvfs(".").f_flag & os.ST_RDONLY)'`
	assert.Equal(t, "0\n", m.Sh(readOnly))
	assert.Equal(t, "1\n", m.Second("--read-only").Sh(readOnly))
}

func TestMountDaemon(t *testing.T) {
	m := harness.New(t, harness.Options{})
	// cat ends only when the daemon has let go of all three descriptors.
	out := m.Sh(`agentfs --store s mount m --daemon 2>&1 7>&1 | cat; ls m >/dev/null`)
	mountpoint := filepath.Join(m.Work, "m")
	assertMounted(t, mountpoint, filepath.Join(m.Work, "s"))
	var pid int
	var log string
	_, err := fmt.Sscanf(strings.Split(out, "\n")[1], "Process %d logs to %s", &pid, &log)
	require.NoError(t, err, out)
	assert.Contains(t, m.Sh("cat "+log), "msg=mounted")

	// A crash is in the log, although standard error is closed.
	require.NoError(t, syscall.Kill(pid, syscall.SIGABRT))
	harness.Eventually(t, "the watcher has cleared the mount", func() bool { return !fs.IsMounted(mountpoint) })
	assert.Contains(t, m.Sh("cat "+log), "SIGABRT")
}

func TestMountLogIsBounded(t *testing.T) {
	m := harness.New(t, harness.Options{Flags: []string{"--log", "logs/a.log"}})
	for range 3 {
		m.Sh(`mkdir -p logs; head -c 1048570 /dev/zero > logs/a.log`)
		m.Start()
		harness.Eventually(t, "one older log is left", func() bool { return len(strings.Fields(m.Sh(`ls "$WORK/logs"`))) == 2 })
		m.Stop()
		assert.Regexp(t, `^time=.* msg=mounted .*\ntime=.* msg=stopped\n$`, m.Sh(`cat logs/a.log`))
	}
}

func TestMountStoppedUnderAWriterKeepsEveryAcceptedLine(t *testing.T) {
	harness.UseRaceDetector(t)
	m := harness.Mount(t, harness.Options{})
	accepted := m.Sh(fmt.Sprintf(`mkdir sessions/a; exec 3>>sessions/a/session.jsonl
		echo 1 >&3; kill %d
		n=1; while echo "$((n + 1))" >&3; do n=$((n + 1)); done; echo $n`, m.Pid()))
	assert.Equal(t, 0, m.Wait())
	m.Start()
	// The write that failed may have been stored too.
	m.Sh(fmt.Sprintf(`cmp <(head -n %[1]s sessions/a/session.jsonl) <(seq %[1]s)`, strings.TrimSpace(accepted)))
}

func TestUnmountForceLetsOpenFilesFinish(t *testing.T) {
	harness.UseRaceDetector(t)
	m := harness.Mount(t, harness.Options{})
	r := m.Try(`mkdir sessions/a; exec 3>>sessions/a/session.jsonl; agentfs unmount --force "$MNT"; echo '{"n":1}' >&3`)
	assert.Equal(t, 0, m.Wait())
	if runtime.GOOS == "darwin" {
		assert.NotZero(t, r.Code)
		return
	}
	assert.Equal(t, harness.Result{}, r)
	m.Start()
	assert.Equal(t, "{\"n\":1}\n", m.Sh(`cat sessions/a/session.jsonl`))
}

func TestDaemonWarnsOfAnUnknownSession(t *testing.T) {
	m := harness.New(t, harness.Options{})
	m.CLI("new", "known")
	const mount = `agentfs mount --daemon "$MNT" --session %s 2>&1 >/dev/null; agentfs unmount "$MNT" >/dev/null`
	assert.Contains(t, m.Sh(fmt.Sprintf(mount, "typo")), "until the session exists")
	assert.Empty(t, m.Sh(fmt.Sprintf(mount, "kno")))
}
