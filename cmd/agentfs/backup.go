package main

import (
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"agentfs/core/adopt"
	"agentfs/core/maintenance"
	"agentfs/fs"
)

func backupCommand() *cli.Command {
	return &cli.Command{
		Name:      "backup",
		Usage:     "make or update a second store",
		ArgsUsage: "DIR",
		Description: describe("It is safe while agents write. A later run copies only what has changed, and moves what\n"+
			"the store no longer has to the backup's own trash. DIR must be new, empty, or this store's backup.",
			"agentfs backup /media/disk/agentfs", "agentfs --store /media/disk/agentfs fsck"),
		Flags: []cli.Flag{&cli.BoolFlag{Name: "force", Usage: "update a backup that has been mounted for writing since"}},
		Action: cancellable(func(c *cli.Context) error {
			if c.Args().First() == "" {
				return misuse(c, "DIR is empty")
			}
			st, err := openStore(c, true)
			if err != nil {
				return err
			}
			defer st.Close()
			if fs.Shows(st.Path(), c.Args().First()) {
				return fmt.Errorf("%s is in a mount of the store itself", c.Args().First())
			}
			meter := byteMeter{label: "Copying"}
			r, err := maintenance.Backup(c.Context, st, c.Args().First(), c.Bool("force"), meter.show)
			meter.end()
			for _, problem := range r.Problems {
				fmt.Fprintln(c.App.ErrWriter, "agentfs:", printable(problem.Error()))
			}
			if errors.Is(err, maintenance.ErrInUse) {
				return fmt.Errorf("%w; to overwrite it, add --force", err)
			} else if err != nil {
				return err
			}
			fmt.Fprintf(c.App.Writer, "Copied %s and %s (%s); %d unchanged; %d moved to the backup's trash.\n",
				english.Plural(r.Copied, "file", ""), english.Plural(r.Blobs, "blob", ""), humanize.Bytes(uint64(r.Bytes)), r.Unchanged, r.Trashed)
			warnOfUnstored(c, st.Path())
			if len(r.Problems) > 0 {
				return errReported
			}
			return nil
		}),
	}
}

// warnOfUnstored names what adopted agents have that is not in the store yet.
func warnOfUnstored(c *cli.Context, storeDir string) {
	sites, _ := adopt.Sites(storeDir) // status reports an error
	for _, site := range sites {
		if aside := site.Unmoved(); aside != "" {
			warn(c, "the backup lacks what is still in "+aside+": run 'agentfs adopt --delete' again")
		}
		if site.Kind == adopt.Followed || fs.Shows(storeDir, site.FallbackDir()) {
			continue
		}
		if waiting, _ := adopt.Waiting(site); waiting.Files > 0 {
			warn(c, fmt.Sprintf("the backup lacks %s written to %s while the mount was down: mount, and back up again",
				amount(waiting.Files, waiting.Bytes), site.Path))
		}
	}
}
