package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"agentfs/core/agents"
	"agentfs/core/repo"
	"agentfs/core/sessions"
	"agentfs/core/store"
)

const idHelp = "An ID may be shortened to any unique start or end."

// withSession gives a command the session that its first argument names.
func withSession(action func(*cli.Context, *sessions.Session) error) cli.ActionFunc {
	return withRepo(store.Options{}, func(c *cli.Context, r *repo.Repo) error {
		entry, err := r.Sessions.Resolve(c.Args().First())
		if errors.Is(err, os.ErrNotExist) {
			return cmp.Or(notASession(c, r), err)
		} else if err != nil {
			return err
		}
		return action(c, entry.Session)
	})
}

// notASession says what to use instead of move or fork, if the first argument names a
// conversation that is no session. Otherwise it returns nil.
func notASession(c *cli.Context, r *repo.Repo) error {
	tree := newHistory(r)
	defer tree.Close()
	found, err := tree.Resolve(c.Context, c.Args().First())
	if err != nil {
		return nil //nolint:nilerr // the caller has the better error
	}
	advice := "To continue it in another directory, use: " + found.Resume() + " --cwd DIR"
	switch {
	case found.Resume() == "":
		advice = "To read it, use: " + agents.ShellCommand("agentfs", "show", found.ID)
	case c.Command.Name == "fork":
		advice = "Use the agent's own fork, after: " + found.Resume()
	}
	return fmt.Errorf("%s is a conversation of %s, and %s works only on the sessions in sessions/\n%s", found.ID, found.Agent, c.Command.Name, advice)
}
