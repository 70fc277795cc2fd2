package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"agentfs/core/history"
)

func lsCommand() *cli.Command {
	return &cli.Command{
		Name:  "ls",
		Usage: "list the sessions, or every agent's conversations, newest first",
		Description: describe("The time is when one began. The size is that of its stored file, without images.",
			"agentfs ls --all", "agentfs ls --json | jq -r '.[0].id'"),
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "all", Usage: "add the conversations in files/ and those of subagents, and name the agents"},
			&cli.BoolFlag{Name: "json", Usage: "print a JSON array"},
		},
		Action: list,
	}
}

type sessionRow struct {
	ID     string    `json:"id"`
	Title  string    `json:"title"`
	Cwd    string    `json:"cwd"`
	Time   time.Time `json:"time"`
	Size   int64     `json:"size"`
	Parent string    `json:"parent"`
	// These are set only with --all.
	Agent      string `json:"agent,omitempty"`
	Page       string `json:"page,omitempty"`
	Transcript string `json:"transcript,omitempty"`
}

func list(c *cli.Context) error {
	conversations, err := listConversations(c)
	if err != nil {
		return err
	}
	rows := []sessionRow{}
	for _, found := range conversations {
		row := sessionRow{ID: found.ID, Title: found.Title, Cwd: found.Cwd, Time: found.Started, Size: found.Size, Parent: found.Parent}
		if c.Bool("all") {
			row.Agent, row.Page, row.Transcript = found.Agent, found.Path, found.Transcript
		}
		if c.Bool("all") || found.Session {
			rows = append(rows, row)
		}
	}
	if c.Bool("json") {
		err = printJSON(c.App.Writer, rows)
	} else {
		err = printSessions(c.App.Writer, rows, c.Bool("all"))
	}
	if more := len(conversations) - len(rows); more > 0 {
		fmt.Fprintf(c.App.ErrWriter, "%s: see agentfs ls --all\n", english.Plural(more, "more conversation", ""))
	}
	return err
}

func listConversations(c *cli.Context) ([]*history.Conversation, error) {
	tree, done, err := openHistory(c)
	if errors.Is(err, os.ErrNotExist) && !c.IsSet("store") { // agentfs has not been used yet
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer done()
	return tree.Conversations(c.Context)
}

func printSessions(w io.Writer, rows []sessionRow, withAgent bool) error {
	var table [][]string
	line := func(id, agent string, rest ...string) {
		cells := []string{id}
		if withAgent {
			cells = append(cells, agent)
		}
		cells = append(cells, rest...)
		for i, text := range cells {
			cells[i] = cmp.Or(printable(text), "-")
		}
		table = append(table, cells)
	}
	line("ID", "AGENT", "TITLE", "CWD", "TIME", "SIZE", "PARENT")
	for _, r := range rows {
		// One long title must not widen every row.
		title := fitColumns(printable(r.Title), 60)
		line(r.ID, r.Agent, title, r.Cwd, r.Time.Local().Format("2006-01-02 15:04"), humanize.Bytes(uint64(r.Size)), r.Parent)
	}
	return printColumns(w, table)
}
