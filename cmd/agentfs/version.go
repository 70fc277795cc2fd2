package main

import (
	"runtime"
	"runtime/debug"

	"github.com/urfave/cli/v2"

	"agentfs/core/store"
)

// release is set by the Makefile, through the linker.
var release string

func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

var versionCommand = &cli.Command{
	Name:        "version",
	Usage:       "print the version",
	Description: describe("Prints the version, the platform and the newest store format that this build reads.", "agentfs version"),
	Flags:       []cli.Flag{ignoredStoreFlag()},
	Action: func(c *cli.Context) error {
		printLine("agentfs %s (%s/%s, store format %d)", version(), runtime.GOOS, runtime.GOARCH, store.FormatVersion)
		return nil
	},
}
