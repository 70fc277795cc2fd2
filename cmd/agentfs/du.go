package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"agentfs/core/maintenance"
	"agentfs/core/store"
)

func duCommand() *cli.Command {
	return &cli.Command{
		Name:  "du",
		Usage: "show how much disk space the store saves",
		Description: describe("PRESENTED is the size of the files as you read them. STORED is their size on disk, with each image once.\n"+
			"Rows for the directories in files/ and the ten largest sessions follow. An image that several of\n"+
			"them use counts in each row, so the rows can add up to more than the total.",
			"agentfs du", "agentfs du --json | jq .total.saving"),
		Flags: []cli.Flag{&cli.BoolFlag{Name: "json", Usage: "print a JSON object, with sizes in bytes"}},
		Action: func(c *cli.Context) error {
			r, err := openRepo(c, store.Options{ReadOnly: true})
			if err != nil {
				return err
			}
			defer r.Close()
			usage, err := maintenance.Measure(c.Context, r)
			if err != nil {
				return err
			}
			if c.Bool("json") {
				return printJSON(c.App.Writer, usage)
			}
			return printUsage(c.App.Writer, usage)
		},
	}
}

func printUsage(w io.Writer, u maintenance.Usage) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	row := func(name string, s maintenance.Size, more ...string) {
		saving := signedBytes(s.Saving)
		if s.Saving > 0 {
			saving += fmt.Sprintf(" (%.1f%%)", 100*float64(s.Saving)/float64(s.Presented))
		}
		cells := []string{printable(name), signedBytes(s.Presented), signedBytes(s.Stored), saving}
		fmt.Fprintln(table, strings.Join(append(cells, more...), "\t"))
	}
	const columns = "\tPRESENTED\tSTORED\tSAVING"
	fmt.Fprintln(table, columns)
	row("sessions/", u.Sessions)
	row("files/", u.Files)
	row("total", u.Total)
	if len(u.Directories) > 0 {
		fmt.Fprintln(table, "\nIN FILES/"+columns+"\tBY IMAGES\tBY COMPRESSION")
	}
	for _, d := range u.Directories {
		row(d.Name, d.Size, signedBytes(d.Images), signedBytes(d.Compression))
	}
	if len(u.Directories) > 1 {
		row("(all)", u.Files, signedBytes(u.FilesSavings.Images), signedBytes(u.FilesSavings.Compression))
	}
	if len(u.Largest) > 0 {
		fmt.Fprintln(table, "\nLARGEST SESSIONS"+columns)
	}
	for _, s := range u.Largest {
		row(s.ID, s.Size)
	}
	if u.Trash.Files > 0 {
		fmt.Fprintf(table, "\nThe trash holds %s (%s); 'agentfs undelete' lists it.\n", english.Plural(u.Trash.Files, "file", ""), humanize.Bytes(uint64(u.Trash.Stored)))
	}
	if u.OtherBlobs > 0 {
		fmt.Fprintf(table, "\nImages that no current file uses take %s; 'agentfs gc' lists those that can be deleted.\n", humanize.Bytes(uint64(u.OtherBlobs)))
	}
	return table.Flush()
}

func signedBytes(n int64) string {
	if n < 0 {
		return "-" + humanize.Bytes(uint64(-n))
	}
	return humanize.Bytes(uint64(n))
}
