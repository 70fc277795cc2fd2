package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"agentfs/fs"
)

var unmountCommand = &cli.Command{
	Name:      "unmount",
	Usage:     "unmount a mount",
	ArgsUsage: "[MOUNTPOINT]",
	Description: describe("Removes an agentfs mount, also one whose process has died, with the directories that it serves\n"+
		"in place. It waits for the process to exit. MOUNTPOINT is needed only if the store has several.",
		"agentfs unmount", "agentfs unmount --force ~/agentfs"),
	Flags: []cli.Flag{
		&cli.BoolFlag{Name: "force", Usage: "unmount even while programs use the mount"},
		&cli.BoolFlag{Name: "dead", Usage: "remove every mount of the store whose process has died, and no other"},
	},
	Action: func(c *cli.Context) error {
		err := unmount(c)
		if errors.Is(err, fs.ErrBusy) {
			return fmt.Errorf("%w\nClose it, or unmount with --force", err)
		}
		return err
	},
}

func unmount(c *cli.Context) error {
	if c.Args().Present() && !c.Bool("dead") {
		return fs.Unmount(c.Args().First(), c.Bool("force"))
	}
	dir, err := storeDir(c)
	if err != nil {
		return err
	}
	if c.Bool("dead") {
		return fs.ClearDead(dir, c.Args().First())
	}
	mount, err := fs.OnlyMount(dir)
	if err != nil {
		return err
	}
	if err := fs.Unmount(mount.Mountpoint, c.Bool("force")); !errors.Is(err, fs.ErrNotMounted) {
		return err
	}
	return nil // its daemon's watcher was first
}
