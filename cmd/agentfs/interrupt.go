package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"
)

var errInterrupted = errors.New("interrupted: run it again to go on")

// signalContext returns a context that SIGINT, SIGTERM and SIGHUP cancel.
func signalContext(c *cli.Context) (context.Context, context.CancelFunc) {
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // nohup ignores it
		signals = append(signals, syscall.SIGHUP)
	}
	return signal.NotifyContext(c.Context, signals...)
}

// cancellable gives a command signalContext as c.Context, so that it can clean up
// before it exits. A second signal kills it, as the first does any other command.
func cancellable(action cli.ActionFunc) cli.ActionFunc {
	return func(c *cli.Context) error {
		ctx, stop := signalContext(c)
		defer stop()
		context.AfterFunc(ctx, stop)
		c.Context = ctx
		err := action(c)
		if err != nil && ctx.Err() != nil {
			return errInterrupted
		}
		return err
	}
}
