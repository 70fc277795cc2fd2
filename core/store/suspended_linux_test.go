package store_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"agentfs/core/store"
)

func lockByte(at int64) func(context.Context, *store.Store) (func(), error) {
	return func(ctx context.Context, st *store.Store) (func(), error) {
		f, err := st.State().OpenFile("bytes", os.O_RDWR|os.O_CREATE)
		if err != nil {
			return nil, err
		}
		return func() { _ = f.Close() }, f.LockByte(ctx, at, store.Exclusive)
	}
}

var locks = map[string]func(context.Context, *store.Store) (func(), error){
	"store":     func(ctx context.Context, st *store.Store) (func(), error) { return st.LockExclusive(ctx) },
	"directory": func(ctx context.Context, st *store.Store) (func(), error) { return st.Sessions().Lock(ctx, ".") },
	"byte 1":    lockByte(1),
	"byte 2":    lockByte(2),
}

// TestHolder is the child of the next test. It is suspended while it holds a lock.
func TestHolder(t *testing.T) {
	name := os.Getenv("HOLD_LOCK")
	if name == "" {
		t.Skip("it runs only as a child process")
	}
	st, err := store.Open(os.Getenv("HOLD_STORE"), store.Options{})
	require.NoError(t, err)
	unlock, err := locks[name](t.Context(), st)
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGSTOP))
	time.Sleep(10 * time.Millisecond) // the signal may be taken by another thread
	require.NoError(t, st.State().Mkdir("resumed "+name))
	unlock()
	time.Sleep(time.Minute)
}

func TestAWaitResumesTheSuspendedHolderAlone(t *testing.T) {
	st, err := store.Open(t.TempDir(), store.Options{})
	require.NoError(t, err)
	defer st.Close()
	awaitSuspended := func(pid int) {
		require.Eventually(t, func() bool {
			stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
			return strings.Contains(string(stat), ") T ")
		}, time.Minute, time.Millisecond)
	}
	holders := map[string]int{}
	for name := range locks {
		child := exec.Command(os.Args[0], "-test.run=^TestHolder$")
		child.Env = append(os.Environ(), "HOLD_LOCK="+name, "HOLD_STORE="+st.Path())
		require.NoError(t, child.Start())
		t.Cleanup(func() {
			_ = child.Process.Kill()
			_ = child.Wait()
		})
		awaitSuspended(child.Process.Pid)
		holders[name] = child.Process.Pid
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for name, lock := range locks {
		assert.NoDirExists(t, st.State().Path("resumed "+name), "a wait for another lock has resumed it")
		unlock, err := lock(ctx, st)
		require.NoError(t, err, name)
		assert.DirExists(t, st.State().Path("resumed "+name))
		awaitSuspended(holders[name])
		unlock()
	}
}
