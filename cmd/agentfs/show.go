package main

import (
	"errors"
	"os"
	"strings"
	"sync"

	"github.com/urfave/cli/v2"

	"agentfs/core/adopt"
	"agentfs/core/files"
	"agentfs/core/history"
	"agentfs/core/store"
)

func showCommand() *cli.Command {
	return &cli.Command{
		Name:      "show",
		Usage:     "print a conversation as readable text",
		ArgsUsage: "ID|FILE",
		Description: describe("Prints the Markdown that a mount shows under history/. ID is the id of any agent's conversation,\n"+
			"or a start or an end of it that no other has. FILE is any transcript, in the store or not.",
			"agentfs show a74d9810 | less", "agentfs show ~/.codex/sessions/2026/05/23/rollout-*.jsonl"),
		Action: show,
	}
}

func show(c *cli.Context) error {
	name := c.Args().First()
	_, statErr := os.Stat(name)
	tree, done, err := openHistory(c)
	if err == nil {
		defer done()
		var found *history.Conversation
		if found, err = tree.Resolve(c.Context, name); err == nil {
			return found.Page.Print(c.Context, c.App.Writer)
		}
	}
	// A file needs no store.
	if looksLikeFile := strings.Contains(name, "/") || strings.Contains(name, ".json"); !errors.Is(err, os.ErrNotExist) || statErr != nil && !looksLikeFile {
		return err
	}
	page, err := tree.PageOf(c.Context, name)
	if err != nil {
		return err
	}
	return page.Print(c.Context, c.App.Writer)
}

func newHistory(st *store.Store) *history.Tree {
	return history.Open(history.Options{
		Store: st, Sessions: newCatalog(st), CacheDir: history.CacheDir(st.Path()),
		Files: sync.OnceValues(func() (*files.Tree, error) { return files.Open(st) }),
	})
}

// openHistory opens the conversations of the command's store, which must exist, and
// imports what is new in followed sources.
func openHistory(c *cli.Context) (_ *history.Tree, done func(), _ error) {
	st, err := openStore(c, true)
	if err != nil {
		return nil, nil, err
	}
	if err := adopt.CatchUp(c.Context, st.Path(), st.Log()); err != nil {
		st.Log().Warn("what is newest in a followed source may be missing", "cause", err)
	}
	tree := newHistory(st)
	return tree, func() {
		tree.Close()
		_ = st.Close()
	}, nil
}
