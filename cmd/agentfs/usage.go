package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"agentfs/core/conversation"
	"agentfs/core/usage"
)

const groupingNames = "day, month, model, project, agent or conversation"

var usageCommand = &cli.Command{
	Name:  "usage",
	Usage: "sum the tokens that your agents have used, and estimate the cost",
	Description: describe("The cost is the agent's own figure, else it comes from the list prices of "+usage.PricesDate+"\n"+
		"and from ~/.config/agentfs/prices.json. A subscription may cost less.\n"+
		"--since and --until apply to each response.",
		"agentfs usage --by month", "agentfs usage --by conversation --project shop --since 7d"),
	Flags: filterFlags(
		&cli.StringFlag{Name: "by", Value: string(usage.Day), Usage: "a row for each `GROUP`: " + groupingNames},
		&cli.BoolFlag{Name: "json", Usage: "print a JSON array"},
	),
	Action: reportUsage,
}

func reportUsage(c *cli.Context) error {
	by := usage.Grouping(c.String("by"))
	if !slices.Contains(usage.Groupings, by) {
		return usageErrorf("--by takes %s, not %q", groupingNames, by)
	}
	filter, err := parseFilter(c)
	if err != nil {
		return err
	}
	tree, done, err := openHistory(c)
	if err != nil {
		return err
	}
	defer done()
	progress, endProgress := renderProgress()
	report, err := usage.Collect(c.Context, tree, filter, progress)
	endProgress()
	if err != nil {
		return err
	}
	warnIncomplete(report.Conversations...)
	sums := report.Table(by)
	if c.Bool("json") {
		printJSON(usageRows(sums))
	} else {
		printTokens(sums)
	}
	if sums.Total.Partial {
		printNote("The cost is partial: no price is known for %s. Add prices in %s.",
			strings.Join(sums.Unpriced, ", "), usage.PricesPath())
	}
	return nil
}

// usageRow has only the member that is named like its grouping.
type usageRow struct {
	Day          string  `json:"day,omitempty"`
	Month        string  `json:"month,omitempty"`
	Model        string  `json:"model,omitempty"`
	Project      string  `json:"project,omitempty"`
	Agent        string  `json:"agent,omitempty"`
	Conversation string  `json:"conversation,omitempty"`
	Title        *string `json:"title,omitempty"`
	conversation.Tokens
	Cost    *float64 `json:"cost"`
	Partial bool     `json:"partial"`
}

func usageRows(sums usage.Table) []usageRow {
	rows := []usageRow{}
	for _, r := range sums.Rows {
		row := usageRow{Tokens: r.Tokens, Cost: r.RoundedCost(), Partial: r.Partial}
		switch sums.By {
		case usage.Day:
			row.Day = r.Key
		case usage.Month:
			row.Month = r.Key
		case usage.Model:
			row.Model = r.Key
		case usage.Project:
			row.Project = r.Key
		case usage.Agent:
			row.Agent = r.Key
		case usage.Conversation:
			row.Conversation, row.Title = r.Key, &r.Title
		}
		rows = append(rows, row)
	}
	return rows
}

func printTokens(sums usage.Table) {
	lines := table{{strings.ToUpper(string(sums.By)), "INPUT", "OUTPUT", "CACHE READ", "CACHE WRITE", "COST"}}
	if sums.By == usage.Conversation {
		lines[0] = append(lines[0], "TITLE")
	}
	sums.Total.Key = "TOTAL"
	for _, r := range append(sums.Rows, sums.Total) {
		cost := "$" + humanize.FormatFloat("#,###.##", r.Cost)
		switch {
		case r.Partial && r.Priced:
			cost += " (partial)"
		case r.Partial:
			cost = "-"
		}
		line := []string{r.Key, humanize.Comma(r.Input), humanize.Comma(r.Output), humanize.Comma(r.CacheRead), humanize.Comma(r.CacheWrite), cost}
		if r.Title != "" {
			line = append(line, shortTitle(r.Title))
		}
		lines.add(line...)
	}
	alignRight(lines, 1, 2, 3, 4)
	printRaw(lines.String())
}

// alignRight pads the ASCII cells of some columns on their left.
func alignRight(lines table, columns ...int) {
	for _, column := range columns {
		widest := slices.MaxFunc(lines, func(a, b []string) int { return cmp.Compare(len(a[column]), len(b[column])) })
		width := len(widest[column])
		for _, line := range lines {
			line[column] = fmt.Sprintf("%*s", width, line[column])
		}
	}
}
