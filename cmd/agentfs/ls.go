package main

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"agentfs/core/history"
	"agentfs/core/search"
)

var lsCommand = &cli.Command{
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
		printRecent(conversations, width)
		return nil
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
		printJSON(rows)
	} else {
		printSessions(rows, all)
	}
	if more := len(conversations) - len(rows); more > 0 {
		printNote("%s: see agentfs ls --all", plural(more, "more conversation"))
	}
	return nil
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
	defer warnIncomplete(all...) // the filter may have missed any of those
	progress, endProgress := renderProgress()
	defer endProgress()
	return filter.Apply(c.Context, tree, all, progress)
}

// printRecent prints a row of at most width columns for each conversation, the latest turn first.
func printRecent(conversations []*history.Conversation, width int) {
	const projectWidth = 16
	slices.SortStableFunc(conversations, func(a, b *history.Conversation) int { return b.LastTurn.Compare(a.LastTurn) })
	sharing := map[string]int{}
	for _, found := range conversations {
		sharing[history.ShortID(found.ID)]++
	}
	t := table{{"LAST TURN", "ID", "AGENT", "PROJECT", "TITLE"}}
	for _, found := range conversations {
		id := history.ShortID(found.ID)
		if sharing[id] > 1 {
			id = found.ID
		}
		t.add(found.LastTurn.Local().Format("2006-01-02 15:04"), id, found.Agent,
			fitColumns(printable(found.Project), projectWidth), cmp.Or(found.Title, "-"))
	}
	for row := range strings.Lines(t.String()) {
		printLine("%s", fitColumns(strings.TrimSuffix(row, "\n"), width))
	}
}

func printSessions(rows []sessionRow, withAgent bool) {
	t := table{{"ID", "AGENT", "TITLE", "CWD", "TIME", "SIZE", "PARENT"}}
	for _, r := range rows {
		t.add(cmp.Or(r.ID, "-"), cmp.Or(r.Agent, "-"), cmp.Or(shortTitle(r.Title), "-"), cmp.Or(r.Cwd, "-"),
			r.Time.Local().Format("2006-01-02 15:04"), formatBytes(r.Size), cmp.Or(r.Parent, "-"))
	}
	if !withAgent {
		for i, row := range t {
			t[i] = slices.Delete(row, 1, 2)
		}
	}
	printRaw(t.String())
}
