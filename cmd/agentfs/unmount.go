package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"agentfs/fs"
)

func unmountCommand() *cli.Command {
	return &cli.Command{
		Name:      "unmount",
		Usage:     "unmount a mount",
		ArgsUsage: "MOUNTPOINT",
		Description: describe("Removes an agentfs mount, also one whose process has died. The process then exits.",
			"agentfs unmount ~/agentfs"),
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "force", Usage: "unmount even while programs use the mount"},
			ignoredStoreFlag(),
		},
		Action: func(c *cli.Context) error {
			err := fs.Unmount(c.Args().First(), c.Bool("force"))
			if errors.Is(err, fs.ErrBusy) {
				return fmt.Errorf("%w\nClose it, or unmount with --force", err)
			}
			return err
		},
	}
}
