package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"agentfs/core/adopt"
	"agentfs/core/history"
	"agentfs/core/repo"
	"agentfs/core/store"
)

func showCommand() *cli.Command {
	return &cli.Command{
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

// pagePath returns the path from history/ of a page that name gives in chat/, or from
// the root as search prints it. It leaves any other name alone.
func pagePath(c *cli.Context, name string) string {
	if !strings.HasSuffix(name, ".md") {
		return name
	}
	if mountpoint := liveMountpoint(c); mountpoint != "" {
		name = strings.TrimPrefix(name, mountpoint+"/")
	}
	if rest, ok := strings.CutPrefix(name, "chat/"); ok {
		return "history/" + rest
	}
	return name
}

func newHistory(r *repo.Repo) *history.Tree {
	return history.Open(r, history.Options{CacheDir: history.CacheDir(r.Store.Path())})
}

// openHistory opens the conversations of the command's store, which must exist, and
// imports what is new in followed sources.
func openHistory(c *cli.Context) (_ *history.Tree, done func(), _ error) {
	r, err := openRepo(c, store.Options{ReadOnly: true})
	if err != nil {
		return nil, nil, err
	}
	tree := currentHistory(c, r)
	return tree, func() {
		tree.Close()
		_ = r.Close()
	}, nil
}

// currentHistory is newHistory, after importing what is new in followed sources.
func currentHistory(c *cli.Context, r *repo.Repo) *history.Tree {
	if err := adopt.CatchUp(c.Context, r.Store.Path(), r.Store.Log()); err != nil {
		r.Store.Log().Warn("what is newest in a followed source may be missing", "cause", err)
	}
	return newHistory(r)
}

// withConversation calls use with the conversation that the first argument names.
func withConversation(c *cli.Context, opts store.Options, use func(*repo.Repo, *history.Conversation) error) error {
	r, err := openRepo(c, opts)
	if err != nil {
		return err
	}
	defer r.Close()
	tree := currentHistory(c, r)
	defer tree.Close()
	found, err := tree.Resolve(c.Context, pagePath(c, c.Args().First()))
	if err != nil {
		return err
	}
	return use(r, found)
}
