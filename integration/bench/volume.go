package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A volume is a contestant that is a filesystem. All show the same tree at
// root. The peers run with their default options.
type volume struct {
	reader
	lab           *lab
	who           contestant
	backing, root string

	daemon *exec.Cmd // nil while unmounted
	exited chan error
	log    bytes.Buffer // read only after exited
}

func (l *lab) newVolume(who contestant) *volume {
	dir := filepath.Join(l.dir, string(who))
	v := &volume{reader: reader{l.window, who == idle}, lab: l, who: who, backing: dir, root: dir + ".mnt"}
	if who == disk {
		v.root = v.backing
	}
	l.cleanups = append(l.cleanups, v.unmount)
	return v
}

func (v *volume) path(name string) string { return filepath.Join(v.root, name) }

const gocryptfsPassword = "-extpass=echo benchmark"

func (v *volume) argv() []string {
	switch v.who {
	case agentfs:
		return []string{v.lab.binary, "mount", "--store", v.backing, v.root}
	case bindfs:
		return []string{"bindfs", "-f", "--no-allow-other", v.backing, v.root}
	case gocryptfs:
		return []string{"gocryptfs", "-fg", "-q", gocryptfsPassword, v.backing, v.root}
	default:
		return []string{v.lab.self, "-" + serveIdleFlag, v.root}
	}
}

// wipe unmounts the volume and deletes what it holds, which also spares the
// disk from writing it back.
func (v *volume) wipe() error {
	if err := v.unmount(); err != nil {
		return err
	}
	return os.RemoveAll(v.backing)
}

// reset mounts the volume empty but for dirs.
func (v *volume) reset(dirs ...string) error {
	if err := errors.Join(v.wipe(), os.MkdirAll(v.backing, 0o700), os.MkdirAll(v.root, 0o700)); err != nil {
		return err
	}
	if v.who == gocryptfs {
		if _, err := output(v.lab.command("gocryptfs", "-init", "-q", "-scryptn=10", gocryptfsPassword, v.backing)); err != nil {
			return err
		}
	}
	if _, err := v.mount(); err != nil {
		return err
	}
	for _, dir := range dirs {
		if err := os.MkdirAll(v.path(dir), 0o700); err != nil {
			return err
		}
	}
	return nil
}

// seedPath is the quickest way to put a file at name, outside a trial.
func (v *volume) seedPath(name string) string {
	if v.who == bindfs {
		return filepath.Join(v.backing, name)
	}
	return v.path(name)
}

func (v *volume) seed(name string, c content) error {
	if err := os.MkdirAll(filepath.Dir(v.seedPath(name)), 0o700); err != nil {
		return err
	}
	_, err := writeFile(v.seedPath(name), c)
	return err
}

// mount times from starting the daemon until its root answers and, if it is
// agentfs, it has said that it is ready.
func (v *volume) mount() (time.Duration, error) {
	if v.who == disk {
		return 0, nil
	}
	argv := v.argv()
	cmd := v.lab.command(argv[0], argv[1:]...)
	v.log.Reset()
	cmd.Stderr = &v.log
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return 0, err
	}
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	if v.who == agentfs {
		_, _ = bufio.NewReader(stdout).ReadString('\n') // a failure shows below
	}
	v.daemon, v.exited = cmd, make(chan error, 1)
	go func() { v.exited <- cmd.Wait() }()
	for !v.mounted() {
		if len(v.exited) > 0 || time.Since(start) > time.Minute {
			return 0, errors.Join(v.unmount(), fmt.Errorf("%s did not mount: %s", v.who, &v.log))
		}
		time.Sleep(100 * time.Microsecond)
	}
	return time.Since(start), nil
}

func (v *volume) mounted() bool {
	var root, parent unix.Stat_t
	return unix.Stat(v.root, &root) == nil && unix.Stat(v.lab.dir, &parent) == nil && root.Dev != parent.Dev
}

func (v *volume) unmount() error {
	if v.daemon == nil {
		return nil
	}
	err := v.notePeak()
	process := v.daemon.Process
	v.daemon = nil
	_, unmountErr := output(exec.Command("fusermount3", "-u", "-z", v.root))
	if unmountErr != nil {
		_ = process.Signal(syscall.SIGTERM) // it may have ended already
	}
	overdue := time.AfterFunc(time.Minute, func() { _ = process.Kill() })
	defer overdue.Stop()
	if exit := <-v.exited; exit != nil {
		return fmt.Errorf("%s ended with %w: %s", v.who, exit, &v.log)
	}
	return errors.Join(err, unmountErr)
}

// remount leaves the daemon and the kernel knowing nothing of the mount's
// files. The files behind it stay in the page cache, for every contestant.
func (v *volume) remount() error {
	if v.who == idle { // it caches nothing, and would forget its files
		return nil
	}
	if err := v.unmount(); err != nil {
		return err
	}
	_, err := v.mount()
	return err
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// notePeak tells the lab the most memory that agentfs has had resident.
func (v *volume) notePeak() error {
	if v.who != agentfs || v.daemon == nil {
		return nil
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", v.daemon.Process.Pid))
	match := highWaterMark.FindSubmatch(status)
	if match == nil {
		return errors.Join(errors.New("agentfs is no longer running"), err)
	}
	kib, err := strconv.Atoi(string(match[1]))
	v.lab.peak = max(v.lab.peak, kib<<10)
	return err
}

// output runs cmd, and puts its complaints in the error.
func output(cmd *exec.Cmd) ([]byte, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", cmd, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return out, nil
}
