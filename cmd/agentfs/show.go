package main

import (
	"github.com/urfave/cli/v2"

	"agentfs/core/history"
)

func showCommand() *cli.Command {
	return &cli.Command{
		Name:      "show",
		Usage:     "print a session as readable text",
		ArgsUsage: "ID",
		Description: describe("Prints the Markdown that a mount shows under history/. ID is a session's id,\n"+
			"or a start or an end of it that no other has.",
			"agentfs show a74d9810 | less"),
		Action: func(c *cli.Context) error {
			st, err := openStore(c, true)
			if err != nil {
				return err
			}
			defer st.Close()
			entry, err := newCatalog(st).Resolve(c.Args().First())
			if err != nil {
				return err
			}
			return history.Print(c.Context, c.App.Writer, entry)
		},
	}
}
