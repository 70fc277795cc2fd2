package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/urfave/cli/v2"

	"agentfs/fs"
)

func mountCommand() *cli.Command {
	return &cli.Command{
		Name:      "mount",
		Usage:     "mount the store",
		ArgsUsage: "MOUNTPOINT",
		Description: describe("Creates the store and the mountpoint if need be, and says when the mount is ready.\n"+
			"It serves until Ctrl-C, SIGTERM or 'agentfs unmount'.",
			"agentfs mount --daemon ~/agentfs",
			"agentfs mount --store ~/.omp/agent --read-only ~/omp"),
		Flags: append(mountFlags(),
			&cli.BoolFlag{Name: "daemon", Usage: "go on in the background, and return when the mount is usable"},
			&cli.StringFlag{Name: "log", Usage: "log to `FILE`, of at most 1 MiB, and keep one older file", TakesFile: true},
		),
		Action: func(c *cli.Context) error {
			req, err := newMountRequest(c)
			if err != nil {
				return err
			}
			if c.Bool("daemon") {
				return startDaemon(c, req)
			}
			return serveMount(c, req)
		},
	}
}

// mountFlags are those that a service passes on.
func mountFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "session", Usage: "show the outputs of session `ID` in the top-level agent/"},
		&cli.BoolFlag{Name: "read-only", Usage: "refuse every change"},
	}
}

// mountRequest is a checked command line of mount, with absolute paths.
type mountRequest struct {
	mountpoint, store, session string
	readOnly                   bool
	log                        string // empty for standard error
}

func newMountRequest(c *cli.Context) (mountRequest, error) {
	req := mountRequest{session: c.String("session"), readOnly: c.Bool("read-only")}
	dir, err := storeDir(c)
	if err != nil {
		return req, err
	}
	if req.mountpoint, req.store, err = fs.CheckPaths(c.Args().First(), dir); err != nil {
		return req, err
	}
	if c.IsSet("log") {
		err = req.logTo(c.String("log"))
	}
	return req, err
}

// argv returns the command that serves the request from any directory.
func (r mountRequest) argv(program string) []string {
	argv := []string{program, "mount", "--store", r.store}
	if r.session != "" {
		argv = append(argv, "--session", r.session)
	}
	if r.readOnly {
		argv = append(argv, "--read-only")
	}
	if r.log != "" {
		argv = append(argv, "--log", r.log)
	}
	return append(argv, r.mountpoint)
}

func (r mountRequest) readyMessage() string {
	return fmt.Sprintf("Mounted %s at %s: ready\n", printable(r.store), printable(r.mountpoint))
}

func serveMount(c *cli.Context, req mountRequest) (err error) {
	log := slog.New(slog.NewTextHandler(c.App.ErrWriter, nil))
	if req.log != "" {
		file, openErr := openLogFile(req.log)
		if openErr != nil {
			return openErr
		}
		defer file.Close()
		log = slog.New(slog.NewTextHandler(file, nil))
		defer func() {
			if err != nil {
				log.Error("failed", slog.String("cause", err.Error()))
			}
		}()
	}
	if os.Getenv("GOGC") == "" {
		// Most of a mount's heap is nodes and indexes that stay, and streams make little garbage.
		debug.SetGCPercent(50)
	}
	ctx, stop := untilSignal(c.Context)
	defer stop()
	server, err := fs.Mount(req.mountpoint, fs.Options{
		Store: req.store, Session: req.session, ReadOnly: req.readOnly, Version: version(), Log: log,
	})
	if err != nil {
		return err
	}
	if req.log != "" {
		log.Info("mounted", slog.String("mountpoint", req.mountpoint), slog.String("store", req.store),
			slog.String("version", version()), slog.Int("pid", os.Getpid()))
		defer log.Info("stopped")
	}
	if err := announce(c, req); err != nil {
		log.Warn("cannot say that the mount is ready", slog.String("cause", err.Error()))
	}
	return server.Wait(ctx)
}

// untilSignal also catches the signals that would leave the mountpoint dead.
func untilSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a log's reader has gone
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // by nohup
		signals = append(signals, syscall.SIGHUP)
	}
	return signal.NotifyContext(ctx, signals...)
}
