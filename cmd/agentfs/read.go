package main

import (
	"cmp"
	"errors"
	"os"
	"strconv"
	"syscall"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"agentfs/core/artifacts"
	"agentfs/core/store"
)

var readCommand = &cli.Command{
	Name:      "read",
	Usage:     "print an artifact, an output or a value in one",
	ArgsUsage: "URL",
	Description: describe("URL is artifact://<n>, agent://<id>, agent://<id>/<path> or agent://<id>?q=<query>.\n"+
		"Without --session, an artifact comes from the newest session, and an output from the mount's\n"+
		"top-level agent/. If standard error is a terminal, the session's id is printed there.\n"+idHelp,
		"agentfs read --offset 100 --limit 20 artifact://0",
		"agentfs read 'agent://0-Reviewer?q=.findings[0]'"),
	Flags: []cli.Flag{
		&cli.StringFlag{Name: "session", Usage: "look in session `ID`"},
		&cli.StringFlag{Name: "offset", Usage: "start at line `N`, counting from 1", DefaultText: "1"},
		&cli.StringFlag{Name: "limit", Usage: "print at most `N` lines", DefaultText: "all"},
	},
	Action: read,
}

func read(c *cli.Context) error {
	offset, offsetErr := lineCount(c, "offset")
	limit, limitErr := lineCount(c, "limit")
	if err := cmp.Or(offsetErr, limitErr); err != nil {
		return err
	}
	r, err := openRepo(c, store.Options{ReadOnly: true})
	if err != nil {
		return err
	}
	defer r.Close()
	opts := artifacts.ReadOptions{Offset: offset, Limit: limit}
	if c.IsSet("session") {
		entry, err := r.Sessions.Resolve(c.String("session"))
		if err != nil {
			return err
		}
		opts.Session = entry.Session
	}
	index := artifacts.NewOutputIndex(r.Store, r.Sessions)
	if opts.Session == nil && term.IsTerminal(int(os.Stderr.Fd())) {
		if chosen, _ := index.SessionOf(c.Args().First()); chosen != nil { // Read reports any error
			printNote("In session %s; --session chooses another.", chosen.ID())
		}
	}
	out, flush := guardedStdout()
	err = index.Read(out, c.Args().First(), opts)
	if errors.Is(err, syscall.EINVAL) {
		return usageError{err}
	}
	return errors.Join(err, flush())
}

// lineCount is not an IntFlag, which would read 010 as eight.
func lineCount(c *cli.Context, flag string) (int, error) {
	if !c.IsSet(flag) {
		return 0, nil
	}
	n, err := strconv.Atoi(c.String(flag))
	if err != nil || n < 1 {
		return 0, usageErrorf("--%s must be a whole number, 1 or more", flag)
	}
	return n, nil
}
