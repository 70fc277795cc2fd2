package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/urfave/cli/v2"

	"golang.org/x/term"

	"agentfs/core/timestamp"

	"agentfs/core/history"
)

func searchCommand() *cli.Command {
	return &cli.Command{
		Name:      "search",
		Usage:     "find the conversations that have all the words",
		ArgsUsage: "WORDS...",
		Description: describe("Each argument matches as with grep -iF, so quotes make a phrase and no character is special.\n"+
			"The best and most recent come first. With no match the exit code is 1. It needs no mount.",
			"agentfs search checkout z-index", "agentfs search --role user --since 2w 'that bug'", "agentfs search -- --force-with-lease"),
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "agent", Usage: "only those of `AGENT`: " + strings.Join(history.Agents(), ", ")},
			&cli.StringFlag{Name: "project", Usage: "only those in `PROJECT`: a name in history/, or a directory such as .", TakesFile: true},
			&cli.StringFlag{Name: "since", Usage: "only those with a turn since `WHEN`, such as 2026-03-04, 12h, 7d or 2w"},
			&cli.StringFlag{Name: "role", Usage: "look only in the text of `ROLE`: " + strings.Join(history.Roles(), ", ")},
			&cli.IntFlag{Name: "limit", Value: 10, Usage: "show at most `N`, or with 0 all"},
			&cli.BoolFlag{Name: "json", Usage: "print a JSON array"},
		},
		Action: search,
	}
}

func search(c *cli.Context) error {
	q, err := parseQuery(c)
	if err != nil {
		return misuse(c, err.Error())
	}
	tree, done, err := openHistory(c)
	if errors.Is(err, os.ErrNotExist) && !c.IsSet("store") {
		return fmt.Errorf("%w; agentfs import copies your agents' conversations into one", err)
	} else if err != nil {
		return err
	}
	defer done()
	meter := byteMeter{label: "Reading what is new", quietUntil: time.Now().Add(time.Second), logs: true}
	// Rendering holds large buffers, and by default the heap grows to twice those.
	saveMemory := sync.OnceFunc(func() { debug.SetGCPercent(50) })
	q.Progress = func(done, total int64) {
		saveMemory()
		meter.show(done, total)
	}
	results, more, err := tree.Search(c.Context, q)
	meter.end()
	if err != nil {
		return err
	}
	if c.Bool("json") {
		err = printJSON(c.App.Writer, resultRows(results))
	} else {
		err = printResults(c.App.Writer, results)
	}
	switch {
	case err != nil:
		return err
	case len(results) == 0 && strings.Contains(strings.Join(q.Words, ""), " "):
		return errors.New("no conversation matches; words in quotes must stand side by side")
	case len(results) == 0:
		return errors.New("no conversation matches")
	case more && !c.IsSet("limit"):
		fmt.Fprintf(c.App.ErrWriter, "These are the best %d. --limit 0 shows all.\n", len(results))
	}
	return nil
}

func parseQuery(c *cli.Context) (q history.Query, err error) {
	q = history.Query{Agent: c.String("agent"), Project: c.String("project"), Role: strings.ToLower(c.String("role")), Limit: c.Int("limit")}
	for _, flag := range []string{"agent", "project", "since", "role"} {
		if c.IsSet(flag) && c.String(flag) == "" { // an unset shell variable must not mean all
			return q, fmt.Errorf("--%s is empty", flag)
		}
	}
	for _, arg := range c.Args().Slice() {
		q.Words = append(q.Words, history.Unquote(arg))
	}
	if name := strings.TrimSuffix(q.Project, "/"); strings.Contains(name, "/") || q.Project == "/" || name == "." || name == ".." {
		if rest, ok := strings.CutPrefix(q.Project, "~/"); ok { // shells leave the ~ of --project=~/a
			q.Project = filepath.Join(os.Getenv("HOME"), rest)
		}
		q.Project, err = filepath.Abs(q.Project)
	} else {
		q.Project = name
	}
	if err == nil && c.IsSet("since") {
		since, err := timestamp.ParseWhen(c.String("since"), time.Now())
		if err != nil {
			return q, fmt.Errorf("--since: %w", err)
		}
		q.Since = since.First
	}
	return q, cmp.Or(err, q.Check())
}

type resultRow struct {
	ID         string       `json:"id"`
	Title      string       `json:"title"`
	Agent      string       `json:"agent"`
	Cwd        string       `json:"cwd"`
	Time       time.Time    `json:"time"`
	Latest     time.Time    `json:"latest"`
	Page       string       `json:"page"`
	Transcript string       `json:"transcript"`
	Resume     string       `json:"resume"`
	Excerpts   []excerptRow `json:"excerpts"`
}

type excerptRow struct {
	Role  string   `json:"role"`
	Text  string   `json:"text"`
	Marks [][2]int `json:"marks"`
}

func resultRows(results []history.Result) []resultRow {
	rows := []resultRow{}
	for _, r := range results {
		row := resultRow{r.ID, r.Title, r.Agent, r.Cwd, r.Started, r.Latest, r.Path, r.Transcript, r.Resume(), []excerptRow{}}
		for _, e := range r.Excerpts {
			row.Excerpts = append(row.Excerpts, excerptRow{e.Role, e.Text, e.Marks})
		}
		rows = append(rows, row)
	}
	return rows
}

func printResults(w io.Writer, results []history.Result) error {
	bold, mark, plain, markEnd := "", "«", "", "»"
	if term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" {
		bold, mark, plain, markEnd = "\x1b[1m", "\x1b[1;31m", "\x1b[m", "\x1b[m"
	}
	var out strings.Builder
	for i, r := range results {
		if i > 0 {
			out.WriteString("\n")
		}
		title := cmp.Or(printable(r.Title), "Untitled session")
		fmt.Fprintf(&out, "%s%s%s · %s · %s\n", bold, title, plain, r.Agent, r.Latest.Local().Format(time.DateOnly))
		for _, e := range r.Excerpts {
			fmt.Fprintf(&out, "  %-10s ", cmp.Or(e.Role, "note")+":")
			at := 0
			for _, m := range e.Marks {
				out.WriteString(printable(e.Text[at:m[0]]) + mark + printable(e.Text[m[0]:m[1]]) + markEnd)
				at = m[1]
			}
			out.WriteString(printable(e.Text[at:]) + "\n")
		}
		fmt.Fprintf(&out, "  %-10s %s\n", "page:", r.Path)
		if command := r.Resume(); command != "" {
			fmt.Fprintf(&out, "  %-10s %s\n", "resume:", command)
		}
	}
	_, err := io.WriteString(w, out.String())
	return err
}
