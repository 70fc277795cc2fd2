package main

import (
	"github.com/urfave/cli/v2"

	"agentfs/core/sessions"
)

var moveCommand = &cli.Command{
	Name:      "move",
	Usage:     "give a session another working directory",
	ArgsUsage: "ID CWD",
	Description: describe("Moves the session and its artifacts to CWD's project, whole or not at all.\n"+idHelp,
		"agentfs move 7c1e ~/src/renamed-app"),
	Before: refuseEmptyArg(1, "CWD"),
	Action: withSession(func(c *cli.Context, s *sessions.Session) error {
		cwd, err := absolutePath(c.Args().Get(1))
		if err != nil {
			return err
		}
		return s.Move(c.Context, cwd)
	}),
}
