package integration

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/integration/harness"
)

// restartUnderWriters restarts three times while two writers in each of $DIRS
// append every 10 ms: one reopens its file for each line, and one holds it.
const restartUnderWriters = `
	cat > writer.py <<-'END'
	import os, sys, time
	path, holds = sys.argv[1], sys.argv[2] == "held"
	n, fd = 0, None
	while not os.path.exists("stop"):
	    n += 1
	    fd = fd or os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
	    os.write(fd, b'{"n":%d}\n' % n)
	    if not holds:
	        fd = os.close(fd)
	    time.sleep(0.01)
	print(n)
	END
	writers=() files=()
	for dir in "${DIRS[@]}"; do for how in held reopened; do
		mkdir -p "$dir/$how"; file=$dir/$how/session.jsonl
		python3 writer.py "$file" $how > count.${#files[@]} & writers+=($!); files+=("$file")
		until test -s "$file"; do sleep 0.01; done
	done; done
	for i in 1 2 3; do agentfs restart > /dev/null; sleep 0.1; done
	touch stop
	for pid in "${writers[@]}"; do wait $pid; done
	for i in "${!files[@]}"; do
		seq -f '{"n":%g}' "$(cat count.$i)" > want
		for try in $(seq 100); do if cmp -s want "${files[i]}"; then break; fi; sleep 0.05; done
		diff want "${files[i]}"
	done`

func TestRestartLosesNoLine(t *testing.T) {
	harness.UseRaceDetector(t)
	m := harness.Mount(t, harness.Options{})
	m.Sh(`cd "$WORK"; mkdir -p ~/.claude/projects linked
		agentfs adopt claude; agentfs adopt linked
		DIRS=("$MNT/sessions" "$MNT/files/plain" ~/.claude/projects "$WORK/linked")` + restartUnderWriters)
	assert.Equal(t, 0, m.Wait(), "the first daemon ends with its last file")
	last := readStatus(t, m, 0).Mounts[0].Pid
	m.CLI("unmount")
	harness.Eventually(t, "the last daemon has ended", func() bool { return !harness.IsRunning(last) })
	assert.Equal(t, "files\n", m.Sh(`ls -A "$MNT"`))
}

func TestRestartAsOrdinaryUser(t *testing.T) {
	r := asOrdinaryUser(t, "", `
		export AGENTFS_STORE=$PWD/store; m=$PWD/m
		trap 'agentfs unmount --force 2>/dev/null || true' EXIT
		mkdir -p ~/.claude/projects linked
		{ agentfs mount --daemon m; agentfs adopt claude; agentfs adopt linked; } > /dev/null 2>&1
		DIRS=("$m/sessions" ~/.claude/projects "$PWD/linked")`+restartUnderWriters+`

		kill -KILL "$(agentfs status --json | jq '.mounts[0].pid')"
		while grep -qF "$PWD/" /proc/mounts; do sleep 0.02; done
		echo '{"down":1}' >> ~/.claude/projects/held/session.jsonl
		agentfs restart > /dev/null
		sed -n '1p;$p' ~/.claude/projects/held/session.jsonl
		agentfs unmount
		grep -cF "$PWD/" /proc/mounts || true`)
	assert.Equal(t, harness.Result{Stdout: "{\"n\":1}\n{\"down\":1}\n0\n"}, r)
}

func TestRestartRunsTheNewProgramWithTheOldFlags(t *testing.T) {
	m := harness.New(t, harness.Options{Flags: []string{"--read-only", "--session", "s"}})
	m.CLI("new", "s")
	address := filepath.Join(m.Work, "notify")
	socket, err := net.ListenPacket("unixgram", address)
	require.NoError(t, err)
	defer socket.Close()
	m.Env = []string{"NOTIFY_SOCKET=" + address}
	m.Start()
	m.Sh(`cd "$WORK"; cp "$(command -v agentfs)" upgraded; ./upgraded restart`)
	assert.Equal(t, 0, m.Wait())

	pid := readStatus(t, m, 0).Mounts[0].Pid
	commandLine, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	require.NoError(t, err)
	assert.Contains(t, strings.ReplaceAll(string(commandLine), "\x00", " "), m.Work+"/upgraded mount --store "+m.Store+" --session s --read-only")
	require.NoError(t, socket.SetDeadline(time.Now().Add(time.Minute)))
	for _, want := range []string{"READY=1", fmt.Sprint("MAINPID=", pid)} {
		message := make([]byte, 64)
		n, _, err := socket.ReadFrom(message)
		require.NoError(t, err)
		assert.Equal(t, want, string(message[:n]))
	}
}

func TestRestartWithABrokenProgramKeepsTheMount(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	// The command runs under the name of a program that cannot mount.
	stderr := m.ShFails(`cd "$WORK"; printf '#!/bin/sh\necho broken; exit 1\n' > new; chmod +x new; exec -a "$WORK/new" agentfs restart`)
	assert.Regexp(t, `(?s)new did not mount, so the earlier program serves again.*broken`, stderr)
	assert.Equal(t, 0, m.Wait())
	m.Sh(`mkdir "$MNT/sessions/a"; agentfs restart`)
	assertMounted(t, m.Dir, m.Store)
}

func TestRestartNeedsAMount(t *testing.T) {
	m := harness.New(t, harness.Options{})
	assert.Contains(t, m.ShFails(`agentfs restart`), "is not mounted")
	assert.Contains(t, m.ShFails(`agentfs restart "$MNT"`), "mount it with")
	assert.Contains(t, m.ShFails(`agentfs unmount`), "is not mounted")
	m.Start()
	second := m.Second()
	for _, command := range []string{"restart", "unmount"} {
		assert.Contains(t, m.ShFails("agentfs "+command), "several mounts, so name one: "+m.Dir+", "+second.Dir)
	}
}

func TestRestartStartsAStoppedService(t *testing.T) {
	m := withSystemctl(t)
	m.CLI("service", "install", m.Dir)
	m.CLI("unmount")
	mount := readStatus(t, m, 0).Mounts[0]
	assert.EqualValues(t, "not mounted", mount.State)
	assert.FileExists(t, mount.Service)
	m.CLI("restart")
	assertMounted(t, m.Dir, m.Store)
	assert.Equal(t, "2\n", m.Sh(`grep -c restart calls`))
}

func TestMountNamesAppArmor(t *testing.T) {
	r := asOrdinaryUser(t, "", `mkdir bin
		printf '#!/bin/sh\necho "fusermount3: mount failed: Permission denied" >&2; exit 1\n' > bin/fusermount3; chmod +x bin/*
		PATH=$PWD/bin:$PATH agentfs mount --store s m`)
	assert.Equal(t, 1, r.Code)
	assert.Contains(t, r.Stderr, "/etc/apparmor.d/local/fusermount3")
}
