package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"agentfs/core/history"
	"agentfs/core/search"
)

func lsCommand() *cli.Command {
	return &cli.Command{
		Name:  "ls",
		Usage: "list the sessions, or every agent's conversations, newest first",
		Description: describe("A terminal gets every conversation by its last turn. Elsewhere the time is when one began,\n"+
			"and the size is that of its stored file, without images. A filter implies --all.",
			"agentfs ls --project . --since 2w", "agentfs ls --edited src/cart.go", "agentfs ls --json | jq -r '.[0].id'"),
		Flags: filterFlags(
			&cli.BoolFlag{Name: "all", Usage: "add the conversations in files/ and those of subagents, and name the agents"},
			&cli.BoolFlag{Name: "json", Usage: "print a JSON array"},
		),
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
	Latest     time.Time `json:"latest,omitzero"`
	Agent      string    `json:"agent,omitempty"`
	Page       string    `json:"page,omitempty"`
	Transcript string    `json:"transcript,omitempty"`
}

func list(c *cli.Context) error {
	filter, err := parseFilter(c)
	if err != nil {
		return err
	}
	conversations, err := listConversations(c, filter)
	if err != nil {
		return err
	}
	if width := terminalWidth(); width > 0 && !c.Bool("json") {
		return printRecent(c.App.Writer, conversations, width)
	}
	all := c.Bool("all") || filter != search.Filter{}
	rows := []sessionRow{}
	for _, found := range conversations {
		row := sessionRow{ID: found.ID, Title: found.Title, Cwd: found.Cwd, Time: found.Started, Size: found.Size, Parent: found.Parent}
		if all {
			row.Latest, row.Agent, row.Page, row.Transcript = found.LastTurn.UTC(), found.Agent, found.Path, found.Transcript
		}
		if all || found.Session {
			rows = append(rows, row)
		}
	}
	if c.Bool("json") {
		err = printJSON(c.App.Writer, rows)
	} else {
		err = printSessions(c.App.Writer, rows, all)
	}
	if more := len(conversations) - len(rows); more > 0 {
		fmt.Fprintf(c.App.ErrWriter, "%s: see agentfs ls --all\n", english.Plural(more, "more conversation", ""))
	}
	return err
}

func listConversations(c *cli.Context, filter search.Filter) ([]*history.Conversation, error) {
	tree, done, err := openHistory(c)
	if errors.Is(err, os.ErrNotExist) && !c.IsSet("store") { // agentfs has not been used yet
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer done()
	all, err := tree.Conversations(c.Context)
	if err != nil {
		return nil, err
	}
	defer warnIncomplete(c, all...) // the filter may have missed any of those
	progress, endProgress := renderProgress()
	defer endProgress()
	return filter.Apply(c.Context, tree, all, progress)
}

// printRecent prints a row of at most width columns for each conversation, the latest turn first.
func printRecent(w io.Writer, conversations []*history.Conversation, width int) error {
	const projectWidth = 16
	slices.SortStableFunc(conversations, func(a, b *history.Conversation) int { return b.LastTurn.Compare(a.LastTurn) })
	sharing := map[string]int{}
	for _, found := range conversations {
		sharing[history.ShortID(found.ID)]++
	}
	table := [][]string{{"LAST TURN", "ID", "AGENT", "PROJECT", "TITLE"}}
	for _, found := range conversations {
		id := history.ShortID(found.ID)
		if sharing[id] > 1 {
			id = found.ID
		}
		table = append(table, []string{
			found.LastTurn.Local().Format("2006-01-02 15:04"), printable(id), found.Agent,
			fitColumns(printable(found.Project), projectWidth), cmp.Or(printable(found.Title), "-"),
		})
	}
	var aligned, fitted strings.Builder
	if err := printColumns(&aligned, table); err != nil {
		return err
	}
	for row := range strings.Lines(aligned.String()) {
		fitted.WriteString(fitColumns(strings.TrimSuffix(row, "\n"), width) + "\n")
	}
	_, err := io.WriteString(w, fitted.String())
	return err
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
