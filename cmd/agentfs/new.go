package main

import (
	"github.com/urfave/cli/v2"

	"agentfs/core/repo"
	"agentfs/core/store"
)

var newCommand = &cli.Command{
	Name:      "new",
	Usage:     "make a session, and print its id",
	ArgsUsage: "[ID]",
	Description: describe("The session has a header, so oh-my-pi can resume it. The default ID is a new UUIDv7.",
		"id=$(agentfs new --cwd ~/src/app)"),
	Flags: []cli.Flag{
		&cli.StringFlag{Name: "cwd", Usage: "the session's working directory, `DIR`", DefaultText: "the current one", TakesFile: true},
	},
	Before: refuseEmptyArg(0, "the new id"),
	Action: func(c *cli.Context) error {
		cwd, err := absolutePath(c.String("cwd"))
		if err != nil {
			return err
		}
		dir, err := storeDir(c)
		if err != nil {
			return err
		}
		r, err := repo.Open(dir, store.Options{Log: warnings()}) // unlike openRepo, this creates the store
		if err != nil {
			return err
		}
		defer r.Close()
		session, err := r.Sessions.New(c.Args().First(), cwd)
		if err != nil {
			return err
		}
		printLine("%s", session.ID())
		return nil
	},
}
