package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"agentfs/core/history"
)

var showCommand = &cli.Command{
	Name:      "show",
	Usage:     "print a conversation as readable text",
	ArgsUsage: "ID|FILE",
	Description: describe("Prints the Markdown that a mount shows under history/, on a terminal through $PAGER.\n"+
		"ID is the id of any agent's conversation, or a start or an end of it that no other has.\n"+
		"FILE is any transcript, in the store or not.",
		"agentfs show a74d9810", "agentfs show --chat --last 3 a74d9810", "agentfs show ~/.codex/sessions/2026/05/23/rollout-*.jsonl"),
	Flags: []cli.Flag{
		&cli.BoolFlag{Name: "chat", Usage: "print it as in chat/: prompts, replies and a line for each tool call"},
		&cli.IntFlag{Name: "last", Usage: "print only the last `N` prompts, with what followed them", DefaultText: "all"},
	},
	Action: show,
}

func show(c *cli.Context) error {
	if c.IsSet("last") && c.Int("last") < 1 {
		return misuse(c, "--last takes a number of prompts, from 1")
	}
	name, view := c.Args().First(), history.Full
	if c.Bool("chat") {
		view = history.Chat
	}
	var found *history.Conversation
	tree, done, err := openHistory(c)
	if err == nil {
		defer done()
		found, err = tree.Resolve(c.Context, pagePath(c, name))
	}
	_, statErr := os.Stat(name)
	isFile := statErr == nil || strings.Contains(name, "/") || strings.Contains(name, ".json")
	if errors.Is(err, os.ErrNotExist) && isFile { // a file needs no store
		var page *history.Page
		page, err = tree.PageOf(c.Context, name)
		found = page.Conversation()
	}
	if err != nil {
		return err
	}
	err = paged(func(w io.Writer) error { return found.Page.Print(c.Context, w, view, c.Int("last")) })
	if err != nil {
		return fmt.Errorf("cannot show %s: %w", printable(found.Transcript), err)
	}
	warnIncomplete(found)
	return nil
}
