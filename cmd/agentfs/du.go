package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"agentfs/core/maintenance"
	"agentfs/core/repo"
	"agentfs/core/store"
)

var duCommand = &cli.Command{
	Name:  "du",
	Usage: "show how much disk space the store saves",
	Description: describe("PRESENTED is the size of the files as you read them. STORED is their size on disk, with each image once.\n"+
		"Rows for the directories in files/ and the ten largest sessions follow. An image that several of\n"+
		"them use counts in each row, so the rows can add up to more than the total.",
		"agentfs du", "agentfs du --json | jq .total.saving"),
	Flags: []cli.Flag{&cli.BoolFlag{Name: "json", Usage: "print a JSON object, with sizes in bytes"}},
	Action: withRepo(store.Options{ReadOnly: true}, func(c *cli.Context, r *repo.Repo) error {
		usage, err := maintenance.Measure(c.Context, r)
		if err != nil {
			return err
		}
		if c.Bool("json") {
			printJSON(usage)
		} else {
			printUsage(usage)
		}
		return nil
	}),
}

func printUsage(u maintenance.Usage) {
	totals := table{{"", "PRESENTED", "STORED", "SAVING"}}
	totals.add(sizeCells("sessions/", u.Sessions)...)
	totals.add(sizeCells("files/", u.Files)...)
	totals.add(sizeCells("total", u.Total)...)
	printRaw(totals.String())
	if len(u.Directories) > 0 {
		dirs := table{{"IN FILES/", "PRESENTED", "STORED", "SAVING", "BY IMAGES", "BY COMPRESSION"}}
		for _, d := range u.Directories {
			dirs.add(append(sizeCells(d.Name, d.Size), formatBytes(d.Images), formatBytes(d.Compression))...)
		}
		if len(u.Directories) > 1 {
			dirs.add(append(sizeCells("(all)", u.Files), formatBytes(u.FilesSavings.Images), formatBytes(u.FilesSavings.Compression))...)
		}
		printRaw("\n" + dirs.String())
	}
	if len(u.Largest) > 0 {
		largest := table{{"LARGEST SESSIONS", "PRESENTED", "STORED", "SAVING"}}
		for _, s := range u.Largest {
			largest.add(sizeCells(s.ID, s.Size)...)
		}
		printRaw("\n" + largest.String())
	}
	if u.Trash.Files > 0 {
		printRaw("\nThe trash holds " + amount(u.Trash.Files, u.Trash.Stored) + "; 'agentfs undelete' lists it.\n")
	}
	if u.OtherBlobs > 0 {
		printRaw("\nImages that no current file uses take " + formatBytes(u.OtherBlobs) + "; 'agentfs gc' lists those that can be deleted.\n")
	}
}

func sizeCells(name string, s maintenance.Size) []string {
	saving := formatBytes(s.Saving)
	if s.Saving > 0 {
		saving += fmt.Sprintf(" (%.1f%%)", 100*float64(s.Saving)/float64(s.Presented))
	}
	return []string{name, formatBytes(s.Presented), formatBytes(s.Stored), saving}
}
