package main

import (
	"github.com/urfave/cli/v2"

	"agentfs/core/history"
	"agentfs/core/repo"
	"agentfs/core/store"
)

var rmCommand = &cli.Command{
	Name:      "rm",
	Usage:     "move a conversation to the trash, with its copies and subagents",
	ArgsUsage: "ID",
	Description: describe("Prints the paths that it removed, which 'agentfs undelete' puts back. If the conversation was\n"+
		"imported, its agent still has the original.\n"+idHelp,
		"agentfs rm a74d9810"),
	Action: func(c *cli.Context) error {
		return withConversation(c, store.Options{}, func(r *repo.Repo, found *history.Conversation) error {
			paths, err := found.PathsToRemove(c.Context)
			if err != nil {
				return err
			}
			if err := r.Trash.Remove(c.Context, paths...); err != nil {
				return err
			}
			for _, name := range paths {
				printLine("%s", name)
			}
			printNote("Moved %q to the trash: see agentfs undelete", shortTitle(found.Title))
			return nil
		})
	},
}
