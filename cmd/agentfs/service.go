package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"agentfs/fs/service"
)

func serviceCommand() *cli.Command {
	return &cli.Command{
		Name:  "service",
		Usage: "mount at login, and again after a crash",
		Description: describe("Sets up a systemd user unit on Linux, or a launchd agent on macOS, for one mountpoint.",
			"agentfs service install ~/agentfs"),
		Subcommands: []*cli.Command{{
			Name:      "install",
			Usage:     "install the service and start it",
			ArgsUsage: "MOUNTPOINT",
			Description: describe("Returns when the mount is usable. Installing again replaces the service's settings.",
				"agentfs service install ~/agentfs", "agentfs service install --print --store /data/agents ~/agentfs"),
			Flags:  append(mountFlags(), &cli.BoolFlag{Name: "print", Usage: "show the service's file, and change nothing"}),
			Action: installService,
		}, {
			Name:        "uninstall",
			Usage:       "stop the service and remove it",
			ArgsUsage:   "MOUNTPOINT",
			Description: describe("Stopping the service unmounts. The store stays as it is.", "agentfs service uninstall ~/agentfs"),
			Flags:       []cli.Flag{&cli.BoolFlag{Name: "print", Usage: "show the installed file, and change nothing"}, ignoredStoreFlag()},
			Action:      uninstallService,
		}},
	}
}

func installService(c *cli.Context) error {
	spec, err := mountSpec(c)
	if err != nil {
		return err
	}
	s, err := service.For(spec.Mountpoint)
	if err != nil {
		return err
	}
	text, err := s.Render(spec)
	if err == nil && !c.Bool("print") {
		text, err = fmt.Sprintf("Installed %s\n%s", printable(s.Path), readyMessage(spec)), s.Install(text)
	}
	if err == nil {
		_, err = fmt.Fprint(c.App.Writer, text)
	}
	return err
}

func uninstallService(c *cli.Context) error {
	s, err := service.For(c.Args().First())
	if err != nil {
		return err
	}
	text, err := s.Read()
	if err == nil && !c.Bool("print") {
		text, err = fmt.Sprintf("Removed %s\n", printable(s.Path)), s.Uninstall()
	}
	if err == nil {
		_, err = fmt.Fprint(c.App.Writer, text)
	}
	return err
}
