package main

import (
	"errors"
	"os"
	"os/signal"
	"syscall"
)

var errInterrupted = errors.New("interrupted: run it again to go on")

// exitOnInterrupt is for a command that is safe to kill at any moment, and that the
// user must then run again.
func exitOnInterrupt() {
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-interrupts
		exitWith(errInterrupted)
	}()
}
