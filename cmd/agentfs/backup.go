package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"agentfs/core/adopt"
	"agentfs/core/backup"
	"agentfs/core/repo"
	"agentfs/core/store"
	"agentfs/fs"
)

var backupCommand = &cli.Command{
	Name:      "backup",
	Usage:     "make or update a backup of the store",
	ArgsUsage: "DIR",
	Description: describe("It is safe while agents write. A later run copies only what has changed, and moves what\n"+
		"the store no longer has to the backup's own trash. A damaged transcript never replaces its copy.\n"+
		"DIR must be new, empty, or this store's backup.",
		"agentfs backup /media/disk/agentfs", "agentfs --store /media/disk/agentfs fsck"),
	Flags:  []cli.Flag{&cli.BoolFlag{Name: "force", Usage: "update the backup even if it has been written to, or the store has lost conversations or lines"}},
	Before: refuseEmptyArg(0, "DIR"),
	Action: cancellable(withRepo(store.Options{ReadOnly: true}, func(c *cli.Context, from *repo.Repo) error {
		if fs.Shows(from.Store.Path(), c.Args().First()) {
			return fmt.Errorf("%s is in a mount of the store itself", c.Args().First())
		}
		meter := byteMeter{label: "Copying"}
		r, err := backup.Run(c.Context, from, c.Args().First(), backup.Options{Force: c.Bool("force"), Progress: meter.show})
		meter.end()
		for _, problem := range r.Problems {
			printNote("agentfs: %v", problem)
		}
		if errors.Is(err, backup.ErrInUse) {
			return fmt.Errorf("%w; to overwrite it, add --force", err)
		} else if errors.Is(err, backup.ErrLoss) {
			return fmt.Errorf("%w; nothing was copied. If you removed them on purpose, add --force", err)
		} else if err != nil {
			return err
		}
		printLine("Copied %s and %s (%s); %d unchanged; %d moved to the backup's trash.",
			plural(r.Copied, "file"), plural(r.Blobs, "blob"), formatBytes(r.Bytes), r.Unchanged, r.Trashed)
		warnOfUnstored(from.Store.Path())
		if len(r.Problems) > 0 {
			return errReported
		}
		return nil
	})),
}

// warnOfUnstored warns of the files of adopted directories that are not in the store yet.
func warnOfUnstored(storeDir string) {
	sources, _ := adopt.Sources(storeDir) // status reports an error
	for _, source := range sources {
		if aside := source.Unmoved(); aside != "" {
			warn("the backup lacks what is still in " + aside + ": run 'agentfs adopt --delete' again")
		}
		if source.Kind == adopt.Followed || fs.Shows(storeDir, source.FallbackDir()) {
			continue
		}
		if waiting, _ := adopt.Waiting(source); waiting.Files > 0 {
			warn(fmt.Sprintf("the backup lacks %s written to %s while the mount was down: mount, and back up again",
				amount(waiting.Files, waiting.Bytes), source.Path))
		}
	}
}
