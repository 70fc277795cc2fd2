package integration

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"agentfs/integration/harness"
)

// Each step follows another mount's renames, and must do what it does on a disk.
func TestFilesHeldDirectoryIsAsOnADisk(t *testing.T) {
	harness.AlsoPortable(t)
	m := harness.Mount(t, harness.Options{})
	other := m.Second()
	script := func(here, there string) string {
		return m.Sh(fmt.Sprintf(`here=%q; there=%q; cd "$here"; mkdir -p d/sub; echo old > d/a; cd d; n=0
			move() { mv "$there/$1" "$there/moved$((++n))"; mkdir "$there/$1"; echo new > "$there/$1/a"; }
			move d; cat a "$here/d/a"; rm a
			move moved1; echo made > b.jsonl; mkdir c; ln -s b.jsonl l; ln b.jsonl h
			move moved2; mv b.jsonl sub/b.jsonl
			move moved3; chmod 751 .; stat -c %%a .
			move moved4; ls; sync .
			(cd "$there"; find . -printf '%%p %%m %%n\n' | sort; cat d/a)

			# Its parent becomes its child.
			cd sub; mv "$there/moved5/sub" "$there/top"; mv "$there/moved5" "$there/top/parent"
			cat parent/h; cat parent/missing 2>&1 || true

			# It is removed, and a new one gets its name and perhaps its inode number.
			mkdir gone; cd gone; rmdir "$there/top/gone"; mkdir "$there/top/gone"
			touch x 2>&1 || true; stat -c %%h .; ls -A "$there/top/gone"`, here, there))
	}
	assert.Equal(t, script(m.Work, m.Work), script(m.Path("files"), other.Path("files")))
}

func TestFilesHeldDirectoryDuringRenames(t *testing.T) {
	harness.UseRaceDetector(t)
	m := harness.Mount(t, harness.Options{})
	other := m.Second()
	m.Sh(`mkdir -p files/a/d`)
	dir := openPath(t, m.Path("files/a/d"), os.O_RDONLY)
	var done atomic.Bool
	var renames sync.WaitGroup
	renames.Go(func() {
		defer done.Store(true)
		for range 60 {
			assert.NoError(t, os.Rename(other.Path("files/a"), other.Path("files/b")))
			assert.NoError(t, os.MkdirAll(other.Path("files/a/d"), 0o700))
			assert.NoError(t, os.Remove(other.Path("files/a/d")), "something was created in the wrong directory")
			assert.NoError(t, syscall.Rename(other.Path("files/b"), other.Path("files/a")))
		}
	})
	defer renames.Wait()
	for at := int(dir.Fd()); !done.Load(); {
		fd, err := unix.Openat(at, "x.jsonl", unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600)
		require.NoError(t, err)
		require.NoError(t, unix.Close(fd))
		require.NoError(t, unix.Renameat(at, "x.jsonl", at, "y"))
		require.NoError(t, unix.Fchmodat(at, "y", 0o644, 0))
		require.NoError(t, unix.Unlinkat(at, "y", 0))
	}
}

func TestFilesDirectoriesNeedNoDescriptors(t *testing.T) {
	m := harness.Mount(t, harness.Options{Wrapper: []string{"prlimit", "--nofile=64"}})
	assert.Equal(t, "1041\n", m.Sh(`mkdir -p files/{1..40}/{1..25}; find files -type d | wc -l; rm -r files/*`))
}

func TestFilesWriterCanBeKilledWhileAnotherHoldsTheLock(t *testing.T) {
	m := harness.Mount(t, harness.Options{})
	m.Sh(`echo one > files/a.jsonl`)
	writer := m.Command("bash", "-c", `exec dd of="$MNT/files/a.jsonl" oflag=append conv=notrunc bs=1`)
	proceed, err := writer.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, writer.Start())
	_, err = proceed.Write([]byte("\n"))
	require.NoError(t, err)
	harness.Eventually(t, "the file is open", func() bool { return contentOf(t, m.Path("files/a.jsonl")) == "one\n\n" })
	stored := openPath(t, m.StorePath(".agentfs/files/a.jsonl"), os.O_RDWR)
	require.NoError(t, unix.FcntlFlock(stored.Fd(), unix.F_OFD_SETLKW, &unix.Flock_t{Type: unix.F_WRLCK, Len: 1}))
	_, err = proceed.Write([]byte("x"))
	require.NoError(t, err)
	harness.Eventually(t, "the writer waits", func() bool {
		where, _ := os.ReadFile(fmt.Sprintf("/proc/%d/syscall", writer.Process.Pid))
		var call int
		_, _ = fmt.Sscan(string(where), &call)
		return call == unix.SYS_WRITE
	})
	require.NoError(t, writer.Process.Kill())
	ended := make(chan error, 1)
	go func() { ended <- writer.Wait() }()
	select {
	case err := <-ended:
		assert.ErrorContains(t, err, "killed")
	case <-time.After(30 * time.Second):
		t.Error("the writer outlives SIGKILL")
	}
	assert.Equal(t, 124, m.Try(`timeout 0.1 cat files/a.jsonl`).Code)
	require.NoError(t, stored.Close())
	assert.Equal(t, "one\n\n", m.Sh(`cat files/a.jsonl`))
}
