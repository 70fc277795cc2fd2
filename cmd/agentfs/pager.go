package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// paged lets write print to standard output: on a terminal through $PAGER, or less if that is not set.
func paged(write func(io.Writer) error) error {
	command, isSet := os.LookupEnv("PAGER")
	if _, err := exec.LookPath("less"); !isSet && err == nil {
		command = "less"
	}
	if command == "" || terminalWidth() == 0 {
		return write(os.Stdout)
	}
	pager := exec.Command("/bin/sh", "-c", command)
	pager.Stdout, pager.Stderr = os.Stdout, os.Stderr
	pager.Env = append([]string{"LESS=FRX"}, os.Environ()...) // git's default: no paging of what fits the screen
	in, err := pager.StdinPipe()
	if err != nil {
		return err
	}
	// Ctrl-C is for the pager, which must not be left on the terminal alone.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	if err := pager.Start(); err != nil {
		return err
	}
	writeErr := write(in)
	_ = in.Close() // Wait reports what matters
	if err := pager.Wait(); err != nil && pager.ProcessState.Exited() {
		return fmt.Errorf("the pager %q failed: %w", command, err)
	}
	if errors.Is(writeErr, syscall.EPIPE) { // the user has left the pager
		return nil
	}
	return writeErr
}
