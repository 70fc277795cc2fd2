//go:build interop

package interop

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"agentfs/fs"
	"agentfs/integration/internal/agents"
)

const (
	// mockAddress is always free, since each run has a network of its own.
	mockAddress = "127.0.0.1:8377"
	mockURL     = "http://" + mockAddress
	dummyKey    = "not-a-key"

	sandboxArg = "sandbox"
)

// A job is one run of an agent beside the mock model.
type job struct {
	Argv []string
	// Read is a file that the model asks Claude Code to read, if it is not empty.
	Read string
	// OwnFiles has Claude Code make a long output, read the file that it spills
	// that to, and write its memory.
	OwnFiles bool
	// Signal, unless it is 0, goes to the process Daemon once the prompt has been
	// sent. The model answers when Mounts are gone.
	Signal syscall.Signal
	Daemon int
	Mounts []string
}

// TestMain lets the test binary be the sandbox's first process too, since the
// mock has to be in the agent's network namespace.
func TestMain(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != sandboxArg {
		m.Run()
		return
	}
	if err := sandbox(os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// sandbox prints the requests that the model got. The agent's output goes to
// standard error.
func sandbox(encoded string) error {
	var j job
	if err := json.Unmarshal([]byte(encoded), &j); err != nil {
		return err
	}
	isUp := func(i net.Interface) bool { return i.Flags&net.FlagUp != 0 }
	if interfaces, err := net.Interfaces(); err != nil || slices.ContainsFunc(interfaces, isUp) {
		return errors.Join(errors.New("not in a new network namespace"), err)
	}
	if out, err := exec.Command("ip", "link", "set", "lo", "up").CombinedOutput(); err != nil {
		return fmt.Errorf("iproute2's ip cannot bring loopback up: %w: %s", err, out)
	}
	listener, err := net.Listen("tcp", mockAddress)
	if err != nil {
		return err
	}
	model := &mock{job: j, asked: sync.OnceFunc(j.stopDaemon)}
	go func() { _ = http.Serve(listener, model.handler()) }()

	cmd := exec.Command(j.Argv[0], j.Argv[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	if err := cmd.Run(); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(model.received())
}

func (j job) stopDaemon() {
	if j.Signal == 0 {
		return
	}
	time.Sleep(500 * time.Millisecond) // the agents save a prompt a moment after they send it
	_ = syscall.Kill(j.Daemon, j.Signal)
	for range 1000 {
		if !slices.ContainsFunc(j.Mounts, fs.IsMounted) {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// isolated is an agent's command, in a process group that is killed if it hangs.
func isolated(t *testing.T, home string, argv ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	cmd := agents.Isolated(ctx, home, argv...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 10 * time.Second
	t.Cleanup(cancel)
	return cmd
}

func install(t *testing.T, agent agents.Agent) agents.Installation {
	t.Helper()
	in, err := agent.Install(t.Context())
	require.NoError(t, err)
	return in
}
