package main

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"agentfs/core/agents"
	"agentfs/core/search"
	"agentfs/core/timestamp"
)

// filterFlags returns the flags that select conversations, followed by a command's own.
func filterFlags(own ...cli.Flag) []cli.Flag {
	return append([]cli.Flag{
		&cli.StringFlag{Name: "agent", Usage: "only those of `AGENT`: " + strings.Join(agents.Names(), ", ")},
		&cli.StringFlag{Name: "project", Usage: "only those in `PROJECT`: its name, or a directory such as .", TakesFile: true},
		&cli.StringFlag{Name: "since", Usage: "only those with a turn since `WHEN`, such as 2026-03-04, 12h, 7d or 2w"},
		&cli.StringFlag{Name: "until", Usage: "only those that had begun by `WHEN`; a date includes that day"},
		&cli.StringFlag{Name: "edited", Usage: "only those that changed a file whose path ends in `PATH`", TakesFile: true},
	}, own...)
}

// parseFilter reads the filterFlags. Its errors are misuse.
func parseFilter(c *cli.Context) (search.Filter, error) {
	for _, name := range []string{"agent", "project", "since", "until", "edited", "role"} {
		if c.IsSet(name) && c.String(name) == "" { // an unset shell variable must not mean all
			return search.Filter{}, misuse(c, "--%s is empty", name)
		}
	}
	since, sinceErr := parsePeriod(c, "since")
	until, untilErr := parsePeriod(c, "until")
	err := cmp.Or(sinceErr, untilErr)
	if err != nil {
		return search.Filter{}, err
	}
	f := search.Filter{Agent: c.String("agent"), Since: since.First, Until: until.Last, Edited: c.String("edited")}
	f.Project = strings.TrimSuffix(c.String("project"), "/")
	if strings.Contains(f.Project, "/") || slices.Contains([]string{"/", ".", "./", "..", "../"}, c.String("project")) {
		f.Project, err = absolutePath(c.String("project"))
	}
	if err == nil && (strings.HasPrefix(f.Edited, "../") || strings.HasPrefix(f.Edited, "~/")) {
		f.Edited, err = absolutePath(f.Edited)
	}
	if err != nil {
		return f, err
	}
	if err := f.Check(); err != nil {
		return f, misuse(c, "%v", err)
	}
	return f, nil
}

func parsePeriod(c *cli.Context, flag string) (timestamp.Period, error) {
	if !c.IsSet(flag) {
		return timestamp.Period{}, nil
	}
	period, err := timestamp.ParseWhen(c.String(flag), time.Now())
	if err != nil {
		return period, misuse(c, "--%s: %v", flag, err)
	}
	return period, nil
}
