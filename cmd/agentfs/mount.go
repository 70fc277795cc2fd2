package main

import (
	"fmt"
	"log/slog"
	"os/signal"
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
			"agentfs mount ~/agentfs"),
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "session", Usage: "show the outputs of session `ID` in the top-level agent/"},
			&cli.BoolFlag{Name: "read-only", Usage: "refuse every change"},
		},
		Action: func(c *cli.Context) error {
			dir, err := storeDir(c)
			if err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(c.Context, syscall.SIGINT, syscall.SIGTERM)
			defer stop()
			server, err := fs.Mount(c.Args().First(), fs.Options{
				Store: dir, Session: c.String("session"), ReadOnly: c.Bool("read-only"), Version: version(),
				Log: slog.New(slog.NewTextHandler(c.App.ErrWriter, nil)),
			})
			if err != nil {
				return err
			}
			info := server.Info()
			fmt.Fprintf(c.App.Writer, "Mounted %s at %s: ready\n", printable(info.Store), printable(info.Mountpoint))
			return server.Wait(ctx)
		},
	}
}
