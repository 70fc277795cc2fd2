package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"agentfs/core/search"
)

const maxNearMisses = 3

var searchCommand = &cli.Command{
	Name:      "search",
	Usage:     "find the conversations that have all the words",
	ArgsUsage: "WORDS...",
	Description: describe("Each argument matches as with grep -iF, so quotes make a phrase and no character is special.\n"+
		"The best come first, then up to three that lack one word. With no match the exit code is 1.\nIt needs no mount.",
		"agentfs search checkout z-index", "agentfs search --role user --since 2w 'that bug'", "agentfs search -- --force-with-lease"),
	Flags: filterFlags(
		&cli.StringFlag{Name: "role", Usage: "look only in the text of `ROLE`: " + strings.Join(search.Roles(), ", ")},
		&cli.IntFlag{Name: "limit", Value: 10, Usage: "show at most `N`, or with 0 all"},
		&cli.BoolFlag{Name: "json", Usage: "print a JSON array"},
	),
	Action: runSearch,
}

func runSearch(c *cli.Context) error {
	q, err := parseQuery(c)
	if err != nil {
		return err
	}
	tree, done, err := openHistory(c)
	if errors.Is(err, os.ErrNotExist) && !c.IsSet("store") {
		return fmt.Errorf("%w; agentfs import copies your agents' conversations into one", err)
	} else if err != nil {
		return err
	}
	defer done()
	progress, endProgress := renderProgress()
	q.Progress = progress
	results, err := search.Run(c.Context, tree, q)
	endProgress()
	if err != nil {
		return err
	}
	if c.Bool("json") {
		printJSON(resultRows(results.Matches, liveMountpoint(c)))
	} else {
		printResults(append(results.Matches, results.NearMisses...), liveMountpoint(c))
	}
	warnIncomplete(results.All...)
	switch {
	case len(results.NearMisses) > 0 && len(results.Matches) == 0:
		return errors.New("no conversation matches every word")
	case len(results.Matches) == 0 && strings.Contains(strings.Join(q.Words, ""), " "):
		return errors.New("no conversation matches; words in quotes must stand side by side")
	case len(results.Matches) == 0:
		return errors.New("no conversation matches")
	case results.More && !c.IsSet("limit"):
		printNote("These are the best %d. --limit 0 shows all.", len(results.Matches))
	}
	return nil
}

func parseQuery(c *cli.Context) (search.Query, error) {
	filter, err := parseFilter(c)
	if err != nil {
		return search.Query{}, err
	}
	q := search.Query{Filter: filter, Role: strings.ToLower(c.String("role")), Limit: c.Int("limit")}
	for _, arg := range c.Args().Slice() {
		q.Words = append(q.Words, search.Unquote(arg))
	}
	if !c.Bool("json") {
		q.NearMisses = maxNearMisses
	}
	if err := q.Check(); err != nil {
		return q, misuse(c, "%v", err)
	}
	return q, nil
}

type resultRow struct {
	ID         string       `json:"id"`
	Title      string       `json:"title"`
	Agent      string       `json:"agent"`
	Cwd        string       `json:"cwd"`
	Time       time.Time    `json:"time"`
	Latest     time.Time    `json:"latest"`
	Page       string       `json:"page"`
	Path       string       `json:"path"`
	Transcript string       `json:"transcript"`
	Resume     string       `json:"resume"`
	Excerpts   []excerptRow `json:"excerpts"`
}

type excerptRow struct {
	Role  string   `json:"role"`
	Text  string   `json:"text"`
	Marks [][2]int `json:"marks"`
	Path  string   `json:"path"`
	Line  int      `json:"line"`
}

func resultRows(results []search.Result, mountpoint string) []resultRow {
	rows := []resultRow{}
	for _, r := range results {
		row := resultRow{
			ID: r.ID, Title: r.Title, Agent: r.Agent, Cwd: r.Cwd, Time: r.Started, Latest: r.LastTurn.UTC(),
			Page: r.Path, Path: path.Join(mountpoint, r.Path), Transcript: r.Transcript, Resume: r.Resume(), Excerpts: []excerptRow{},
		}
		for _, e := range r.Excerpts {
			row.Excerpts = append(row.Excerpts, excerptRow{e.Role, e.Text, e.Marks, path.Join(mountpoint, e.File), e.Line})
		}
		rows = append(rows, row)
	}
	return rows
}

func printResults(results []search.Result, mountpoint string) {
	bold, mark, plain, markEnd := "", "«", "", "»"
	if terminalWidth() > 0 && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" {
		bold, mark, plain, markEnd = "\x1b[1m", "\x1b[1;31m", "\x1b[m", "\x1b[m"
	}
	var out strings.Builder
	for i, r := range results {
		if i > 0 {
			out.WriteString("\n")
		}
		if r.Lacks != "" {
			fmt.Fprintf(&out, "Without \"%s\": ", printable(r.Lacks))
		}
		title := cmp.Or(printable(r.Title), "Untitled session")
		fmt.Fprintf(&out, "%s%s%s · %s · %s\n", bold, title, plain, r.Agent, r.LastTurn.Local().Format(time.DateOnly))
		for _, e := range r.Excerpts {
			place := ""
			if e.File != r.Path {
				place = printable(path.Join(mountpoint, e.File)) + ":"
			}
			fmt.Fprintf(&out, "  %-10s %s%d: ", cmp.Or(e.Role, "note")+":", place, e.Line)
			at := 0
			for _, m := range e.Marks {
				out.WriteString(printable(e.Text[at:m[0]]) + mark + printable(e.Text[m[0]:m[1]]) + markEnd)
				at = m[1]
			}
			out.WriteString(printable(e.Text[at:]) + "\n")
		}
		fmt.Fprintf(&out, "  %-10s %s\n", "page:", printable(path.Join(mountpoint, r.Path)))
		if command := r.Resume(); command != "" {
			fmt.Fprintf(&out, "  %-10s %s\n", "resume:", command)
		}
	}
	printRaw(out.String())
}
