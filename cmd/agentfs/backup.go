package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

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
		Action: func(c *cli.Context) error {
			if c.Args().First() == "" {
				return misuse(c, "DIR is empty")
			}
			st, err := openStore(c, true)
			if err != nil {
				return err
			}
			defer st.Close()
			mounts, _ := fs.Mounts(st.Path()) // without the table, the backup is still sound
			for _, m := range mounts {
				if dir, err := fs.Resolve(c.Args().First()); err == nil && strings.HasPrefix(dir+"/", m.Mountpoint+"/") {
					return fmt.Errorf("%s is in a mount of the store itself", dir)
				}
			}
			ctx, stop := signal.NotifyContext(c.Context, os.Interrupt, syscall.SIGTERM)
			defer stop()
			meter := byteMeter{label: "Copying"}
			r, err := maintenance.Backup(ctx, st, c.Args().First(), c.Bool("force"), meter.show)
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
			if len(r.Problems) > 0 {
				return errReported
			}
			return nil
		},
	}
}
