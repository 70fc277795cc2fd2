package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"runtime/debug"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"agentfs/fs"
)

// backgroundVariable tells `agentfs mount` that Start started it.
const backgroundVariable = "_AGENTFS_DAEMON"

// ErrReported is returned by Start when the process has failed, and has written
// the cause to standard error.
var ErrReported = errors.New("the failure has been reported")

// Start runs the mount in the background, and returns once it is usable. It sets
// s.Log if that is empty.
func (s *Spec) Start() (pid int, err error) {
	if err := s.logToFile(); err != nil {
		return 0, err
	}
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	closeDescriptorsOnExec()
	cmd := exec.Command(self, s.argv(self)[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = "/", append(os.Environ(), backgroundVariable+"=1"), os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return 0, err
	}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	if _, err := stdout.Read(make([]byte, 1)); err == nil { // it prints nothing until it is ready
		return cmd.Process.Pid, nil
	}
	_ = cmd.Wait()
	if cmd.ProcessState.ExitCode() == 1 {
		return 0, ErrReported
	}
	return 0, fmt.Errorf("the mount ended before it was ready (%v): see %s", cmd.ProcessState, s.Log)
}

// closeDescriptorsOnExec stops a daemon from holding its caller's pipes and
// locks for as long as it lives.
func closeDescriptorsOnExec() {
	entries, _ := os.ReadDir("/dev/fd")
	for _, entry := range entries {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
}

// Run serves the mount in this process, until it is unmounted or ctx ends.
// It prints ready when the mount is usable.
func (s Spec) Run(ctx context.Context, version, ready string) (err error) {
	// Also keeps systemd from killing a mount that has much to merge before it is ready.
	slowStart := time.AfterFunc(maxLoginDelay, func() { _ = notifySystemd("READY=1") })
	// Losing the log's reader must not end the mount, and Ctrl-Z must not block all its users.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE, syscall.SIGTSTP)
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	if s.Log != "" {
		file, openErr := openLogFile(s.Log)
		if openErr != nil {
			return openErr
		}
		defer file.Close()
		log = slog.New(slog.NewTextHandler(file, nil))
		defer func() {
			if err != nil {
				log.Error("failed", "cause", err)
			}
		}()
	}
	if os.Getenv("GOGC") == "" {
		// Most of a mount's heap is nodes and indexes that stay, and streams make little garbage.
		debug.SetGCPercent(50)
	}
	dismissWatcher, err := s.startWatcher()
	if err != nil {
		log.Warn("a crash will leave the mount dead", "cause", err)
		dismissWatcher = func() {}
	}
	server, err := fs.Mount(s.Mountpoint, fs.Options{
		Store: s.Store, Session: s.Session, ReadOnly: s.ReadOnly, Version: version, Log: log, Successor: successor(s),
	})
	slowStart.Stop()
	if err != nil {
		dismissWatcher()
		return err
	}
	if s.Log != "" {
		log.Info("mounted", "mountpoint", s.Mountpoint, "store", s.Store, "version", version, "pid", os.Getpid())
		defer log.Info("stopped")
	}
	if err := announce(ready); err != nil {
		log.Warn("cannot say that the mount is ready", "cause", err)
	}
	if err = server.Wait(ctx); err == nil { // not deferred, which would run in a panic too
		dismissWatcher()
	}
	return err
}

// announce tells whoever started the mount that it is usable.
func announce(ready string) error {
	if os.Getenv(backgroundVariable) == "" {
		_, err := os.Stdout.WriteString(ready)
		return errors.Join(err, notifySystemd("READY=1"))
	}
	// Until now standard error was the caller's, so that a failure showed there.
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err == nil {
		defer null.Close()
		err = unix.Dup2(int(null.Fd()), syscall.Stderr)
	}
	_, printErr := os.Stdout.WriteString(ready)
	return errors.Join(err, printErr)
}
