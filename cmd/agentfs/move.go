package main

import (
	"github.com/urfave/cli/v2"

	"agentfs/core/sessions"
)

func moveCommand() *cli.Command {
	return &cli.Command{
		Name:      "move",
		Usage:     "give a session another working directory",
		ArgsUsage: "ID CWD",
		Description: describe("Moves the session and its artifacts to CWD's project, whole or not at all.\n"+idHelp,
			"agentfs move 7c1e ~/src/renamed-app"),
		Action: func(c *cli.Context) error {
			if c.Args().Get(1) == "" {
				return usageErrorf("CWD is empty")
			}
			cwd, err := workingDir(c.Args().Get(1))
			if err != nil {
				return err
			}
			return changeSession(c, func(s *sessions.Session) error { return s.Move(c.Context, cwd) })
		},
	}
}
