package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Result is what a command left.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Sh runs a script with `bash -euo pipefail` and returns its standard output.
// The script starts in the mountpoint or, before Start and after Stop, in Work.
// If it fails, so does the test. That includes the failures that bash overlooks:
// those in $(...), <(...) and background jobs.
func (m *FS) Sh(script string) string {
	m.t.Helper()
	failures := m.outputFile()
	defer func() { _ = os.Remove(failures.Name()) }()
	defer failures.Close()
	// Like -e, the trap leaves alone a command whose status is tested with if, while or ||.
	trap := `set -E; trap 'echo "exit code $? from: $BASH_COMMAND" >> "` + failures.Name() + `"' ERR; `
	r := m.Try(trap + script)
	failed := m.contents(failures.Name())
	if r.Code != 0 || failed != "" {
		m.t.Fatalf("exit code %d from:\n%s\n%sstdout: %.4000s\nstderr: %.4000s", r.Code, script, failed, r.Stdout, r.Stderr)
	}
	return r.Stdout
}

var faultyScript = regexp.MustCompile(`(?m)^bash: .*(syntax error|unexpected EOF|unbound variable)`)

// ShFails is Sh for a script that must fail. It returns its standard error.
func (m *FS) ShFails(script string) string {
	m.t.Helper()
	r := m.Try(script)
	if r.Code == 0 || r.Code == 127 || faultyScript.MatchString(r.Stderr) { // 127 is a missing tool
		m.t.Fatalf("exit code %d from a script that should have been refused:\n%s\n%s%s", r.Code, script, r.Stdout, r.Stderr)
	}
	return r.Stderr
}

// Try is Sh for a script that may end either way.
func (m *FS) Try(script string) Result {
	m.t.Helper()
	if m.daemon != nil {
		script = `cd "$MNT"; ` + script // in the shell, where the timeout covers it
	}
	return m.run(m.Command("bash", "-euo", "pipefail", "-c", script))
}

// CLI runs agentfs on the store, in Work, and returns its standard output. If
// it fails, so does the test.
func (m *FS) CLI(args ...string) string {
	m.t.Helper()
	r := m.TryCLI(args...)
	if r.Code != 0 {
		m.t.Fatalf("exit code %d from agentfs %s\nstdout: %.4000s\nstderr: %.4000s", r.Code, strings.Join(args, " "), r.Stdout, r.Stderr)
	}
	return r.Stdout
}

// TryCLI is CLI for a command that may end either way.
func (m *FS) TryCLI(args ...string) Result {
	m.t.Helper()
	return m.run(m.Command(binary(m.t, m.Race), args...))
}

// Command prepares a command in Work with the harness's environment, for a
// caller that will start and stop it.
func (m *FS) Command(name string, args ...string) *exec.Cmd {
	m.t.Helper()
	cmd := exec.Command(name, args...)
	cmd.Dir = m.Work
	cmd.SysProcAttr = processAttributes()
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "XDG_") || strings.HasPrefix(v, "DBUS_") || strings.HasPrefix(v, "NOTIFY_SOCKET=")
	})
	cmd.Env = slices.Concat(inherited, []string{
		"PATH=" + filepath.Dir(binary(m.t, m.Race)) + ":" + os.Getenv("PATH"),
		"HOME=" + filepath.Join(m.base, "home"), "TMPDIR=" + filepath.Join(m.base, "tmp"),
		"AGENTFS_STORE=" + m.Store, "STORE=" + m.Store, "MNT=" + m.Dir, "WORK=" + m.Work,
		"LC_ALL=C.UTF-8",
		// In files, since scripts and `mount --daemon` discard standard error.
		`GORACE=atexit_sleep_ms=0 log_path="` + filepath.Join(m.base, "race") + `"`,
	}, m.Env)
	if m.Portable {
		cmd.Env = append(cmd.Env, portableVariable+"=1")
	}
	return cmd
}

// run collects output in files: a pipe would be held open by what a script
// leaves running in the background.
func (m *FS) run(cmd *exec.Cmd) Result {
	m.t.Helper()
	stdout, stderr := m.outputFile(), m.outputFile()
	defer stdout.Close()
	defer stderr.Close()
	cmd.Stdout, cmd.Stderr = stdout, stderr
	must(m.t, cmd.Start())
	d := m.daemon
	timer := time.AfterFunc(m.Timeout, func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		if d != nil { // frees a command that is stuck in a request, and logs the daemon's stacks
			d.signal(syscall.SIGQUIT)
		}
	})
	_ = cmd.Wait()
	m.groups.keepIfRunning(cmd.Process.Pid)
	r := Result{m.contents(stdout.Name()), m.contents(stderr.Name()), cmd.ProcessState.ExitCode()}
	_, _ = os.Remove(stdout.Name()), os.Remove(stderr.Name())
	if !timer.Stop() {
		m.t.Fatalf("timed out after %v: %s\nstdout: %.4000s\nstderr: %.4000s", m.Timeout, cmd, r.Stdout, r.Stderr)
	}
	if crashed.MatchString(r.Stderr) {
		m.t.Errorf("a panic in %s:\n%s", cmd, r.Stderr)
	}
	return r
}

func (m *FS) outputFile() *os.File {
	m.t.Helper()
	f, err := os.CreateTemp(m.base, "output-")
	must(m.t, err)
	return f
}

func (m *FS) contents(path string) string {
	m.t.Helper()
	data, err := os.ReadFile(path)
	must(m.t, err)
	return string(data)
}

// groups are the process groups in which a script has left something running.
type groups struct {
	mu  sync.Mutex // guards ids
	ids []int
}

func (g *groups) keepIfRunning(id int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if syscall.Kill(-id, 0) == nil {
		g.ids = append(g.ids, id)
	}
}

func (g *groups) kill() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, id := range g.ids {
		_ = syscall.Kill(-id, syscall.SIGKILL)
	}
}
