package harness

import (
	"crypto/rand"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

const (
	// runVariable is set in a test's own process, to one value for all tests of a run.
	runVariable = "_AGENTFS_TEST_RUN"
	// portableRequest is what a test's process prints to be run a second time.
	portableRequest = "harness: run this test with the portable settings too\n"
)

// Main is a TestMain that runs the tests in parallel, each in a process of its own.
//
// Parallel tests cannot share a process. Every command that one starts inherits
// the others' descriptors and closes them, and each such close reaches a daemon
// as a FLUSH, which commits what the other test expects to be pending.
func Main(m *testing.M) {
	if os.Getenv(runVariable) != "" {
		os.Exit(m.Run())
	}
	// Tests spend much of their time waiting for a daemon or the disk.
	_ = flag.Set("test.parallel", strconv.Itoa(3*runtime.GOMAXPROCS(0)))
	flag.Parse()
	// go test would cache the result by what this process reads, which is nothing.
	_ = flag.Set("test.testlogfile", "")
	_ = os.Setenv(runVariable, rand.Text())

	list, err := exec.Command(os.Args[0], "-test.list=^Test").Output()
	if err != nil {
		fmt.Fprintln(os.Stderr, "cannot list the tests:", err)
		os.Exit(1)
	}
	names := strings.Fields(string(list))
	var tests []testing.InternalTest
	for i, name := range names {
		others := slices.Concat(names[:i], names[i+1:])
		tests = append(tests, testing.InternalTest{Name: name, F: func(t *testing.T) {
			t.Parallel()
			if runProcess(t, others) && os.Getenv(portableVariable) == "" && !Portable() {
				runProcess(t, others, portableVariable+"=1")
			}
		}})
	}
	testing.Main(regexp.MatchString, tests, nil, nil)
}

// AlsoPortable has Main run the calling test a second time, with the settings
// that macOS uses on all its mounts. It is for tests of what those settings
// change: O_TRUNC, mmap, the page cache, and how long the kernel keeps names.
// AGENTFS_PORTABLE, if set to 0 or 1, chooses one of the two runs.
func AlsoPortable(t TB) {
	t.Helper()
	requireMain(t)
	fmt.Print(portableRequest)
}

// UseRaceDetector gives the calling test an agentfs that was built with the
// race detector, for every daemon and command that it starts from now on. It is
// for tests in which requests overlap. `go test -race` does so for all tests.
func UseRaceDetector(t TB) {
	t.Helper()
	requireMain(t)
	raceRequested.Store(true)
}

func requireMain(t TB) {
	t.Helper()
	if os.Getenv(runVariable) == "" {
		t.Fatalf("this package's TestMain must call harness.Main")
	}
}

// runProcess runs t in a new process. It leaves out the other tests with -skip,
// so that the user's -run still chooses among subtests.
func runProcess(t *testing.T, others []string, env ...string) (alsoPortable bool) {
	skip := "^(" + strings.Join(others, "|") + ")$"
	if more := flag.Lookup("test.skip").Value.String(); more != "" {
		skip += "|" + more
	}
	args := slices.Concat(os.Args[1:], []string{
		"-test.skip=" + skip, "-test.count=1", "-test.testlogfile=", fmt.Sprint("-test.v=", testing.Verbose()),
	})
	if deadline, ok := t.Deadline(); ok { // sooner than this process, to show the stacks of a test that hangs
		args = append(args, fmt.Sprint("-test.timeout=", max(time.Until(deadline)*9/10, time.Millisecond)))
	}
	cmd := exec.Command(os.Args[0], args...)
	cmd.Env = slices.Concat([]string{"GORACE=atexit_sleep_ms=0"}, os.Environ(), env)
	out, err := cmd.CombinedOutput()
	what, output := strings.Join(append(env, t.Name()), " "), strings.ReplaceAll(string(out), portableRequest, "")
	if err != nil {
		t.Errorf("%s: %v\n%s", what, err, output)
		return false
	}
	t.Logf("%s: %.2fs of CPU\n%s", what, (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(), output)
	return len(output) < len(out)
}
