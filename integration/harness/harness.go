// Package harness drives the built agentfs binary and real mounts, for the
// tests and the benchmark.
//
//	m := harness.Mount(t, harness.Options{})
//	assert.Equal(t, "demo\n", m.Sh(`mkdir sessions/demo; ls sessions`))
package harness

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"time"
)

// TB is the part of testing.TB that the harness needs.
type TB interface {
	Helper()
	Cleanup(func())
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Logf(format string, args ...any)
	Failed() bool
}

// Options adjust New and Mount.
type Options struct {
	// Store is the store's directory. The default is a scratch one.
	Store string
	// Flags are added to `agentfs mount`.
	Flags []string
	// Wrapper is a command that runs the daemon, such as strace or prlimit.
	Wrapper []string
	// Env is added to the environment of the daemon and of every command.
	Env []string
	// Timeout limits each command. The default is two minutes.
	Timeout time.Duration
	// Portable gives this mount the settings that macOS uses. See also AlsoPortable.
	Portable bool
	// Race gives this mount and its commands the race detector. See also UseRaceDetector.
	Race bool
}

// FS is a store and a mountpoint, mounted or not.
//
// Its commands have agentfs on their PATH, a scratch $HOME and $TMPDIR, and
// $AGENTFS_STORE, $STORE, $MNT and $WORK.
type FS struct {
	// Options may be changed; a change holds from the next Start or command.
	Options
	// Dir is the mountpoint.
	Dir string
	// Work is a scratch directory outside the store and the mount.
	Work string

	t      TB
	base   string
	daemon *daemon
	groups groups
}

// New makes the scratch directories, and mounts nothing. When the test ends,
// whatever was started is stopped, unmounted and removed.
func New(t TB, opts Options) *FS {
	t.Helper()
	// Not t.TempDir: its removal would walk into a mount that could not be removed.
	base, err := os.MkdirTemp("", "agentfs-test-")
	must(t, err)
	base, err = filepath.EvalSymlinks(base)
	must(t, err)
	opts.Store = cmp.Or(opts.Store, filepath.Join(base, "store"))
	opts.Timeout = cmp.Or(opts.Timeout, 2*time.Minute)
	m := &FS{Options: opts, Dir: filepath.Join(base, "mnt"), Work: filepath.Join(base, "work"), t: t, base: base}
	t.Cleanup(m.cleanUp)
	for _, dir := range []string{"work", "home", "tmp"} {
		must(t, os.Mkdir(filepath.Join(base, dir), 0o700))
	}
	return m
}

// Mount is New and then Start.
func Mount(t TB, opts Options) *FS {
	t.Helper()
	m := New(t, opts)
	m.Start()
	return m
}

// Second mounts the same store again, from another process.
func (m *FS) Second(flags ...string) *FS {
	m.t.Helper()
	return Mount(m.t, Options{Store: m.Store, Flags: flags, Env: m.Env, Timeout: m.Timeout, Portable: m.Portable, Race: m.Race})
}

// Path returns a path in the mount.
func (m *FS) Path(elem ...string) string { return filepath.Join(m.Dir, filepath.Join(elem...)) }

// StorePath returns a path in the store.
func (m *FS) StorePath(elem ...string) string { return filepath.Join(m.Store, filepath.Join(elem...)) }

const portableVariable = "AGENTFS_PORTABLE"

// Portable reports whether all mounts get the settings that macOS uses.
func Portable() bool { return runtime.GOOS == "darwin" || os.Getenv(portableVariable) == "1" }

// Eventually fails the test unless done returns true within a minute.
func Eventually(t TB, what string, done func() bool) {
	t.Helper()
	if !poll(time.Minute, done) {
		t.Fatalf("timed out waiting until %s", what)
	}
}

func poll(limit time.Duration, done func() bool) bool {
	for deadline := time.Now().Add(limit); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func must(t TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}
