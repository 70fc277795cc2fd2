package service

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

type systemd struct{}

// The unit has no sandboxing: that would hide the mount in a namespace of its
// own, or keep fusermount3 from gaining its privileges. systemd kills the
// daemon's watcher along with it, so ExecStopPost does the watcher's work.
//
// A login waits for the user's basic.target, so the first shell finds the store mounted.
// The daemon ends that wait after maxLoginDelay, and the timeouts cover one that
// cannot even do that.
const unitFormat = `[Unit]
Description=agentfs on %s
DefaultDependencies=no
Before=basic.target shutdown.target
Conflicts=shutdown.target
StartLimitIntervalSec=300
StartLimitBurst=20

[Service]
Type=notify
%sExecStart=%s
ExecStopPost=-%s
Restart=on-failure
RestartSec=1
TimeoutStartSec=10
TimeoutStartFailureMode=kill
TimeoutStopSec=10

[Install]
WantedBy=default.target
`

// maxLoginDelay is when a mount that is still starting reports to systemd as ready.
const maxLoginDelay = 5 * time.Second

func (systemd) path(name string) (string, error) {
	config, err := os.UserConfigDir()
	return filepath.Join(config, "systemd", "user", "agentfs-"+name+".service"), err
}

func (systemd) render(program string, spec Spec) (string, error) {
	environment := ""
	for _, variable := range passedVariables() {
		environment += "Environment=" + quoteForUnit(variable) + "\n"
	}
	return fmt.Sprintf(unitFormat, quoteForUnit(spec.Mountpoint), environment,
		unitCommand(spec.argv(program)), unitCommand(spec.clearArgv(program))), nil
}

func unitCommand(argv []string) string {
	// systemd takes these characters, and those that need an escape, in an argument, but not in a program's path.
	if strings.ContainsAny(strconv.Quote(argv[0]), `'\$*?[`) {
		argv = append([]string{"/bin/sh", "-c", `exec "$0" "$@"`}, argv...)
	}
	for i, arg := range argv {
		argv[i] = strings.ReplaceAll(quoteForUnit(arg), "$", "$$")
	}
	return strings.Join(argv, " ")
}

func (systemd) arguments(definition string) (argv []string) {
	_, rest, _ := strings.Cut(strings.NewReplacer("%%", "%", "$$", "$").Replace(definition), "\nExecStart=")
	for {
		quoted, err := strconv.QuotedPrefix(rest)
		if err != nil {
			return argv
		}
		word, _ := strconv.Unquote(quoted)
		argv, rest = append(argv, word), strings.TrimPrefix(rest[len(quoted):], " ")
	}
}

// quoteForUnit relies on systemd reading the same escapes as Go.
func quoteForUnit(text string) string { return strings.ReplaceAll(strconv.Quote(text), "%", "%%") }

func (systemd) start(path string) error {
	unit := filepath.Base(path)
	if err := systemctl("daemon-reload"); err != nil {
		return fmt.Errorf("%w\nWithout a systemd user session, run `agentfs mount --daemon` at login instead", err)
	}
	if err := systemctl("enable", unit); err != nil {
		return err
	}
	_ = systemctl("reset-failed", unit) // fails unless the unit has been loaded
	return systemctl("restart", unit)
}

func (systemd) remove(path string) error {
	if err := systemctl("disable", "--now", filepath.Base(path)); err != nil {
		return err
	}
	if err := os.Remove(path); err != nil {
		return err
	}
	return systemctl("daemon-reload")
}

func systemctl(args ...string) error {
	return runTool(append([]string{"systemctl", "--user"}, args...)...)
}

// notifySystemd does nothing outside a unit of Type=notify.
func notifySystemd(message string) error {
	address := os.Getenv("NOTIFY_SOCKET")
	if address == "" {
		return nil
	}
	socket, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(socket)
	return syscall.Sendto(socket, []byte(message), 0, &syscall.SockaddrUnix{Name: address})
}
