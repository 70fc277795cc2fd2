package main

import (
	"cmp"

	"github.com/urfave/cli/v2"

	"agentfs/core/files"
	"agentfs/core/repo"
	"agentfs/core/store"
)

var compactCommand = &cli.Command{
	Name:  "compact",
	Usage: "compress the transcripts in files/ now",
	Description: describe("A mount does this by itself for each transcript that has been idle for an hour.\n"+
		"Every file reads as before. It is safe beside a live mount, and can be interrupted.",
		"agentfs compact"),
	Action: cancellable(withRepo(store.Options{}, compact)),
}

func compact(c *cli.Context, r *repo.Repo) error {
	tree, err := r.Files()
	if err != nil {
		return err
	}
	var count, protected int
	var before, after int64
	var failure error
	err = tree.Compact(c.Context, files.CompactOptions{}, func(one files.Compacted) {
		if one.Err != nil {
			printNote("agentfs: cannot compress %s: %v", one.Path, one.Err)
			failure = errReported
			return
		}
		if one.After >= one.Before {
			protected++
			return
		}
		count, before, after = count+1, before+one.Before, after+one.After
	})
	if protected > 0 {
		printLine("Added parity to %s.", plural(protected, "compressed transcript"))
	}
	if count > 0 {
		printLine("Compressed %s from %s to %s.",
			plural(count, "transcript"), formatBytes(before), formatBytes(after))
	} else if protected == 0 && err == nil && failure == nil {
		printLine("Nothing to compress.")
	}
	return cmp.Or(c.Err(), err, failure)
}
