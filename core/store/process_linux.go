package store

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// ProcessState describes the first thread of a process.
type ProcessState struct {
	// Stopped says that a signal has suspended it.
	Stopped bool
	// Killed says that it has ended, or that SIGKILL is pending.
	Killed bool
}

// StateOf returns the zero value for a process that cannot be seen.
func StateOf(pid int) ProcessState {
	const state, pendingSignals = 0, 28 // the fields after the name; see proc_pid_stat(5)
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= pendingSignals {
		return ProcessState{}
	}
	pending, _ := strconv.ParseUint(fields[pendingSignals], 10, 64)
	return ProcessState{Stopped: fields[state] == "T", Killed: fields[state] == "Z" || pending&(1<<(syscall.SIGKILL-1)) != 0}
}
