package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"agentfs/core/adopt"
	"agentfs/core/repo"
	"agentfs/core/store"
	"agentfs/core/trash"
	"agentfs/fs"
)

var undeleteCommand = &cli.Command{
	Name:      "undelete",
	Usage:     "list the trash, or put something back",
	ArgsUsage: "[PATH]",
	Description: describe("PATH is a file, a directory or a session: as in the mount, or in an adopted directory.\n"+
		"A file gets its newest version back, and a directory what its latest removal took. No mount is needed.",
		"agentfs undelete", "agentfs undelete sessions/demo", "agentfs undelete --force --at '2026-12-25 16:46' ~/.claude/projects/shop/a.jsonl"),
	Flags: []cli.Flag{
		&cli.StringFlag{Name: "at", Usage: "take the newest version that went to the trash at `TIME` or before"},
		&cli.BoolFlag{Name: "force", Usage: "overwrite; what is there goes to the trash"},
		&cli.BoolFlag{Name: "json", Usage: "list the trash as a JSON array, with every file"},
	},
	Action: undelete,
}

func undelete(c *cli.Context) (err error) {
	var at time.Time
	switch listing := !c.Args().Present(); {
	case listing && (c.IsSet("at") || c.Bool("force")):
		return misuse(c, "missing PATH")
	case !listing && c.Bool("json"):
		return misuse(c, "--json is for the list, which takes no PATH")
	case c.IsSet("at"):
		if at, err = trash.ParseTime(c.String("at")); err != nil {
			return misuse(c, "%v", err)
		}
	}
	r, err := openRepo(c, store.Options{ReadOnly: !c.Args().Present()})
	if err != nil {
		return err
	}
	defer r.Close()
	if c.Args().Present() {
		return putBack(c, r, at)
	}
	batches, err := r.Trash.List()
	batches = slices.DeleteFunc(batches, func(b trash.Batch) bool { return len(b.Files) == 0 })
	slices.Reverse(batches)
	if c.Bool("json") {
		printJSON(batches)
	} else {
		listTrash(batches)
		printKeptDirs(r)
	}
	return err
}

func printKeptDirs(r *repo.Repo) {
	for _, dir := range r.Trash.KeptDirs() {
		printLine("%s keeps %s that an agent's cleanup removed. gc leaves them; to delete them, rm them there.",
			dir.Path, amount(dir.Files, dir.Stored))
	}
}

func listTrash(batches []trash.Batch) {
	if len(batches) == 0 {
		printLine("The trash is empty.")
		return
	}
	t := table{{"TIME", "HOW", "FILES", "STORED", "PATH"}}
	for _, whole := range batches {
		for _, b := range whole.Parts() {
			how := "removed"
			if b.Replaced {
				how = "replaced"
			}
			t.add(b.Name, how, strconv.Itoa(len(b.Files)), formatBytes(trash.SizeOf(b).Stored), b.Common())
		}
	}
	printRaw(t.String())
}

func putBack(c *cli.Context, r *repo.Repo, at time.Time) error {
	typed := c.Args().First()
	err := fmt.Errorf("%s is neither in a mount of this store nor in an adopted directory: give a path like sessions/demo or files/claude-projects/x", typed)
	for _, target := range trash.Resolve(typed, mountPaths(r.Store)) {
		target.At = cmp.Or(at, target.At)
		var b trash.Batch
		if b, err = r.Trash.Choose(target); err != nil {
			continue
		}
		err := r.Trash.Restore(c.Context, b, target.Path, c.Bool("force"))
		if errors.Is(err, trash.ErrTaken) {
			return fmt.Errorf("%w. With --force, what is there goes to the trash", err)
		} else if err != nil {
			return fmt.Errorf("%w; what has not come back is still in the trash", err)
		}
		printLine("Put back %s (%s) from %s.", b.Common(), plural(len(b.Files), "file"), strings.Join(b.Sources(), " and "))
		if more := r.Trash.StillRemoved(target.Path); more > 0 {
			printLine("The trash has %s more from other removals. Run this again to put back the next.", plural(more, "file"))
		}
		return nil
	}
	return err
}

// mountPaths returns the path in a mount for each directory of this machine that shows one.
func mountPaths(st *store.Store) map[string]string {
	dirs := map[string]string{}
	sources, _ := adopt.Sources(st.Path()) // those that it could read
	for _, source := range sources {
		dirs[source.Path] = "files/" + source.Name
	}
	mounts, _ := fs.Mounts(st.Path())
	for _, m := range mounts {
		if m.Adopted == "" {
			dirs[m.Mountpoint] = "."
		}
	}
	return dirs
}
