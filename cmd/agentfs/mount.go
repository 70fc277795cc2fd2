package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"agentfs/core/store"
	"agentfs/fs/service"
)

var mountCommand = &cli.Command{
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
		spec, err := mountSpec(c)
		if err != nil {
			return err
		}
		if c.Bool("daemon") {
			return startDaemon(c, spec)
		}
		ctx, stop := signalContext(c)
		defer stop()
		return spec.Run(ctx, version(), readyMessage(spec))
	},
}

// mountFlags are those that a service passes on.
func mountFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "session", Usage: "show the outputs of session `ID` in the top-level agent/"},
		&cli.BoolFlag{Name: "read-only", Usage: "refuse every change"},
	}
}

func mountSpec(c *cli.Context) (spec service.Spec, err error) {
	spec = service.Spec{Mountpoint: c.Args().First(), Session: c.String("session"), ReadOnly: c.Bool("read-only"), Log: c.String("log")}
	if c.IsSet("log") && spec.Log == "" {
		return spec, errors.New("log: the path is empty")
	}
	if spec.Store, err = storeDir(c); err == nil {
		err = spec.Check()
	}
	return spec, err
}

func readyMessage(spec service.Spec) string {
	return fmt.Sprintf("Mounted %s at %s: ready\n", printable(spec.Store), printable(spec.Mountpoint))
}

func startDaemon(c *cli.Context, spec service.Spec) error {
	pid, err := spec.Start()
	if err != nil {
		return err
	}
	if spec.Session != "" {
		warnOfUnknownSession(c, spec.Session)
	}
	printRaw(readyMessage(spec))
	printLine("Process %d logs to %s", pid, spec.Log)
	return nil
}

// warnOfUnknownSession says on the terminal what the daemon says only in its log.
func warnOfUnknownSession(c *cli.Context, id string) {
	if r, err := openRepo(c, store.Options{ReadOnly: true}); err == nil {
		defer r.Close()
		if _, err := r.Sessions.Resolve(id); errors.Is(err, os.ErrNotExist) {
			r.Store.Log().Warn("agent/ is empty until the session exists", "session", id)
		}
	}
}
