package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"agentfs/fs"
)

// serviceManager is systemd or launchd. A service is known by its mountName.
type serviceManager interface {
	// path returns the place of the file that defines the service.
	path(name string) (string, error)
	// render returns that file's content.
	render(program string, req mountRequest) (string, error)
	// start starts the service afresh, now and at each login.
	start(name, path string) error
	// stop undoes start, and calls remove to delete the file.
	stop(name string, remove func() error) error
}

func platformServiceManager() serviceManager {
	if runtime.GOOS == "darwin" {
		return launchd{}
	}
	return systemd{}
}

func serviceCommand() *cli.Command {
	return &cli.Command{
		Name:  "service",
		Usage: "mount at login, and again after a crash",
		Description: describe("Sets up a systemd user unit on Linux, or a launchd agent on macOS, for one mountpoint.",
			"agentfs service install ~/agentfs"),
		Subcommands: []*cli.Command{{
			Name:      "install",
			Usage:     "install the service and start it",
			ArgsUsage: "MOUNTPOINT",
			Description: describe("Returns when the mount is usable. Installing again replaces the service's settings.",
				"agentfs service install ~/agentfs", "agentfs service install --print --store /data/agents ~/agentfs"),
			Flags:  append(mountFlags(), &cli.BoolFlag{Name: "print", Usage: "show the service's file, and change nothing"}),
			Action: installService,
		}, {
			Name:        "uninstall",
			Usage:       "stop the service and remove it",
			ArgsUsage:   "MOUNTPOINT",
			Description: describe("Stopping the service unmounts. The store stays as it is.", "agentfs service uninstall ~/agentfs"),
			Flags:       []cli.Flag{&cli.BoolFlag{Name: "print", Usage: "show the installed file, and change nothing"}, ignoredStoreFlag()},
			Action:      uninstallService,
		}},
	}
}

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9]+`)

// mountName names a resolved mountpoint's service and log.
func mountName(mountpoint string) string {
	hash := sha256.Sum256([]byte(mountpoint))
	return fmt.Sprintf("%.40s-%x", unsafeInName.ReplaceAllString(filepath.Base(mountpoint), "_"), hash[:4])
}

// serviceInstalled reports whether `agentfs service install` has set up the mountpoint.
func serviceInstalled(mountpoint string) bool {
	mountpoint, err := fs.Resolve(mountpoint)
	if err != nil {
		return false
	}
	path, err := platformServiceManager().path(mountName(mountpoint))
	if err != nil {
		return false
	}
	_, err = os.Stat(path)
	return err == nil
}

func installService(c *cli.Context) error {
	req, err := newMountRequest(c)
	if err != nil {
		return err
	}
	program, err := installedProgram()
	if err != nil {
		return err
	}
	if builtByGoRun.MatchString(program) {
		return errors.New("this program is a temporary build by `go run`, and a service needs one that stays: run `make install` first")
	}
	manager, name := platformServiceManager(), mountName(req.mountpoint)
	text, err := manager.render(program, req)
	if err != nil {
		return err
	}
	if c.Bool("print") {
		_, err := io.WriteString(c.App.Writer, text)
		return err
	}
	if isLive(req.mountpoint) && !serviceInstalled(req.mountpoint) {
		return fmt.Errorf("%s is already mounted: unmount it first, so that the service can mount it", req.mountpoint)
	}
	path, err := manager.path(name)
	if err != nil {
		return err
	}
	previous, previousErr := os.ReadFile(path)
	if err := startService(manager, req.mountpoint, path, []byte(text)); err != nil {
		// A service that cannot mount would fail again at every login.
		if previousErr == nil {
			_ = startService(manager, req.mountpoint, path, previous)
		} else {
			_ = manager.stop(name, func() error { return os.Remove(path) })
			_ = os.Remove(path)
		}
		return fmt.Errorf("the service did not start, so it was not installed: %w", err)
	}
	_, err = fmt.Fprintf(c.App.Writer, "Installed %s\n%s", printable(path), req.readyMessage())
	return err
}

func startService(manager serviceManager, mountpoint, path string, definition []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(path, definition, 0o644); err != nil {
		return err
	}
	if err := manager.start(mountName(mountpoint), path); err != nil {
		return err
	}
	if !waitUntil(func() bool { return isLive(mountpoint) }) {
		return errors.New("nothing was mounted: run `agentfs mount` with the same flags to see why")
	}
	return nil
}

func uninstallService(c *cli.Context) error {
	mountpoint, err := fs.Resolve(c.Args().First())
	if err != nil {
		return err
	}
	manager, name := platformServiceManager(), mountName(mountpoint)
	path, err := manager.path(name)
	if err != nil {
		return err
	}
	text, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("no service is installed for %s", mountpoint)
	}
	if err != nil {
		return err
	}
	if c.Bool("print") {
		_, err := c.App.Writer.Write(text)
		return err
	}
	if err := manager.stop(name, func() error { return os.Remove(path) }); err != nil {
		return err
	}
	_, err = fmt.Fprintf(c.App.Writer, "Removed %s\n", printable(path))
	return err
}

// builtByGoRun matches a program in Go's work directory or its build cache.
var builtByGoRun = regexp.MustCompile(`/(go-build\d+/b\d+/exe|[0-9a-f]{64}-d)/[^/]+$`)

// installedProgram prefers the name that we were run by, since package managers
// keep a link in place across upgrades while its target changes.
func installedProgram() (string, error) {
	if path, err := exec.LookPath(os.Args[0]); err == nil && filepath.IsAbs(path) {
		return path, nil
	}
	return os.Executable()
}

func isLive(mountpoint string) bool {
	info, err := fs.Lookup(mountpoint)
	return err == nil && info.Live
}

func waitUntil(done func() bool) bool {
	for deadline := time.Now().Add(20 * time.Second); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// runTool returns an error that has what the tool printed.
func runTool(argv ...string) error {
	if out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput(); err != nil {
		return errors.New(strings.TrimSpace(fmt.Sprintf("%s: %v\n%s", strings.Join(argv, " "), err, out)))
	}
	return nil
}
