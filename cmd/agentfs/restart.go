package main

import (
	"github.com/urfave/cli/v2"

	"agentfs/fs/service"
)

var restartCommand = &cli.Command{
	Name:      "restart",
	Usage:     "replace a mount's daemon, as after an upgrade",
	ArgsUsage: "[MOUNTPOINT]",
	Description: describe("Replaces the running daemon with this binary, with the same flags, while agents go on writing.\n"+
		"The old one exits when its last file is closed. MOUNTPOINT is needed only if the store has several.",
		"agentfs restart"),
	Before: refuseEmptyArg(0, "MOUNTPOINT"),
	Action: func(c *cli.Context) error {
		dir, err := storeDir(c)
		if err != nil {
			return err
		}
		mount, err := service.Restart(dir, c.Args().First())
		if err == nil {
			printRaw(readyMessage(service.Spec{Store: mount.Store, Mountpoint: mount.Mountpoint}))
		}
		return err
	},
}
