package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/moby/sys/mountinfo"
)

var crashed = regexp.MustCompile(`(?m)^panic: |^fatal error: |panic in a request`)

// daemon is a running `agentfs mount`.
type daemon struct {
	cmd    *exec.Cmd // the wrapper, if there is one
	pid    int
	exited chan struct{}
	atRest []string // its descriptors when it became ready
}

func (d *daemon) hasExited() bool {
	select {
	case <-d.exited:
		return true
	default:
		return false
	}
}

func (d *daemon) signal(sig syscall.Signal) {
	if !d.hasExited() {
		_ = syscall.Kill(d.pid, sig)
	}
}

// Start runs `agentfs mount` and waits until it says that it is ready.
func (m *FS) Start() {
	m.t.Helper()
	log, err := os.OpenFile(filepath.Join(m.base, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	must(m.t, err)
	defer log.Close()
	stdout := m.outputFile()
	defer stdout.Close()
	// The shell tells the daemon's pid, which under a wrapper is not our child's.
	argv := slices.Concat(m.Wrapper,
		[]string{"sh", "-c", `echo $$; exec "$@"`, "sh", binary(m.t, m.Race), "mount", "--store", m.Store, m.Dir}, m.Flags)
	d := &daemon{cmd: m.Command(argv[0], argv[1:]...), exited: make(chan struct{})}
	d.cmd.Stdout, d.cmd.Stderr = stdout, log
	must(m.t, d.cmd.Start())
	go func() {
		_ = d.cmd.Wait()
		close(d.exited)
	}()
	ready := func() bool { return strings.Contains(m.contents(stdout.Name()), ": ready\n") }
	if !poll(m.Timeout, func() bool { return ready() || d.hasExited() }) {
		_ = syscall.Kill(-d.cmd.Process.Pid, syscall.SIGKILL)
	}
	if !ready() {
		m.t.Fatalf("agentfs did not mount:\n%s", m.Log())
	}
	d.pid, err = strconv.Atoi(strings.Fields(m.contents(stdout.Name()))[0])
	must(m.t, err)
	d.atRest = descriptors(d.pid)
	m.daemon = d
}

// Pid returns the process id of the running daemon.
func (m *FS) Pid() int { return m.daemon.pid }

// Log returns what this mountpoint's daemons have written to standard error.
func (m *FS) Log() string {
	data, _ := os.ReadFile(filepath.Join(m.base, "log"))
	return string(data)
}

// Stop unmounts, and fails the test if the daemon has leaked descriptors or
// does not exit cleanly.
func (m *FS) Stop() {
	m.t.Helper()
	var leaks []string
	// RELEASE comes some time after close.
	if !m.t.Failed() && !poll(30*time.Second, func() bool { leaks = m.daemon.leaks(); return len(leaks) == 0 }) {
		m.t.Errorf("the daemon still has these open:\n%s", strings.Join(leaks, "\n"))
	}
	m.daemon.signal(syscall.SIGTERM)
	if code := m.Wait(); code != 0 {
		m.t.Errorf("the daemon's exit code is %d", code)
	}
}

// Kill ends the daemon with SIGKILL, and waits until its watcher has cleared
// the dead mounts.
func (m *FS) Kill() {
	m.t.Helper()
	children := childrenOf(m.daemon.pid)
	m.daemon.signal(syscall.SIGKILL)
	m.Wait()
	Eventually(m.t, "the watcher has ended", func() bool { return !slices.ContainsFunc(children, IsRunning) })
}

// KillWithWatcher ends both with SIGKILL, which leaves the mounts dead.
func (m *FS) KillWithWatcher() {
	m.t.Helper()
	for _, pid := range childrenOf(m.daemon.pid) {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	m.Kill()
}

// IsRunning is false for a process that has exited, reaped or not.
func IsRunning(pid int) bool {
	state, _ := exec.Command("ps", "-o", "stat=", "-p", strconv.Itoa(pid)).Output()
	return len(state) > 0 && state[0] != 'Z'
}

// Wait waits for the daemon to exit, and returns its exit code.
func (m *FS) Wait() int {
	m.t.Helper()
	d := m.daemon
	m.daemon = nil
	if !poll(m.Timeout, d.hasExited) {
		m.t.Errorf("the daemon did not exit")
		d.signal(syscall.SIGQUIT)
		if !poll(5*time.Second, d.hasExited) {
			_ = syscall.Kill(-d.cmd.Process.Pid, syscall.SIGKILL)
		}
		return -1
	}
	return d.cmd.ProcessState.ExitCode()
}

// Remount stops the daemon, unless it was stopped or killed, and starts a new one.
func (m *FS) Remount() {
	m.t.Helper()
	if m.daemon != nil {
		m.Stop()
	}
	m.Start()
}

func (m *FS) cleanUp() {
	m.t.Helper()
	m.groups.kill()
	if m.daemon != nil {
		m.Stop()
	}
	log := m.Log()
	if crashed.MatchString(log) {
		m.t.Errorf("a panic in the daemon")
	}
	races, _ := filepath.Glob(filepath.Join(m.base, "race.*"))
	for _, report := range races {
		m.t.Errorf("a race in agentfs:\n%.60000s", m.contents(report))
	}
	if m.t.Failed() && log != "" {
		m.t.Logf("the daemon's log:\n%.60000s", log)
	}
	// Dead mounts, and those that scripts made.
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(m.base))
	must(m.t, err)
	for _, mount := range slices.Backward(mounts) {
		if detach(mount.Mountpoint) != nil {
			m.TryCLI("unmount", "--force", mount.Mountpoint) // its daemon or watcher may have been first
		}
	}
	if err := os.RemoveAll(m.base); err != nil {
		m.t.Logf("scratch files are left: %v", err)
	}
}

// leaks returns the files that the daemon has opened since it became ready.
// The store opens its own directories on first use and keeps them and a spare lock on
// each, so three descriptors for a directory that is not below sessions/ or files/ are no
// leak, nor is one of open.lock for each lock and one for the marks.
// Each adopted directory has a device, and the directory that its mount covers.
func (d *daemon) leaks() []string {
	var leaks []string
	now := descriptors(d.pid)
	for i, path := range now {
		seen := count(now[:i], path)
		info, err := os.Stat(path)
		kept := seen < 3 && err == nil && info.IsDir() && !strings.Contains(path, "/sessions/") && !strings.Contains(path, "/.agentfs/files/")
		kept = kept || path == "/dev/fuse" || seen < 5 && strings.HasSuffix(path, "/.agentfs/open.lock")
		if seen >= count(d.atRest, path) && !kept {
			leaks = append(leaks, path)
		}
	}
	return leaks
}

func count(paths []string, path string) (n int) {
	for _, p := range paths {
		if p == path {
			n++
		}
	}
	return n
}

// descriptors lists the files that a process has open. Without /proc it is empty.
func descriptors(pid int) []string {
	var paths []string
	links, _ := filepath.Glob("/proc/" + strconv.Itoa(pid) + "/fd/*")
	for _, link := range links {
		if path, err := os.Readlink(link); err == nil && filepath.IsAbs(path) && path != os.DevNull {
			paths = append(paths, path)
		}
	}
	return paths
}
