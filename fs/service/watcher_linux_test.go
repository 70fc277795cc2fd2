package service

import (
	"context"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// /bin/sh is bash on Fedora and Arch.
func TestTheWatcherActsWhileItsPipeIsOpen(t *testing.T) {
	for _, shell := range []string{"sh", "bash"} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var out strings.Builder
		cmd := exec.CommandContext(ctx, shell, "-c", watcherScript)
		cmd.Args[0], cmd.Env, cmd.Stdout = "sh", []string{"PROGRAM=/bin/echo", "STORE=s", "MOUNTPOINT=m"}, &out
		_, err := cmd.StdinPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		var attr syscall.SysProcAttr
		signalAtDeath(&attr)
		go func() {
			for range time.Tick(100 * time.Millisecond) { // it ignores one that comes before its trap
				if cmd.Process.Signal(attr.Pdeathsig) != nil {
					return
				}
			}
		}()
		require.NoError(t, cmd.Wait(), shell)
		assert.Equal(t, "unmount --dead --store s m\n", out.String(), shell)
	}
}
