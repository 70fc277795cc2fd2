package main

import "github.com/urfave/cli/v2"

func newCommand() *cli.Command {
	return &cli.Command{
		Name:      "new",
		Usage:     "make a session, and print its id",
		ArgsUsage: "[ID]",
		Description: describe("The session has a header, so oh-my-pi can resume it. The default ID is a new UUIDv7.",
			"id=$(agentfs new --cwd ~/src/app)"),
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "cwd", Usage: "the session's working directory, `DIR`", DefaultText: "the current one", TakesFile: true},
		},
		Action: func(c *cli.Context) error {
			id, err := newID(c, 0)
			if err != nil {
				return err
			}
			cwd, err := workingDir(c.String("cwd"))
			if err != nil {
				return err
			}
			r, err := createRepo(c)
			if err != nil {
				return err
			}
			defer r.Close()
			session, err := r.Sessions.New(id, cwd)
			if err != nil {
				return err
			}
			printLine("%s", session.ID())
			return nil
		},
	}
}
