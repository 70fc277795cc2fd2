package service

import (
	"os"
	"os/exec"
	"runtime"
	"syscall"
)

// watcherScript waits for a line that only an orderly exit sends. A daemon that is killed
// may be unable to exit and close the pipe (see fs/killed_linux.go), hence the signal.
// It is a shell, with the paths in its environment, so that it costs little memory and a
// kill of every process called agentfs misses it.
const watcherScript = `died() { exec "$PROGRAM" unmount --dead --store "$STORE" "$MOUNTPOINT"; }
trap died URG
read -r _ || died`

// clearArgv is the command of watcherScript.
func (s Spec) clearArgv(program string) []string {
	return []string{program, "unmount", "--dead", "--store", s.Store, s.Mountpoint}
}

// startWatcher starts a process that clears this one's mounts if it dies before
// calling dismiss. The calling goroutine keeps its thread until then.
func (s Spec) startWatcher() (dismiss func(), err error) {
	program, err := ownProgram()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command("/bin/sh", "-c", watcherScript)
	cmd.Dir, cmd.Env = "/", append(os.Environ(), "PROGRAM="+program, "STORE="+s.Store, "MOUNTPOINT="+s.Mountpoint)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of signals to our group
	signalAtDeath(cmd.SysProcAttr)
	pipe, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	runtime.LockOSThread() // so that the watcher's parent is no thread that sends notifications
	if err := cmd.Start(); err != nil {
		runtime.UnlockOSThread()
		return nil, err
	}
	return func() {
		_, _ = pipe.Write([]byte("\n"))
		_ = cmd.Wait()
		runtime.UnlockOSThread()
	}, nil
}
