package main

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"agentfs/core/maintenance"
)

func gcCommand() *cli.Command {
	return &cli.Command{
		Name:  "gc",
		Usage: "show or remove the blobs that nothing names",
		Description: describe("Searches every file of the store, backups and gzipped archives too, and stops if it cannot read one.\n"+
			"It is safe beside a live mount. Without --apply it changes nothing.",
			"agentfs gc", "agentfs gc --apply --min-age 24h"),
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "apply", Usage: "remove the blobs"},
			&cli.StringFlag{ // a DurationFlag would refuse 7d with only "parse error"
				Name: "min-age", Value: "1h", DefaultText: "1h",
				Usage: "spare blobs that were stored within `DURATION`, such as 0, 30m or 168h",
			},
			&cli.BoolFlag{Name: "force", Usage: "allow --apply in a store that agentfs did not create"},
		},
		Action: collectGarbage,
	}
}

func collectGarbage(c *cli.Context) error {
	minAge, err := time.ParseDuration(c.String("min-age"))
	if err != nil || minAge < 0 {
		return misuse(c, "--min-age takes 0, or a time in s, m or h: a week is 168h")
	}
	st, err := openStore(c, true)
	if err != nil {
		return err
	}
	defer st.Close()
	flags := "--apply"
	if !st.CreatedByAgentfs() {
		if flags += " --force"; c.Bool("apply") && !c.Bool("force") {
			return errors.New("agentfs did not create this store, so sessions that are kept elsewhere may name its blobs; " +
				"if there are none, add --force")
		}
	}
	if c.Bool("apply") {
		if err := newHistory(st).Purge(c.Context); err != nil {
			return fmt.Errorf("cannot purge the cache of history/: %w", err)
		}
	}
	sweep, err := maintenance.PlanSweep(st, minAge)
	if err != nil {
		return fmt.Errorf("%w; nothing was removed", err)
	}

	switch w := c.App.Writer; {
	case len(sweep.Garbage) == 0:
		fmt.Fprintln(w, "Nothing to remove.")
	case !c.Bool("apply"):
		fmt.Fprintf(w, "Would remove %s. To do so, run it with %s.\n", listGarbage(w, sweep.Garbage), flags)
	default:
		err = applySweep(c, sweep)
	}
	if sweep.Young > 0 {
		fmt.Fprintf(c.App.Writer, "Spared %s that nothing names, for being under %s old (--min-age).\n",
			english.Plural(sweep.Young, "blob", ""), minAge)
	}
	return err
}

func applySweep(c *cli.Context, sweep *maintenance.Sweep) error {
	st, err := openStore(c, false)
	if err != nil {
		return err
	}
	defer st.Close()
	removed, err := sweep.Apply(st)
	fmt.Fprintf(c.App.Writer, "Removed %s.\n", listGarbage(c.App.Writer, removed))
	return err
}

// listGarbage prints a line for each blob, and returns their number and size in words.
func listGarbage(w io.Writer, blobs []maintenance.Garbage) string {
	var total int64
	for _, g := range blobs {
		fmt.Fprintf(w, "%s  %s\n", printable(g.Path), humanize.Bytes(uint64(g.Size)))
		total += g.Size
	}
	return fmt.Sprintf("%s (%s)", english.Plural(len(blobs), "blob", ""), humanize.Bytes(uint64(total)))
}
