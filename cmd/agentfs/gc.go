package main

import (
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"agentfs/core/adopt"
	"agentfs/core/maintenance"
	"agentfs/core/store"
	"agentfs/core/timestamp"
)

func gcCommand() *cli.Command {
	return &cli.Command{
		Name:  "gc",
		Usage: "empty the trash, and remove the blobs that nothing names",
		Description: describe("Searches every file of the store, backups and gzipped archives too, and stops if it cannot read one.\n"+
			"It is safe beside a live mount. Without --apply it changes nothing, and shows what would go.",
			"agentfs gc", "agentfs gc --apply --keep-trash 30d"),
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "apply", Usage: "remove it for good"},
			&cli.StringFlag{
				Name: "min-age", Value: "1h", DefaultText: "1h",
				Usage: "spare what was stored or went to the trash within `DURATION`, such as 0, 30m or 7d",
			},
			&cli.StringFlag{Name: "keep-trash", Value: "0", DefaultText: "--min-age", Usage: "spare what went to the trash within `DURATION`"},
			&cli.BoolFlag{Name: "force", Usage: "allow --apply in a store that agentfs did not create"},
		},
		Action: collectGarbage,
	}
}

func collectGarbage(c *cli.Context) (err error) {
	ages := map[string]time.Duration{}
	for _, flag := range []string{"min-age", "keep-trash"} {
		if ages[flag], err = timestamp.ParseAge(c.String(flag)); err != nil {
			return misuse(c, "--"+flag+": "+err.Error())
		}
	}
	st, err := openStore(c, true)
	if err != nil {
		return err
	}
	defer st.Close()
	flags := "--apply"
	if err := maintenance.CheckSweepable(st); err != nil {
		if flags += " --force"; c.Bool("apply") && !c.Bool("force") {
			return fmt.Errorf("%w; if there are none, add --force", err)
		}
	}
	if c.Bool("apply") {
		if err := newHistory(st).Purge(c.Context); err != nil {
			return fmt.Errorf("cannot purge the cache of history/: %w", err)
		}
	}
	sweep, err := maintenance.PlanSweepKeeping(st, ages["min-age"], ages["keep-trash"])
	if err != nil {
		return fmt.Errorf("%w; nothing was removed", err)
	}

	w := c.App.Writer
	switch {
	case c.Bool("apply"):
		err = applySweep(c, sweep)
	case len(sweep.Garbage)+len(sweep.Trash)+len(sweep.Unfinished) == 0:
		fmt.Fprintln(w, "Nothing to remove.")
	default:
		listEmptied(w, sweep, "Would remove")
		fmt.Fprintf(w, "Would remove %s. To do so, run it with %s.\n", listGarbage(w, sweep.Garbage), flags)
	}
	if sweep.Young > 0 {
		fmt.Fprintf(w, "Spared %s that nothing names, for being under %s old (--min-age).\n",
			english.Plural(sweep.Young, "blob", ""), ages["min-age"])
	}
	if kept := maintenance.UsageOf(sweep.KeptTrash); kept.Files > 0 {
		flag := "min-age"
		if ages["keep-trash"] > ages[flag] {
			flag = "keep-trash"
		}
		fmt.Fprintf(w, "Spared %s in the trash, for having gone there under %s ago (--%s).\n", amount(kept.Files, kept.Stored), c.String(flag), flag)
	}
	listOtherCopies(w, st, sweep)
	return err
}

func applySweep(c *cli.Context, sweep *maintenance.Sweep) error {
	st, err := openStore(c, false)
	if err != nil {
		return err
	}
	defer st.Close()
	removed, err := sweep.Apply(st)
	if len(sweep.Garbage)+len(sweep.Trash)+len(sweep.Unfinished) == 0 {
		fmt.Fprintln(c.App.Writer, "Nothing to remove.")
	} else {
		listEmptied(c.App.Writer, sweep, "Removed")
		fmt.Fprintf(c.App.Writer, "Removed %s.\n", listGarbage(c.App.Writer, removed))
	}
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

// listEmptied prints what goes beside blobs, with a line for each conversation in the trash.
func listEmptied(w io.Writer, sweep *maintenance.Sweep, verb string) {
	for _, name := range sweep.Unfinished {
		fmt.Fprintf(w, "%s files/%s, an unfinished copy that import or adopt has left.\n", verb, name)
	}
	if emptied := maintenance.UsageOf(sweep.Trash); emptied.Files > 0 {
		fmt.Fprintf(w, "%s %s from the trash, for good.\n", verb, amount(emptied.Files, emptied.Stored))
	}
	for _, b := range sweep.Trash {
		line := "  the conversation %s, removed %s\n"
		if b.Replaced {
			line = "  an old version of %s, replaced %s\n"
		}
		for _, path := range b.Conversations() {
			fmt.Fprintf(w, line, printable(path), b.Time.Local().Format(time.DateTime))
		}
	}
}

// listOtherCopies names where text that is gone from the mount may still be.
func listOtherCopies(w io.Writer, st *store.Store, sweep *maintenance.Sweep) {
	copies := adopt.Copies(st.Path())
	for _, name := range sweep.Aside {
		copies = append(copies, st.Root().Path(name))
	}
	if len(copies) > 0 {
		fmt.Fprintln(w, "gc leaves these alone, and they may hold what you have removed:")
	}
	for _, path := range copies {
		fmt.Fprintln(w, " ", printable(path))
	}
}
