package integration

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"agentfs/core/store"
	"agentfs/integration/harness"
)

// transcriptPaths has a transcript of each kind, once makeParents has run.
var transcriptPaths = []string{"sessions/s/session.jsonl", "sessions/s/agent/a.jsonl", "files/s/a.jsonl"}

const makeParents = "mkdir -p sessions/s files/s\n"

func writePath(t *testing.T, path, content string) {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
}

func TestAnOpenEditLosesNoSyncedLine(t *testing.T) {
	harness.AlsoPortable(t)
	m := harness.Mount(t, harness.Options{})
	for i, change := range []string{`agentfs move $S /else/where`, `sed -i s/two/TWO/ $F`} {
		path := fmt.Sprintf("sessions/s%d/session.jsonl", i)
		vars := fmt.Sprintf("S=s%d F=%s\n", i, path)
		m.Sh(vars + `mkdir sessions/$S; printf '{"n":"%s"}\n' one two > $F`)
		// In a process of its own: a child of ours would close the descriptor, and so commit the edit.
		editor := m.Command("python3", "-c", `
import errno, os, sys
f = os.open(sys.argv[1], os.O_RDWR)
os.pwrite(f, b"ONE", 6)
print(flush=True)
input()
try: os.close(f)
except OSError as e: print(errno.errorcode[e.errno])`, m.Path(path))
		in, err := editor.StdinPipe()
		require.NoError(t, err)
		out, err := editor.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, editor.Start())
		lines := bufio.NewScanner(out)
		require.True(t, lines.Scan())
		want := m.Sh(vars + change + `; echo '{"n":"synced"}' >> $F; sync $F; cat $F`)
		fmt.Fprintln(in)
		lines.Scan()
		assert.Equal(t, "ESTALE", lines.Text(), change)
		require.NoError(t, editor.Wait())
		assert.Contains(t, want, "synced")
		assert.Equal(t, want, contentOf(t, m.Path(path)), change)
	}
}

func TestAnotherMountsRewriteShowsItsImage(t *testing.T) {
	harness.AlsoPortable(t)
	m := harness.Mount(t, harness.Options{})
	other := m.Second()
	m.Sh(makeParents)
	end := strings.Repeat(`{"the":"same"}`+"\n", 100)
	for _, path := range transcriptPaths {
		for i, more := range []string{"", "{}\n"} {
			want := pictureRecord(pictureBytes(byte(i), 30_000)) + end + more
			writePath(t, m.Path(path), want)
			assert.Equal(t, want, contentOf(t, other.Path(path)), path)
		}
	}
}

func TestARenamedTranscriptKeepsItsWriterAndImages(t *testing.T) {
	harness.AlsoPortable(t)
	m := harness.Mount(t, harness.Options{})
	m.Sh(makeParents + `mkdir sessions/t sessions/s/artifacts/old`)
	one, two := pictureRecord(pictureBytes(1, 30_000)), pictureRecord(pictureBytes(2, 30_000))
	for from, targets := range map[string][]string{
		"sessions/s/agent/a.jsonl": {"sessions/s/agent/b.jsonl", "sessions/s/agent/a.bak", "sessions/s/artifacts/old/a.jsonl", "sessions/t/agent/a.jsonl"},
		"files/s/a.jsonl":          {"files/s/b.jsonl", "files/s/a.bak"},
	} {
		for _, to := range targets {
			writer := openPath(t, m.Path(from), os.O_WRONLY|os.O_APPEND|os.O_CREATE|os.O_TRUNC)
			writeText(t, writer, one)
			require.NoError(t, os.Rename(m.Path(from), m.Path(to)))
			assert.Equal(t, one, contentOf(t, m.Path(to)), to)
			writePath(t, m.Path(from), "{}\n")
			writeText(t, writer, two)
			held, err := writer.Stat()
			require.NoError(t, err)
			named, err := os.Stat(m.Path(from))
			require.NoError(t, err)
			assert.False(t, os.SameFile(held, named), to)
			require.NoError(t, writer.Close())
			assert.Equal(t, "{}\n", contentOf(t, m.Path(from)), to)
			m.CLI("gc", "--apply", "--min-age", "0")
			assert.Equal(t, one+two, contentOf(t, m.Path(to)), to)
		}
	}
}

func TestAReaderKeepsItsImagesThroughRemovalAndGC(t *testing.T) {
	harness.AlsoPortable(t)
	m := harness.Mount(t, harness.Options{})
	for _, remover := range []*harness.FS{m, m.Second()} {
		remover.Sh(makeParents)
		readers := map[string]*os.File{}
		for i, path := range transcriptPaths {
			content := pictureRecord(pictureBytes(byte(i), 30_000))
			writePath(t, remover.Path(path), content)
			readers[content] = openPath(t, m.Path(path), os.O_RDONLY)
		}
		remover.Sh(`rm -r sessions/s files/s; agentfs gc --apply --min-age 0`)
		for want, reader := range readers {
			got := make([]byte, len(want))
			_, err := reader.ReadAt(got, 0)
			require.NoError(t, err, reader.Name())
			assert.Equal(t, want, string(got), reader.Name())
			require.NoError(t, reader.Close())
		}
		harness.Eventually(t, "gc has freed the images", func() bool { return m.Sh(`agentfs gc --apply --min-age 0 >/dev/null; ls blobs`) == "" })
	}
}

func TestAHeldDirectoryBelowArtifactsIsNotItsPath(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(`mkdir sessions/s; cd sessions/s/artifacts; mkdir d; echo old > d/a`)
	held := openPath(t, m.Path("sessions/s/artifacts/d"), os.O_RDONLY)
	other := m.Second()
	other.Sh(`cd sessions/s/artifacts; mv d e; mkdir d; echo new > d/a`)
	require.NoError(t, unix.Unlinkat(int(held.Fd()), "a", 0))
	assert.Equal(t, "./d/a:new\n", other.Sh(`cd sessions/s/artifacts; grep -r . .`))
}

func TestSynchronousWrites(t *testing.T) {
	m, traced := withSyncsTraced(t)
	m.Sh(makeParents + `echo {} > $WORK/line; seq 20000 > $WORK/long`)
	for _, flag := range []string{"sync", "dsync"} {
		for path, stored := range map[string]string{
			"sessions/s/session.jsonl": "project/s.jsonl", "sessions/s/agent/a.jsonl": "project/s/a.jsonl",
			"sessions/s/artifacts/note": "project/s/note", "files/s/a.jsonl": ".agentfs/files/s/a.jsonl",
		} {
			assert.Contains(t, traced(`dd if=$WORK/line status=none conv=notrunc oflag=append,`+flag+` of=`+path), "sync "+stored, flag)
		}
	}
	assert.Contains(t, traced(`dd if=$WORK/long bs=1M status=none oflag=sync of=sessions/s/spill/bash`), "sync project/s/0.bash.log")
}

func TestAWriterThatWaitsForALockCanBeKilled(t *testing.T) {
	harness.UseRaceDetector(t)
	m := harness.Mount(t, harness.Options{})
	m.Sh(makeParents)
	patterns := []string{"sessions/*/*_s.jsonl", "sessions/*/*_s/a.jsonl", ".agentfs/files/s/a.jsonl"}
	for round := range 2 * len(patterns) {
		i, count := round/2, 1+round%2
		pattern := patterns[i]
		path := m.Path(transcriptPaths[i])
		writePath(t, path, "{}\n")
		// Alone, and two at once, since the second waits for the first.
		var writers []*os.Process
		var starts []func()
		for range count {
			writer := m.Command("bash", "-c", `exec 3>> "$0"; echo; read; echo '{"lost":1}' >&3`, path)
			in, err := writer.StdinPipe()
			require.NoError(t, err)
			out, err := writer.StdoutPipe()
			require.NoError(t, err)
			require.NoError(t, writer.Start())
			require.True(t, bufio.NewScanner(out).Scan())
			writers, starts = append(writers, writer.Process), append(starts, func() { fmt.Fprintln(in) })
		}
		found, err := filepath.Glob(m.StorePath(pattern))
		require.NoError(t, err)
		stored := &store.File{File: openPath(t, found[0], os.O_RDWR)}
		require.NoError(t, unix.Flock(int(stored.Fd()), unix.LOCK_EX))
		require.NoError(t, stored.LockByte(t.Context(), 0, store.Exclusive))
		for j, writer := range writers {
			starts[j]()
			harness.Eventually(t, "it is writing", func() bool {
				return strings.HasPrefix(contentOf(t, fmt.Sprintf("/proc/%d/syscall", writer.Pid)), fmt.Sprint(syscall.SYS_WRITE, " "))
			})
		}
		// In Linux 6.1 and 6.12 the first one's close needs the inode's lock (fuse_flush),
		// which the second holds by then. So there they can only end together.
		if !harness.KernelAtLeast(t, 7, 3) {
			require.NoError(t, writers[count-1].Kill())
		}
		for _, writer := range writers {
			require.NoError(t, writer.Kill())
			harness.Eventually(t, "it has died", func() bool {
				return strings.Contains(contentOf(t, fmt.Sprintf("/proc/%d/status", writer.Pid)), "zombie")
			})
			_, _ = writer.Wait()
		}
		require.NoError(t, stored.Close())
		assert.Equal(t, "{}\n", contentOf(t, path))
	}
}

func TestArtifactsOpenWhileTheirSessionMoves(t *testing.T) {
	harness.UseRaceDetector(t)
	m := harness.Mount(t, harness.Options{})
	m.Sh(`agentfs new s; cd sessions/s; mkdir artifacts/d; for f in artifacts/0.bash.log artifacts/d/x agent/{Out.md,a.jsonl}; do echo '{"k":1}' > $f; done`)
	done := make(chan struct{})
	var readers sync.WaitGroup
	for path, want := range map[string]string{"artifacts/0": `{"k":1}`, "artifacts/d/x": `{"k":1}`, "agent/a.jsonl": `{"k":1}`, "agent/Out/k": "1"} {
		readers.Go(func() {
			for {
				got, err := os.ReadFile(m.Path("sessions/s", path))
				select {
				case <-done:
					return
				default:
				}
				if !assert.NoError(t, err) || !assert.Equal(t, want+"\n", string(got)) {
					return
				}
			}
		})
	}
	m.Sh(`for i in $(seq 10); do agentfs move s /a; echo move /b > sessions/s/ctl; done`)
	close(done)
	readers.Wait()
}

func TestARewoundDirectoryShowsNewNames(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(makeParents)
	for dir, create := range map[string]string{"sessions": "mkdir", "sessions/s": "touch", "sessions/s/artifacts": "touch", "files/s": "touch"} {
		held := openPath(t, m.Path(dir), os.O_RDONLY)
		before, err := held.Readdirnames(-1)
		require.NoError(t, err)
		m.Sh(create + " " + dir + "/new")
		_, err = held.Seek(0, 0)
		require.NoError(t, err)
		after, err := held.Readdirnames(-1)
		require.NoError(t, err)
		assert.ElementsMatch(t, append(before, "new"), after, dir)
	}
}

func TestAWriterFollowsAnotherMountsRenameToAnOrdinaryName(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(makeParents)
	other, line := m.Second(), pictureRecord(pictureBytes(1, 30_000))
	writer := openPath(t, m.Path("sessions/s/agent/a.jsonl"), os.O_WRONLY|os.O_APPEND|os.O_CREATE)
	writeText(t, writer, line)
	require.NoError(t, os.Rename(other.Path("sessions/s/agent/a.jsonl"), other.Path("sessions/s/agent/a.bak")))
	writeText(t, writer, line)
	assert.Equal(t, line+line, contentOf(t, other.Path("sessions/s/agent/a.bak")))
}
