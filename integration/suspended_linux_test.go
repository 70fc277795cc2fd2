package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

// suspendedRounds is how often each command is suspended while it holds a lock.
var suspendedRounds = 1

// blockingLock matches the locks that a writer may wait for: those on a whole file,
// and that on the content of a transcript in files/.
var blockingLock = regexp.MustCompile(`(?m)^lock:.*(FLOCK| 0 \d+$)`)

// processState returns the letter that ps shows.
func processState(pid int) string {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	_, rest, _ := strings.Cut(string(stat), ") ")
	state, _, _ := strings.Cut(rest, " ")
	return state
}

// suspendHoldingALock stops a process again and again, until it catches it with a
// lock or the process has ended.
func suspendHoldingALock(pid int) bool {
	for {
		_ = syscall.Kill(pid, syscall.SIGSTOP)
		for !strings.ContainsAny(processState(pid), "TZ") {
			time.Sleep(50 * time.Microsecond)
		}
		if processState(pid) == "Z" {
			return false
		}
		names, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", pid))
		for _, name := range names {
			if info, _ := os.ReadFile(name); blockingLock.Match(info) {
				return true
			}
		}
		_ = syscall.Kill(pid, syscall.SIGCONT)
		time.Sleep(100 * time.Microsecond)
	}
}

func TestASuspendedCommandBlocksNoWriter(t *testing.T) {
	m, session := withSession(t)
	m.Sh(`cp "$WORK/in.jsonl" $F; seq 20000 | sed 's/.*/{"n":&}/' | tee -a $F files/a.jsonl > "$WORK/old.jsonl"`)
	require.NoError(t, syscall.Kill(m.Pid(), syscall.SIGTSTP), "the mount ignores Ctrl-Z")
	caught := 0
	for i, command := range []string{
		"compact", "search apple", "fsck", "fsck --repair", "du", "gc --apply --min-age 0", "fork s", "move s /else/where", "backup copy",
	} {
		m.Sh(fmt.Sprintf(`echo garbage %d > blobs/x`, i))
		cmd := m.Command("sh", "-c", "exec agentfs "+command)
		require.NoError(t, cmd.Start())
		var longest time.Duration
		round := 0
		for ; round < suspendedRounds && suspendHoldingALock(cmd.Process.Pid); round++ {
			// If a writer is blocked, this ends the wait, and the test fails.
			rescue := time.AfterFunc(30*time.Second, func() { _ = cmd.Process.Kill() })
			for _, name := range []string{session, m.Path("files", "a.jsonl")} {
				began := time.Now()
				f := openPath(t, name, os.O_WRONLY|os.O_APPEND)
				_, err := f.WriteString(pictureRecord(pictureBytes(byte(caught), 3000)))
				require.NoError(t, err)
				require.NoError(t, f.Close())
				longest = max(longest, time.Since(began))
			}
			require.True(t, rescue.Stop(), "a writer waited for a suspended %q", command)
			harness.Eventually(t, "it is suspended again, or done", func() bool { return strings.ContainsAny(processState(cmd.Process.Pid), "TZ") })
			require.NoError(t, cmd.Process.Signal(syscall.SIGCONT))
			caught++
		}
		_ = cmd.Wait() // search and fsck may report what they find
		assert.True(t, cmd.ProcessState.Exited(), command)
		t.Logf("%s: suspended with a lock %d times; the longest append took %v", command, round, longest)
	}
	require.NotZero(t, caught)
	assert.Equal(t, fmt.Sprintf("%d\n%d\n", caught+3, caught), m.Sh(`grep -c image/png $F; grep -c image/png files/a.jsonl`))
	m.CLI("fsck")
}
