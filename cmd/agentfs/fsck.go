package main

import (
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"agentfs/core/maintenance"
	"agentfs/core/repo"
	"agentfs/core/store"
)

var fsckCommand = &cli.Command{
	Name:  "fsck",
	Usage: "check the store for damage",
	Description: describe("Reads every transcript and every stored image (blob), and reports what is damaged, missing or left by a crash.\n"+
		"It is safe beside a live mount. The exit code is 1 if there is a finding that was not repaired.",
		"agentfs fsck", "agentfs fsck --repair"),
	Flags: []cli.Flag{
		&cli.BoolFlag{Name: "json", Usage: "print a JSON object"},
		&cli.BoolFlag{Name: "repair", Usage: "repair damaged transcripts in files/, and move bad blobs and leftovers to a quarantine; nothing is deleted"},
	},
	Action: withRepo(store.Options{ReadOnly: true}, func(c *cli.Context, r *repo.Repo) error {
		meter := byteMeter{label: "Checking"}
		report, err := maintenance.Check(c.Context, r, meter.show)
		meter.end()
		if err != nil {
			return err
		}
		if c.Bool("repair") && slices.ContainsFunc(report.Findings, maintenance.Finding.Repairable) {
			err = useRepo(c, store.Options{Maintenance: true}, func(r *repo.Repo) error { return report.Repair(c.Context, r) })
		}
		if c.Bool("json") {
			printJSON(report)
		} else {
			printReport(report, c.Bool("repair"))
		}
		if err == nil && slices.ContainsFunc(report.Findings, func(f maintenance.Finding) bool { return !f.Repaired }) {
			return errReported
		}
		return err
	}),
}

func printReport(r *maintenance.Report, repairing bool) {
	var repaired, repairable int
	for _, f := range r.Findings {
		printFinding("", f)
		if f.Repaired {
			repaired++
		} else if f.Repairable() {
			repairable++
		}
	}
	for _, f := range r.Notes {
		printFinding("note: ", f)
	}
	if slices.ContainsFunc(r.Findings, func(f maintenance.Finding) bool { return f.Original != "" }) {
		printLine("If an imported transcript has lost lines, run 'agentfs import' now, while the agent still has them.")
		printLine("A copy that you edited or redacted needs 'agentfs import --again', which also brings back all that you removed.")
	}
	result := "no findings"
	if len(r.Findings) > 0 {
		result = plural(len(r.Findings), "finding")
	}
	if repaired > 0 {
		result += fmt.Sprintf(", %d repaired", repaired)
	} else if repairable > 0 && !repairing {
		result += fmt.Sprintf("; --repair would deal with %d", repairable)
	}
	printLine("Checked %s and %s: %s.", plural(r.Blobs, "blob"), plural(r.Transcripts, "transcript"), result)
}

func printFinding(prefix string, f maintenance.Finding) {
	place, outcome := f.Path, ""
	if f.Line > 0 {
		place += fmt.Sprint(":", f.Line)
	}
	if f.MovedTo != "" {
		outcome = " (moved to " + f.MovedTo + ")"
	} else if f.Repaired && f.Original != "" {
		outcome = " (repaired: " + f.Outcome + "; the original is " + f.Original + ")"
	} else if f.Repaired {
		outcome = " (undone)"
	}
	printLine("%s: %s%s: %s%s", place, prefix, f.Kind, f.Detail, outcome)
}
