package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/urfave/cli/v2"

	"agentfs/core/agents"
	"agentfs/core/history"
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
	for _, flag := range filterFlags() {
		if name := flag.Names()[0]; c.IsSet(name) && c.String(name) == "" { // an unset shell variable must not mean all
			return search.Filter{}, misuse(c, "--"+name+" is empty")
		}
	}
	since, err := parsePeriod(c, "since")
	if err != nil {
		return search.Filter{}, err
	}
	until, err := parsePeriod(c, "until")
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
		return f, misuse(c, err.Error())
	}
	return f, nil
}

func parsePeriod(c *cli.Context, flag string) (timestamp.Period, error) {
	if !c.IsSet(flag) {
		return timestamp.Period{}, nil
	}
	period, err := timestamp.ParseWhen(c.String(flag), time.Now())
	if err != nil {
		return period, misuse(c, fmt.Sprintf("--%s: %v", flag, err))
	}
	return period, nil
}

// absolutePath also expands ~/, which shells leave in --flag=~/a.
func absolutePath(name string) (string, error) {
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		name = filepath.Join(os.Getenv("HOME"), rest)
	}
	return filepath.Abs(name)
}

// renderProgress shows the progress of rendering that lasts over a second, until end is called.
func renderProgress() (_ history.Progress, end func()) {
	meter := &byteMeter{label: "Reading what is new", quietUntil: time.Now().Add(time.Second), logs: true}
	// Rendering holds large buffers, and by default the heap grows to twice those.
	saveMemory := sync.OnceFunc(func() { debug.SetGCPercent(50) })
	return func(done, total int64) {
		saveMemory()
		meter.show(done, total)
	}, meter.end
}

// warnIncomplete names the conversations that could not be read whole.
func warnIncomplete(conversations ...*history.Conversation) {
	for _, conversation := range conversations {
		if cause := conversation.Incomplete(); cause != "" {
			printNote("agentfs: cannot read all of %s: %s", conversation.Transcript, cause)
		}
	}
}
