package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"agentfs/core/sessions"
)

func lsCommand() *cli.Command {
	return &cli.Command{
		Name:  "ls",
		Usage: "list the sessions, newest first",
		Description: describe("The time is when a session began. The size is that of its stored file, without images.",
			"agentfs ls", "agentfs ls --json | jq -r '.[0].id'"),
		Flags: []cli.Flag{&cli.BoolFlag{Name: "json", Usage: "print a JSON array"}},
		Action: func(c *cli.Context) error {
			rows, err := listSessions(c)
			if err != nil {
				return err
			}
			if !c.Bool("json") {
				return printSessions(c.App.Writer, rows)
			}
			return printJSON(c.App.Writer, rows)
		},
	}
}

type sessionRow struct {
	ID     string    `json:"id"`
	Title  string    `json:"title"`
	Cwd    string    `json:"cwd"`
	Time   time.Time `json:"time"`
	Size   int64     `json:"size"`
	Parent string    `json:"parent"`
}

func listSessions(c *cli.Context) ([]sessionRow, error) {
	rows := []sessionRow{}
	st, err := openStore(c, true)
	if errors.Is(err, os.ErrNotExist) && !c.IsSet("store") { // agentfs has not been used yet
		return rows, nil
	}
	if err != nil {
		return nil, err
	}
	defer st.Close()
	entries, err := newCatalog(st).List()
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		stamp, statErr := e.Stat()
		header, headerErr := e.Header()
		switch err := cmp.Or(statErr, headerErr); {
		case errors.Is(err, os.ErrNotExist): // removed since the listing
			continue
		case err != nil:
			st.Log().Warn("cannot read a session", "session", e.Name, "error", err)
		}
		started := header.Time // a transcript that was copied in is older than its file
		if started.IsZero() {
			started = e.Created()
		}
		rows = append(rows, sessionRow{e.Name, header.Title, header.Cwd, started.UTC(), stamp.Size, sessions.ParentID(header.Parent)})
	}
	slices.SortStableFunc(rows, func(a, b sessionRow) int { return b.Time.Compare(a.Time) })
	return rows, nil
}

func printSessions(w io.Writer, rows []sessionRow) error {
	cell := func(text string) string { return cmp.Or(printable(text), "-") }
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tTITLE\tCWD\tTIME\tSIZE\tPARENT")
	for _, r := range rows {
		// One long title must not widen every row.
		title := cell(r.Title)
		if runes := []rune(title); len(runes) > 60 {
			title = string(runes[:59]) + "…"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", cell(r.ID), title, cell(r.Cwd),
			r.Time.Local().Format("2006-01-02 15:04"), humanize.Bytes(uint64(r.Size)), cell(r.Parent))
	}
	return table.Flush()
}
