package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"agentfs/core/agents"
	"agentfs/core/repo"
	"agentfs/core/sessions"
	"agentfs/core/store"
)

const idHelp = "An ID may be shortened to any unique start or end."

// changeSession calls change with the session that the first argument names.
func changeSession(c *cli.Context, change func(*sessions.Session) error) error {
	r, err := openRepo(c, store.Options{})
	if err != nil {
		return err
	}
	defer r.Close()
	entry, err := r.Sessions.Resolve(c.Args().First())
	if errors.Is(err, os.ErrNotExist) {
		return cmp.Or(notASession(c, r), err)
	}
	if err != nil {
		return err
	}
	return change(entry.Session)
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

// newID returns the optional argument i, which names a session to be made.
func newID(c *cli.Context, i int) (string, error) {
	if c.NArg() > i && c.Args().Get(i) == "" { // an unset shell variable must not mean a UUID
		return "", misuse(c, "the new id is empty")
	}
	return c.Args().Get(i), nil
}

// workingDir makes dir absolute. Shells leave the ~ of --cwd=~/a for the catalog to expand.
func workingDir(dir string) (string, error) {
	if strings.HasPrefix(dir+"/", "~/") {
		return dir, nil
	}
	return filepath.Abs(dir)
}
