package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"agentfs/core/adopt"
	"agentfs/core/agents"
	"agentfs/fs"
)

var importCommand = &cli.Command{
	Name:      "import",
	Usage:     "copy agents' transcripts into the store, and change nothing of theirs",
	ArgsUsage: "[SOURCE...]",
	Description: describe("SOURCE is claude, codex, pi, omp, gemini, copilot or a directory. With none, it takes every agent\n"+
		"that it finds. It needs no mount, and is safe while the agents work. Running it again copies\n"+
		"only what is new. It never deletes, and leaves out credentials.",
		"agentfs import", "agentfs import --follow claude", "agentfs import --as laptop /backup/.claude"),
	Flags: []cli.Flag{
		&cli.StringFlag{Name: "as", Usage: "copy the one SOURCE into files/`NAME`"},
		&cli.BoolFlag{Name: "dry-run", Usage: "say what would be copied, and write nothing"},
		&cli.BoolFlag{Name: "follow", Usage: "have this machine's mount import it hourly, and whenever history/ is used"},
		&cli.BoolFlag{Name: "unfollow", Usage: "end --follow, and import nothing"},
		&cli.BoolFlag{Name: "again", Usage: "compare every file, and bring back those that were removed from the store"},
	},
	Action: cancellable(func(c *cli.Context) error {
		switch {
		case c.IsSet("as") && (c.NArg() != 1 || c.String("as") == ""):
			return misuse(c, "--as takes a name and one SOURCE")
		case c.Bool("unfollow") && slices.ContainsFunc([]string{"follow", "dry-run", "again", "as"}, c.IsSet):
			return misuse(c, "--unfollow goes with no other flag")
		}
		dir, err := storeDir(c)
		if err != nil {
			return err
		}
		if c.Bool("unfollow") {
			return unfollow(c, dir)
		}
		return importSources(c, dir)
	}),
}

func importSources(c *cli.Context, storeDir string) error {
	meter := byteMeter{label: "importing"}
	opts := adopt.ImportOptions{
		Options: adoptOptions(&meter),
		As:      c.String("as"), DryRun: c.Bool("dry-run"), Again: c.Bool("again"), Follow: c.Bool("follow"),
	}
	sources, err := adopt.ImportDirs(c.Args().Slice(), opts.Warn)
	if err != nil {
		return err
	}
	// After Ctrl-C, what has been copied is remembered and nothing unfinished is left.
	for _, source := range sources {
		result, failure := adopt.Import(c.Context, storeDir, source, opts)
		meter.end()
		if c.Err() != nil {
			return errInterrupted
		}
		if failure == nil && (!result.Absent || len(sources) == 1) || result.Added+result.Updated+result.Unchanged > 0 {
			printImport(c, source, result)
		}
		err = errors.Join(err, failure)
	}
	if opts.DryRun {
		printLine("Nothing was written.")
	} else if opts.Follow && err == nil {
		return startFollowing(c, storeDir)
	}
	return err
}

func printImport(c *cli.Context, source adopt.Dir, r adopt.Imported) {
	path, name := source.Path, "files/"+r.Name
	if source.Agent == agents.OhMyPi {
		name = "sessions/"
	}
	counts := fmt.Sprintf("%d new, %d updated, %d unchanged", r.Added, r.Updated, r.Unchanged)
	switch copied := formatBytes(r.Copied); {
	case r.Adopted && source.Agent == agents.OhMyPi:
		printLine("%s is in the store already.", path)
	case r.Adopted:
		printLine("%s is adopted, so it is in %s already.", path, name)
	case r.Absent:
		printLine("%s does not exist yet.", path)
	case c.Bool("dry-run"):
		printLine("Would import %s into %s: %s; %s to copy, which would take about %s.",
			path, name, counts, copied, formatBytes(r.Disk))
	default:
		printLine("Imported %s into %s: %s; %s copied.", path, name, counts, copied)
	}
	printDiverged(r.Diverged)
}

func startFollowing(c *cli.Context, storeDir string) error {
	mounts, err := fs.Mounts(storeDir)
	if err = errors.Join(err, reloadMounts(storeDir)); err != nil {
		return err
	}
	if slices.ContainsFunc(mounts, func(m fs.Info) bool { return m.Live && !m.ReadOnly }) {
		printLine("Following: the mount imports again hourly, and whenever history/ is used.")
	} else {
		printLine("Following: once the store is mounted, it imports again hourly, and whenever history/ is used.")
	}
	return nil
}

func unfollow(c *cli.Context, storeDir string) error {
	paths, err := adopt.Unfollow(storeDir, c.Args().Slice())
	for _, path := range paths {
		printLine("No longer following %s. The store keeps its copy.", path)
	}
	if len(paths) > 0 {
		return errors.Join(err, reloadMounts(storeDir))
	} else if err == nil {
		printLine("Nothing to unfollow.")
	}
	return err
}
