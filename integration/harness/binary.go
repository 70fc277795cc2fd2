package harness

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
)

// Checkout returns the top of the source tree.
func Checkout(t TB) string {
	t.Helper()
	dir, err := checkout()
	must(t, err)
	return dir
}

// Binary returns the path of agentfs, built from the checkout once for each
// run. It has the race detector if the caller has it, or after UseRaceDetector.
func Binary(t TB) string {
	t.Helper()
	return binary(t, false)
}

func binary(t TB, race bool) string {
	t.Helper()
	path, err := builds[race || raceEnabled || raceRequested.Load()]()
	must(t, err)
	return path
}

var raceRequested atomic.Bool

var builds = map[bool]func() (string, error){
	false: sync.OnceValues(func() (string, error) { return build(false) }),
	true:  sync.OnceValues(func() (string, error) { return build(true) }),
}

var checkout = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "agentfs").Output()
	if err != nil {
		return "", fmt.Errorf("cannot find the checkout with go list: %w", err)
	}
	return strings.TrimSpace(string(out)), nil
})

// BinaryVariable names an agentfs to use as it is, for tests that run as a user
// who cannot build one.
const BinaryVariable = "AGENTFS_TEST_BINARY"

func build(race bool) (string, error) {
	if path := os.Getenv(BinaryVariable); path != "" {
		return path, nil
	}
	top, err := checkout()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(top, ".cache", fmt.Sprintf("race-%t", race))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock, err := os.Open(dir) // against the other tests' processes
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	path, stamp, run := filepath.Join(dir, "agentfs"), filepath.Join(dir, "built-for-run"), os.Getenv(runVariable)
	if builtFor, _ := os.ReadFile(stamp); run != "" && string(builtFor) == run {
		return path, nil
	}
	// go test reuses a result until something that the test has read changes.
	for _, dir := range []string{"cmd", "fs", "core"} {
		_ = filepath.WalkDir(filepath.Join(top, dir), func(string, fs.DirEntry, error) error { return nil })
	}
	cmd := exec.Command("go", "build", "-buildvcs=false", fmt.Sprintf("-race=%t", race), "-o", path, "./cmd/agentfs")
	cmd.Dir = top
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, out)
	}
	return path, os.WriteFile(stamp, []byte(run), 0o644)
}
