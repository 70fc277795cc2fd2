package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"agentfs/core/adopt"
	"agentfs/core/maintenance"
	"agentfs/core/repo"
	"agentfs/core/store"
	"agentfs/core/timestamp"
	"agentfs/core/trash"
)

var gcCommand = &cli.Command{
	Name:  "gc",
	Usage: "delete old trash, and the stored images that no transcript uses",
	Description: describe("Without --apply it changes nothing, and lists what it would delete. It is safe beside a live\n"+
		"mount, and stops if it cannot read a file that may use an image.",
		"agentfs gc", "agentfs gc --apply", "agentfs gc --apply --min-age 0    # also empty the whole trash"),
	Flags: []cli.Flag{
		&cli.BoolFlag{Name: "apply", Usage: "delete it for good"},
		&cli.StringFlag{
			Name: "min-age", Value: "1h", DefaultText: "1h",
			Usage: "keep images and trash that are newer than `AGE`, such as 0, 30m or 7d",
		},
		&cli.StringFlag{
			Name: "keep-trash", Value: "30d", DefaultText: "--min-age if that is given, else 30d",
			Usage: "keep what went to the trash within `AGE`",
		},
		&cli.BoolFlag{Name: "force", Usage: "allow --apply in a store that agentfs did not create"},
	},
	Action: collectGarbage,
}

func collectGarbage(c *cli.Context) (err error) {
	ages := map[string]time.Duration{}
	for _, flag := range []string{"min-age", "keep-trash"} {
		if ages[flag], err = timestamp.ParseAge(c.String(flag)); err != nil {
			return misuse(c, "--%s: %v", flag, err)
		}
	}
	trashFlag := "keep-trash"
	if c.IsSet("min-age") && !c.IsSet("keep-trash") || ages["min-age"] > ages["keep-trash"] {
		trashFlag = "min-age"
	}
	r, err := openRepo(c, store.Options{ReadOnly: true})
	if err != nil {
		return err
	}
	defer r.Close()
	applyFlags := "--apply"
	if !r.Store.CreatedByAgentfs() {
		applyFlags += " --force"
		if c.Bool("apply") && !c.Bool("force") {
			return errors.New("agentfs did not create this store, so sessions that are kept elsewhere may use its blobs; if there are none, add --force")
		}
	}
	if c.Bool("apply") {
		if err := newHistory(r).Purge(c.Context); err != nil {
			return fmt.Errorf("cannot purge the search cache: %w", err)
		}
	}
	sweep, err := maintenance.PlanSweep(c.Context, r, ages["min-age"], ages[trashFlag])
	if err != nil {
		return fmt.Errorf("%w; nothing was removed", err)
	}

	if c.Bool("apply") {
		err = useRepo(c, store.Options{Maintenance: true}, func(r *repo.Repo) error {
			removed, err := sweep.Apply(c.Context, r)
			printSweep(sweep, removed, "Removed", "")
			return err
		})
	} else {
		printSweep(sweep, sweep.Garbage, "Would remove", " To do so, run it with "+applyFlags+".")
	}
	if sweep.Young > 0 {
		printLine("Spared %s stored in the last %s (--min-age).", plural(sweep.Young, "unreferenced blob"), c.String("min-age"))
	}
	if recent := trash.SizeOf(sweep.RecentTrash...); recent.Files > 0 {
		printLine("Spared %s that went to the trash in the last %s (--%s).", amount(recent.Files, recent.Stored), c.String(trashFlag), trashFlag)
	}
	listOtherCopies(r, sweep)
	printKeptDirs(r)
	return err
}

// printSweep prints a line for each conversation in the trash and for each blob, and then the sum.
func printSweep(sweep *maintenance.Sweep, blobs []maintenance.Garbage, verb, advice string) {
	if len(sweep.Garbage)+len(sweep.Trash)+len(sweep.Unfinished) == 0 {
		printLine("Nothing to remove.")
		return
	}
	for _, name := range sweep.Unfinished {
		printLine("%s files/%s, an unfinished copy that import or adopt has left.", verb, name)
	}
	if emptied := trash.SizeOf(sweep.Trash...); emptied.Files > 0 {
		printLine("%s %s from the trash, for good.", verb, amount(emptied.Files, emptied.Stored))
	}
	for _, b := range sweep.Trash {
		line := "  the conversation %s, removed %s"
		if b.Replaced {
			line = "  an old version of %s, replaced %s"
		}
		for _, path := range b.Conversations() {
			printLine(line, path, b.Time.Local().Format(time.DateTime))
		}
	}
	var total int64
	for _, g := range blobs {
		printLine("%s  %s", g.Path, formatBytes(g.Size))
		total += g.Size
	}
	printLine("%s %s (%s).%s", verb, plural(len(blobs), "blob"), formatBytes(total), advice)
}

// listOtherCopies names where text that a user has removed may still be.
func listOtherCopies(r *repo.Repo, sweep *maintenance.Sweep) {
	copies := adopt.Copies(r.Store.Path())
	for _, name := range sweep.Aside {
		copies = append(copies, r.Store.Root().Path(name))
	}
	if len(copies) > 0 {
		printLine("gc leaves these alone, and they may hold what you have removed:")
	}
	for _, path := range copies {
		printLine("  %s", path)
	}
}
