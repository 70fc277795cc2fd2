package main

import (
	"github.com/urfave/cli/v2"

	"agentfs/core/sessions"
)

var forkCommand = &cli.Command{
	Name:      "fork",
	Usage:     "copy a session with its artifacts and other files, and print the new id",
	ArgsUsage: "ID [NEW]",
	Description: describe("The two sessions share their images. The default for NEW is a new UUIDv7.\n"+idHelp,
		"agentfs fork 7c1e second-try"),
	Before: refuseEmptyArg(1, "the new id"),
	Action: withSession(func(c *cli.Context, s *sessions.Session) error {
		fork, err := s.Fork(c.Context, c.Args().Get(1))
		if err != nil {
			return err
		}
		printLine("%s", fork.ID())
		return nil
	}),
}
