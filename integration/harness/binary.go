package harness

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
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
// run, and with the race detector if the caller has it.
func Binary(t TB) string {
	t.Helper()
	path, err := build()
	must(t, err)
	return path
}

var checkout = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "agentfs").Output()
	if err != nil {
		return "", fmt.Errorf("cannot find the checkout with go list: %w", err)
	}
	return strings.TrimSpace(string(out)), nil
})

var build = sync.OnceValues(func() (string, error) {
	top, err := checkout()
	if err != nil {
		return "", err
	}
	// go test reuses a result until something that the test has read changes.
	for _, dir := range []string{"cmd", "fs", "core"} {
		_ = filepath.WalkDir(filepath.Join(top, dir), func(string, fs.DirEntry, error) error { return nil })
	}
	dir := filepath.Join(top, ".cache", fmt.Sprintf("race-%t", raceEnabled))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock, err := os.Open(dir) // against the tests of other packages
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	path := filepath.Join(dir, "agentfs")
	cmd := exec.Command("go", "build", "-buildvcs=false", fmt.Sprintf("-race=%t", raceEnabled), "-o", path, "./cmd/agentfs")
	cmd.Dir = top
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, out)
	}
	return path, nil
})
