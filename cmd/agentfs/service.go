package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"agentfs/fs/service"
)

var serviceCommand = &cli.Command{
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

func installService(c *cli.Context) error {
	spec, err := mountSpec(c)
	if err != nil {
		return err
	}
	s, err := service.For(spec.Mountpoint)
	if err != nil {
		return err
	}
	definition, err := s.Render(spec)
	if err != nil {
		return err
	}
	if c.Bool("print") {
		printRaw(definition)
		return nil
	}
	if err := s.Install(definition); err != nil {
		return err
	}
	printLine("Installed %s", s.Path)
	printRaw(readyMessage(spec))
	return nil
}

func uninstallService(c *cli.Context) error {
	s, err := service.For(c.Args().First())
	if err != nil {
		return err
	}
	definition, err := s.Read()
	if err != nil {
		return err
	}
	if c.Bool("print") {
		printRaw(definition)
		return nil
	}
	adopted, err := s.Uninstall()
	if err != nil {
		return err
	}
	printLine("Removed %s", s.Path)
	for _, dir := range adopted {
		warn(fmt.Sprintf("%s is still adopted. While the store is not mounted, its agent sees none of its earlier conversations. "+
			"To give it plain files again, run: %s", dir.Path, dir.Restore))
	}
	return nil
}
