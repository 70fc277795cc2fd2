package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

type systemd struct{}

// The unit has no sandboxing: that would hide the mount in a namespace of its
// own, or keep fusermount3 from gaining its privileges.
const unitFormat = `[Unit]
Description=agentfs on %s
StartLimitIntervalSec=300
StartLimitBurst=20

[Service]
Type=notify
ExecStart=%s
Restart=on-failure
RestartSec=1

[Install]
WantedBy=default.target
`

func unitName(name string) string { return "agentfs-" + name + ".service" }

func (systemd) path(name string) (string, error) {
	config, err := os.UserConfigDir()
	return filepath.Join(config, "systemd", "user", unitName(name)), err
}

func (systemd) render(program string, req mountRequest) (string, error) {
	argv := req.argv(program)
	// systemd takes these characters in an argument, but not in a program's path.
	if strings.ContainsAny(program, `"'\$*?[`) || printable(program) != program {
		argv = append([]string{"/bin/sh", "-c", `exec "$0" "$@"`}, argv...)
	}
	for i, arg := range argv {
		argv[i] = strings.ReplaceAll(quoteForUnit(arg), "$", "$$")
	}
	return fmt.Sprintf(unitFormat, quoteForUnit(req.mountpoint), strings.Join(argv, " ")), nil
}

// quoteForUnit relies on systemd reading the same escapes as Go.
func quoteForUnit(text string) string { return strings.ReplaceAll(strconv.Quote(text), "%", "%%") }

func (systemd) start(name, _ string) error {
	unit := unitName(name)
	if err := systemctl("daemon-reload"); err != nil {
		return fmt.Errorf("%w\nWithout a systemd user session, run `agentfs mount --daemon` at login instead", err)
	}
	if err := systemctl("enable", unit); err != nil {
		return err
	}
	_ = systemctl("reset-failed", unit) // fails unless the unit has been loaded
	return systemctl("restart", unit)
}

func (systemd) stop(name string, remove func() error) error {
	if err := systemctl("disable", "--now", unitName(name)); err != nil {
		return err
	}
	if err := remove(); err != nil {
		return err
	}
	return systemctl("daemon-reload")
}

func systemctl(args ...string) error {
	return runTool(append([]string{"systemctl", "--user"}, args...)...)
}

// notifySystemd ends the start of a unit of Type=notify.
func notifySystemd() error {
	address := os.Getenv("NOTIFY_SOCKET")
	if address == "" || os.Getenv(daemonVariable) != "" {
		return nil
	}
	socket, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(socket)
	return syscall.Sendto(socket, []byte("READY=1"), 0, &syscall.SockaddrUnix{Name: address})
}
