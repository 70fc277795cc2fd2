package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"
)

// daemonVariable tells `agentfs mount` that `agentfs mount --daemon` started it.
const daemonVariable = "_AGENTFS_DAEMON"

// startDaemon runs the mount in a session of its own. Until it is ready the
// child shares our standard error, so a failure appears with its real cause.
func startDaemon(c *cli.Context, req mountRequest) error {
	if req.log == "" {
		if err := req.logToDefault(); err != nil {
			return err
		}
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	keepDescriptorsFromChildren()
	cmd := exec.Command(self, req.argv(self)[1:]...)
	cmd.Dir = "/"
	cmd.Env = append(os.Environ(), daemonVariable+"=1")
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	if _, err := io.ReadFull(stdout, make([]byte, len(req.readyMessage()))); err == nil {
		warnOfUnknownSession(c, req.session)
		_, err := fmt.Fprintf(c.App.Writer, "%sProcess %d logs to %s\n", req.readyMessage(), cmd.Process.Pid, printable(req.log))
		return err
	}
	_ = cmd.Wait()
	if cmd.ProcessState.ExitCode() == 1 {
		return errReported
	}
	return fmt.Errorf("the mount ended before it was ready (%v): see %s", cmd.ProcessState, req.log)
}

// warnOfUnknownSession says on the terminal what the daemon says only in its log.
func warnOfUnknownSession(c *cli.Context, id string) {
	if id == "" {
		return
	}
	st, err := openStore(c, true)
	if err != nil {
		return
	}
	defer st.Close()
	if _, err := newCatalog(st).Resolve(id); errors.Is(err, os.ErrNotExist) {
		st.Log().Warn("agent/ is empty until the session exists", "session", id)
	}
}

// keepDescriptorsFromChildren stops a daemon from holding its caller's pipes
// and locks for as long as it lives.
func keepDescriptorsFromChildren() {
	entries, _ := os.ReadDir("/dev/fd")
	for _, entry := range entries {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
}

// announce tells whoever started the mount that it is usable.
func announce(c *cli.Context, req mountRequest) error {
	var err error
	if os.Getenv(daemonVariable) != "" {
		err = releaseStderr()
	}
	_, printErr := io.WriteString(c.App.Writer, req.readyMessage())
	return errors.Join(err, printErr, notifySystemd())
}

// releaseStderr lets go of the caller's terminal or pipe.
func releaseStderr() error {
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	return unix.Dup2(int(null.Fd()), syscall.Stderr)
}
