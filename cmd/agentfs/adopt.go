package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"syscall"

	"github.com/urfave/cli/v2"

	"agentfs/core/adopt"
	"agentfs/core/agents"
	"agentfs/core/files"
	"agentfs/core/store"
	"agentfs/fs"
	"agentfs/fs/service"
)

var adoptCommand = &cli.Command{
	Name:      "adopt",
	Usage:     "move an agent's transcripts into files/, where it goes on using them",
	ArgsUsage: "DIR [MOUNTPOINT]",
	Description: describe("Copies DIR into the mount's files/, reads every byte back, syncs, and only then puts a\n"+
		"symbolic link or a mount in its place. The original is kept beside it. DIR is a path, or\n"+
		"claude, codex, pi, gemini or copilot. MOUNTPOINT is needed only if the store has several.\n"+
		"If it is interrupted, run it again. 'agentfs restore' undoes it.",
		"agentfs adopt --dry-run codex", "agentfs adopt claude"),
	Flags: []cli.Flag{
		&cli.BoolFlag{Name: "dry-run", Usage: "check DIR, estimate the saving and write nothing; needs no mount"},
		&cli.BoolFlag{Name: "in-place", Usage: "mount on DIR itself, and leave no link", DefaultText: "true for claude"},
		&cli.BoolFlag{Name: "delete", Usage: "for a nearly full disk: replace DIR first, and delete each original once it is copied"},
	},
	Action: func(c *cli.Context) error {
		dirs, err := adopt.Dirs(c.Args().First())
		if err != nil {
			return err
		}
		meter := byteMeter{label: "adopting"}
		opts := adopt.AdoptOptions{Options: adoptOptions(&meter), InPlace: c.Bool("in-place"), Delete: c.Bool("delete")}
		if agent := dirs[0].Agent; agent != nil && !c.IsSet("in-place") {
			opts.InPlace = agent.PrefersInPlace
		}
		if c.Bool("dry-run") {
			return estimateAdoption(c, dirs, opts)
		}
		err = cancellable(func(c *cli.Context) error { return adoptDirs(c, dirs, opts, &meter) })(c)
		if errors.Is(err, syscall.ENOSPC) && !c.Bool("delete") {
			return fmt.Errorf("%w\nWith --delete, adopt needs room for only one file at a time", err)
		}
		return err
	},
}

func estimateAdoption(c *cli.Context, dirs []adopt.Dir, opts adopt.AdoptOptions) error {
	for _, dir := range dirs {
		if err := adopt.Check(dir, opts); err != nil {
			return err
		}
	}
	meter := byteMeter{label: "reading"}
	forecast, err := adopt.Estimate(dirs, meter.show)
	meter.end()
	if err != nil {
		return err
	}
	printLine("%s would take about %s. Nothing was written.",
		amount(forecast.Files, forecast.Bytes), saving(forecast.Bytes, forecast.Disk))
	return nil
}

// mountToAdoptInto returns the live mount that the command line names, or the store's only one.
func mountToAdoptInto(c *cli.Context) (mount fs.Info, err error) {
	if c.NArg() > 1 {
		mount, err = fs.Lookup(c.Args().Get(1))
	} else if mount.Store, err = storeDir(c); err == nil {
		mount, err = fs.OnlyMount(mount.Store)
	}
	if err == nil && !mount.Live {
		err = fmt.Errorf("%s is %w any more: its process has died", mount.Mountpoint, fs.ErrNotMounted)
	}
	switch {
	case errors.Is(err, fs.ErrNotMounted) && agents.Named(c.Args().Get(1)) != nil:
		return mount, misuse(c, "adopt takes one agent at a time")
	case errors.Is(err, fs.ErrNotMounted):
		return mount, fmt.Errorf("%w\nMount it first, with 'agentfs service install ~/agentfs' or 'agentfs mount --daemon ~/agentfs'", err)
	case err != nil:
		return mount, err
	case mount.Adopted != "":
		return mount, fmt.Errorf("%s is an adopted directory, and not the mount of a whole store", mount.Mountpoint)
	}
	if _, err := mount.Ask(); err != nil {
		return mount, fmt.Errorf("%s: %w", mount.Mountpoint, err)
	}
	return mount, nil
}

func adoptDirs(c *cli.Context, dirs []adopt.Dir, opts adopt.AdoptOptions, meter *byteMeter) error {
	mount, err := mountToAdoptInto(c)
	if err != nil {
		return err
	}
	var adoptions []*adopt.Adoption
	for _, dir := range dirs { // all or none, as far as can be told now
		a, err := adopt.Prepare(c.Context, dir, mount.Mountpoint, opts)
		if err != nil {
			return err
		}
		adoptions = append(adoptions, a)
	}
	if _, installed := service.Installed(mount.Mountpoint); !installed {
		opts.Warn(fmt.Sprintf("no service will mount %s at login, and without the mount older sessions cannot be resumed: "+
			"see 'agentfs service install --help'", mount.Mountpoint))
	}
	for i, a := range adoptions {
		result, err := a.Run(c.Context)
		meter.end()
		if err != nil {
			return err
		}
		printAdoption(c.Context, dirs[i], mount, result)
	}
	return nil
}

func printAdoption(ctx context.Context, dir adopt.Dir, mount fs.Info, result adopt.Result) {
	verb, how := "Adopted", "->"
	if result.Already {
		verb = "Already adopted:"
	}
	if result.InPlace {
		how = "in place, as"
	}
	printLine("%s %s %s %s", verb, dir.Path, how, filepath.Join(mount.Mountpoint, "files", result.Name))
	if st, err := store.Open(mount.Store, store.Options{ReadOnly: true}); err == nil {
		defer st.Close()
		if disk, err := files.Usage(ctx, st, result.Name); err == nil && result.Files > 0 {
			printLine("  %s stored in %s.", amount(result.Files, result.Bytes), saving(result.Bytes, disk))
		}
	}
	printDiverged(result.Diverged)
	if result.Original != "" {
		printLine("  The original is kept in %s. Remove it to free its disk.", result.Original)
	}
}

func printDiverged(paths []string) {
	for _, name := range paths {
		printLine("  Two versions have diverged, so one has the second name %s", name)
	}
}

func adoptOptions(meter *byteMeter) adopt.Options {
	return adopt.Options{
		MountAt: func(mountpoint string) adopt.Mount {
			info, _ := fs.Lookup(mountpoint)
			return adopt.Mount{Store: info.Store, Name: info.Adopted}
		},
		Reload:   reloadMounts,
		Progress: meter.show,
		Warn:     warn,
	}
}

// reloadMounts tells a store's mounts that its adopted or followed directories have changed.
func reloadMounts(storeDir string) error {
	err := fs.ClearDead(storeDir, "")
	mounts, listErr := fs.Mounts(storeDir)
	for _, mount := range mounts {
		if mount.Live && !mount.ReadOnly {
			err = errors.Join(err, fs.Reload(mount.Mountpoint))
		}
	}
	return errors.Join(err, listErr)
}

func saving(size, disk int64) string {
	if disk >= size {
		return formatBytes(disk) + ", which saves nothing"
	}
	return fmt.Sprintf("%s, which saves %s (%d%%)", formatBytes(disk), formatBytes(size-disk),
		int(100*float64(size-disk)/float64(size)))
}
