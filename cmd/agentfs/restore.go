package main

import (
	"errors"

	"github.com/urfave/cli/v2"

	"agentfs/core/adopt"
)

var restoreCommand = &cli.Command{
	Name:      "restore",
	Usage:     "put plain files back in an adopted directory's place",
	ArgsUsage: "DIR",
	Description: describe("Reads the store directly, so it needs neither a mount nor FUSE, and leaves the store its\n"+
		"copy. DIR is a path, or claude, codex, pi, gemini or copilot. If it is interrupted, run it again.",
		"agentfs restore codex"),
	Flags:  []cli.Flag{storeFlag("the one that DIR was adopted into")},
	Action: cancellable(restoreDirs),
}

func restoreDirs(c *cli.Context) error {
	if _, err := storeDir(c); err != nil && c.IsSet("store") {
		return err
	}
	dirs, err := adopt.Dirs(c.Args().First())
	if err != nil {
		return err
	}
	meter := byteMeter{label: "restoring"}
	var incomplete error
	for _, dir := range dirs {
		result, err := adopt.Restore(c.Context, dir, c.String("store"), adoptOptions(&meter))
		meter.end()
		if err != nil && result.Incomplete == nil {
			return errors.Join(incomplete, err)
		}
		incomplete = errors.Join(incomplete, err)
		if result.Already {
			printLine("%s is not adopted: nothing to restore.", dir.Path)
			continue
		}
		printLine("Restored %s: %s.", dir.Path, amount(result.Files, result.Bytes))
		printDiverged(result.Diverged)
		if result.Kept != "" {
			printLine("  What the agent's cleanup removed is only in the store, in %s. Copy it out of a mount before you delete the store.",
				result.Kept)
		}
		if result.SharedWith != "" {
			printLine("  %s is still adopted as files/%s.", result.SharedWith, result.Name)
			continue
		}
		printLine("  The store keeps its copy. To free it, remove files/%s in the mount and run 'agentfs gc --apply --min-age 0'.",
			result.Name)
	}
	return incomplete
}
