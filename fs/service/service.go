package service

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"time"

	"agentfs/core/adopt"
	"agentfs/fs"
)

// manager is systemd or launchd.
type manager interface {
	// path returns the file that defines the service with a mountName.
	path(name string) (string, error)
	// render returns that file's content.
	render(program string, spec Spec) (string, error)
	// arguments returns the words of the command in what render has returned.
	arguments(definition string) []string
	// start starts the service afresh, now and at each login.
	start(path string) error
	// remove undoes start, and deletes the file.
	remove(path string) error
}

func platformManager() manager {
	if runtime.GOOS == "darwin" {
		return launchd{}
	}
	return systemd{}
}

// passedVariables returns, as NAME=value, those that say where this machine's list
// of adopted directories and its caches are, and when to compress. A service must
// use the same ones as the shell that installed it.
func passedVariables() (variables []string) {
	for _, name := range []string{"XDG_STATE_HOME", "XDG_CACHE_HOME", "AGENTFS_COMPRESS_AFTER"} {
		if value := os.Getenv(name); value != "" {
			variables = append(variables, name+"="+value)
		}
	}
	return variables
}

// Service is the systemd user unit or launchd agent of one mountpoint, whether
// it is installed or not.
type Service struct {
	// Path is the file that defines it.
	Path       string
	mountpoint string
	manager    manager
}

// For returns the service of a mountpoint.
func For(mountpoint string) (s Service, err error) {
	s.manager = platformManager()
	if s.mountpoint, err = fs.Resolve(mountpoint); err == nil {
		s.Path, err = s.manager.path(mountName(s.mountpoint))
	}
	return s, err
}

// Installed returns the service of a mountpoint, and reports whether it is installed.
func Installed(mountpoint string) (Service, bool) {
	s, err := For(mountpoint)
	if err == nil {
		_, err = s.Read()
	}
	return s, err == nil
}

// serviceMountpoints returns those of the installed services that mount a store.
func serviceMountpoints(store string) (mountpoints []string) {
	manager := platformManager()
	example, err := manager.path("")
	if err != nil {
		return nil
	}
	entries, _ := os.ReadDir(filepath.Dir(example))
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), "agentfs") {
			continue
		}
		definition, _ := os.ReadFile(filepath.Join(filepath.Dir(example), entry.Name()))
		if spec := parseArgv(manager.arguments(string(definition))); spec.Store == store {
			mountpoints = append(mountpoints, spec.Mountpoint)
		}
	}
	return mountpoints
}

// Read returns the installed definition.
func (s Service) Read() (string, error) {
	text, err := os.ReadFile(s.Path)
	if errors.Is(err, os.ErrNotExist) {
		err = fmt.Errorf("no service is installed for %s", s.mountpoint)
	}
	return string(text), err
}

// builtByGoRun matches a program in Go's work directory or its build cache.
var builtByGoRun = regexp.MustCompile(`/(go-build\d+/b\d+/exe|[0-9a-f]{64}-d)/[^/]+$`)

// Render returns the definition that has this program serve spec.
func (s Service) Render(spec Spec) (string, error) {
	program, err := ownProgram()
	if err != nil {
		return "", err
	}
	if builtByGoRun.MatchString(program) {
		return "", errors.New("this program is a temporary build by `go run`, and a service needs one that stays: run `make install` first")
	}
	return s.manager.render(program, spec)
}

// ownProgram prefers the name that we were run by, since package managers keep
// a link in place across upgrades while its target changes.
func ownProgram() (string, error) {
	if path, err := exec.LookPath(os.Args[0]); err == nil && filepath.IsAbs(path) {
		return path, nil
	}
	return os.Executable()
}

// Install writes a definition, and returns once the mount is usable. If it does
// not mount, the earlier definition is put back.
func (s Service) Install(definition string) error {
	previous, previousErr := s.Read()
	if previousErr != nil && s.mounted() {
		return fmt.Errorf("%s is already mounted: unmount it first, so that the service can mount it", s.mountpoint)
	}
	err := s.start(definition)
	if err == nil {
		return nil
	}
	// A service that cannot mount would fail again at every login.
	if previousErr == nil {
		_ = s.start(previous)
	} else if s.manager.remove(s.Path) != nil {
		_ = os.Remove(s.Path)
	}
	return fmt.Errorf("the service did not start, so it was not installed: %w", err)
}

func (s Service) start(definition string) error {
	if err := os.MkdirAll(filepath.Dir(s.Path), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(s.Path, []byte(definition), 0o644); err != nil {
		return err
	}
	return s.startInstalled()
}

func (s Service) startInstalled() error {
	if err := s.manager.start(s.Path); err != nil {
		return err
	}
	if !waitUntil(s.mounted) {
		return errors.New("nothing was mounted: run `agentfs mount` with the same flags to see why")
	}
	return nil
}

// Adopted is a directory that needs a mount, and the shell command that ends that.
type Adopted struct{ Path, Restore string }

// Uninstall stops the service, which unmounts, and removes its file. It returns
// the store's adopted directories, which nothing mounts at login any more.
func (s Service) Uninstall() (adopted []Adopted, err error) {
	definition, err := s.Read()
	if err != nil {
		return nil, err
	}
	if err := s.manager.remove(s.Path); err != nil {
		return nil, err
	}
	store := parseArgv(s.manager.arguments(definition)).Store
	if store == "" || len(serviceMountpoints(store)) > 0 {
		return nil, nil
	}
	status, err := ReadStatus(store)
	for _, dir := range status.Directories {
		if dir.Kind != adopt.Followed {
			adopted = append(adopted, Adopted{dir.Path, status.command("restore", dir.Path)})
		}
	}
	return adopted, err
}

func (s Service) mounted() bool {
	info, err := fs.Lookup(s.mountpoint)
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
