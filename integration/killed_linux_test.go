package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

// readWhileGrowing has three readers use the page cache of a file that grows behind the
// kernel's back, so that notifications wait for READs. They end at their first error.
const readWhileGrowing = `
import os, random, sys, threading
fd, stored = os.open(sys.argv[1], os.O_RDONLY), os.open(sys.argv[2], os.O_WRONLY | os.O_APPEND)
def read():
    try:
        while os.write(stored, b"x"):
            size = os.fstat(fd).st_size
            os.pread(fd, 1 << 18, random.randrange(size))
            os.pread(fd, 100, size - 1)
    except OSError: pass
for _ in range(3): threading.Thread(target=read).start()
`

// withWaitingNotification returns a mount whose daemon is stopped while one of its
// notifications waits for a READ. readersEnd waits for the programs that use it.
func withWaitingNotification(t *testing.T) (m *harness.FS, readersEnd func()) {
	if harness.Portable() {
		t.Skip("the portable settings send no notification")
	}
	m = harness.Mount(t, harness.Options{})
	m.Sh(`head -c 4M /dev/zero > files/data`)
	time.Sleep(becomesIdle)
	readers := m.Command("python3", "-c", readWhileGrowing, m.Path("files/data"), m.StorePath(".agentfs/files/data"))
	require.NoError(t, readers.Start())
	stopDuringNotification(t, m.Pid())
	return m, func() { assert.NoError(t, readers.Wait()) }
}

func stopDuringNotification(t *testing.T, pid int) {
	running, waitsForAPage := regexp.MustCompile(`\) [RS] `), regexp.MustCompile(`^(folio_wait|wait_on_page|__folio_lock|__lock_page)`)
	anyThread := func(file string, pattern *regexp.Regexp) bool {
		paths, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/%s", pid, file))
		return slices.ContainsFunc(paths, func(path string) bool {
			text, _ := os.ReadFile(path) // the thread may have ended
			return pattern.Match(text)
		})
	}
	harness.Eventually(t, "a notification waits", func() bool {
		require.NoError(t, syscall.Kill(pid, syscall.SIGSTOP))
		harness.Eventually(t, "the daemon has stopped", func() bool { return !anyThread("stat", running) })
		if anyThread("wchan", waitsForAPage) {
			return true
		}
		require.NoError(t, syscall.Kill(pid, syscall.SIGCONT))
		return false
	})
}

func TestADaemonThatIsKilledDuringANotificationIsCleared(t *testing.T) {
	m, readersEnd := withWaitingNotification(t)
	m.Kill()
	assertNotMounted(t, m.Dir)
	readersEnd()
}

func TestUnmountEndsADaemonThatCannotExit(t *testing.T) {
	m, readersEnd := withWaitingNotification(t)
	require.NoError(t, m.Command("pkill", "-KILL", "-P", strconv.Itoa(m.Pid())).Run(), "its watcher")
	require.NoError(t, syscall.Kill(m.Pid(), syscall.SIGKILL))
	m.CLI("unmount")
	m.Wait()
	assertNotMounted(t, m.Dir)
	readersEnd()
}

func TestADaemonThatIsTerminatedLetsItsNotificationsEnd(t *testing.T) {
	m, readersEnd := withWaitingNotification(t)
	require.NoError(t, syscall.Kill(m.Pid(), syscall.SIGCONT))
	socket := strings.TrimSpace(m.Sh(`jq -r .socket .status`))
	require.NoError(t, syscall.Kill(m.Pid(), syscall.SIGTERM))
	harness.Eventually(t, "it has given up its socket", func() bool {
		_, err := os.Lstat(socket)
		return err != nil
	})
	assertNotMounted(t, m.Dir) // or after a kill nothing could find the mount's process
	require.Equal(t, 0, m.Wait())
	readersEnd()
}
