package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/schollz/progressbar/v3"
	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"agentfs/core/adopt"
	"agentfs/core/files"
	"agentfs/core/store"
	"agentfs/fs"
	"agentfs/fs/service"
)

func adoptCommand() *cli.Command {
	return &cli.Command{
		Name:      "adopt",
		Usage:     "move an agent's transcripts into files/, and leave a link",
		ArgsUsage: "DIR [MOUNTPOINT]",
		Description: describe("Copies DIR into the mount's files/, reads every byte back, syncs, and only then puts a\n"+
			"symbolic link in its place. The original is kept beside it. DIR is a path, or codex,\n"+
			"claude or pi. If it is interrupted, run it again. 'agentfs restore' undoes it.",
			"agentfs adopt --dry-run codex", "agentfs adopt codex ~/agentfs"),
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "dry-run", Usage: "estimate the saving and write nothing; needs no MOUNTPOINT"},
			&cli.BoolFlag{Name: "delete", Usage: "for a nearly full disk: place the link first, and delete each original once it is copied"},
			ignoredStoreFlag(),
		},
		Action: func(c *cli.Context) error {
			if c.NArg() < 2 && !c.Bool("dry-run") {
				return misuse(c, "missing MOUNTPOINT")
			}
			dirs, err := adopt.Dirs(c.Args().First())
			if err != nil {
				return err
			}
			if c.Bool("dry-run") {
				return estimateAdoption(c, dirs)
			}
			return adoptDirs(c, dirs)
		},
	}
}

func estimateAdoption(c *cli.Context, dirs []adopt.Dir) error {
	meter := byteMeter{label: "reading"}
	forecast, err := adopt.Estimate(dirs, meter.show)
	if meter.end(); err != nil {
		return err
	}
	fmt.Fprintf(c.App.Writer, "%s would take about %s. Nothing was written.\n",
		amount(forecast.Files, forecast.Bytes), saving(forecast.Bytes, forecast.Disk))
	return nil
}

func adoptDirs(c *cli.Context, dirs []adopt.Dir) error {
	mount, err := fs.Lookup(c.Args().Get(1))
	if err == nil && !mount.Live {
		err = fmt.Errorf("the process that served %s has died", mount.Mountpoint)
	}
	if err != nil {
		return fmt.Errorf("%w\nMount it first, with 'agentfs service install' or 'agentfs mount --daemon'", err)
	}
	meter := byteMeter{label: "adopting"}
	var adoptions []*adopt.Adoption
	for _, dir := range dirs { // all or none, as far as can be told now
		a, err := adopt.Prepare(dir, mount.Mountpoint, c.Bool("delete"), adoptOptions(c, &meter))
		if err != nil {
			return err
		}
		adoptions = append(adoptions, a)
	}
	if !service.Installed(mount.Mountpoint) {
		adoptOptions(c, &meter).Warn(fmt.Sprintf("no service will mount %s at login, and without the mount the link leads nowhere: "+
			"see 'agentfs service install --help'", mount.Mountpoint))
	}
	for i, a := range adoptions {
		result, err := a.Run()
		if meter.end(); errors.Is(err, syscall.ENOSPC) && !c.Bool("delete") {
			return fmt.Errorf("%w\nWith --delete, adopt needs room for only one file at a time", err)
		} else if err != nil {
			return err
		}
		printAdoption(c, dirs[i], mount, result)
	}
	return nil
}

func printAdoption(c *cli.Context, dir adopt.Dir, mount fs.Info, result adopt.Result) {
	verb := "Adopted"
	if result.Already {
		verb = "Already adopted:"
	}
	out := c.App.Writer
	fmt.Fprintf(out, "%s %s -> %s\n", verb, printable(dir.Path), printable(filepath.Join(mount.Mountpoint, "files", result.Name)))
	if st, err := store.Open(mount.Store, store.Options{ReadOnly: true}); err == nil {
		defer st.Close()
		if disk, err := files.Usage(st, result.Name); err == nil && result.Files > 0 {
			fmt.Fprintf(out, "  %s stored in %s.\n", amount(result.Files, result.Bytes), saving(result.Bytes, disk))
		}
	}
	if result.Original != "" {
		fmt.Fprintf(out, "  The original is kept in %s. Remove it to free its disk.\n", printable(result.Original))
	}
}

func adoptOptions(c *cli.Context, meter *byteMeter) adopt.Options {
	return adopt.Options{
		StoreAt: func(mountpoint string) string {
			info, _ := fs.Lookup(mountpoint)
			return info.Store
		},
		Progress: meter.show,
		Warn:     func(message string) { fmt.Fprintln(c.App.ErrWriter, "agentfs: warning:", printable(message)) },
	}
}

func amount(count int, bytes int64) string {
	return fmt.Sprintf("%s (%s)", english.Plural(count, "file", ""), humanize.Bytes(uint64(bytes)))
}

func saving(size, disk int64) string {
	if disk >= size {
		return humanize.Bytes(uint64(disk)) + ", which saves nothing"
	}
	return fmt.Sprintf("%s, which saves %s (%d%%)", humanize.Bytes(uint64(disk)), humanize.Bytes(uint64(size-disk)),
		int(100*float64(size-disk)/float64(size)))
}

// byteMeter is a progress bar on standard error, if that is a terminal. It
// appears once the total is known.
type byteMeter struct {
	label string
	bar   *progressbar.ProgressBar
}

func (m *byteMeter) show(done, total int64) {
	if total == 0 {
		return
	}
	if m.bar == nil {
		m.bar = progressbar.NewOptions64(total,
			progressbar.OptionSetDescription(m.label), progressbar.OptionShowBytes(true), progressbar.OptionShowCount(),
			progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	}
	_ = m.bar.Set64(done)
}

func (m *byteMeter) end() {
	if m.bar != nil {
		_ = m.bar.Clear()
		m.bar = nil
	}
}
