package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/urfave/cli/v2"

	"agentfs/core/adopt"
	"agentfs/core/repo"
	"agentfs/core/sessions"
	"agentfs/core/store"
	"agentfs/core/trash"
	"agentfs/fs/service"
)

// shownWarnings is how many of a mount's warnings the text shows. --json has all.
const shownWarnings = 5

// statusReport is the output of status. What is read from the store itself goes
// beside the embedded Status, and gets a row in printStatus.
type statusReport struct {
	service.Status
	Trash trash.Size      `json:"trash"`
	Kept  []trash.KeptDir `json:"kept,omitempty"`
	// Links are the projects and sessions that are not shown, below the store's sessions/.
	Links []string `json:"links,omitempty"`
}

var statusCommand = &cli.Command{
	Name:  "status",
	Usage: "show the mounts, and the adopted and followed directories",
	Description: describe("Exits with 1, and says what to run, if an adopted directory is not being served whole.\n"+
		"It waits two seconds at most for a mount that is stuck.",
		"agentfs status", "agentfs status --json | jq .directories"),
	Flags: []cli.Flag{&cli.BoolFlag{Name: "json", Usage: "print a JSON object"}},
	Action: withRepo(store.Options{ReadOnly: true}, func(c *cli.Context, r *repo.Repo) error {
		status, err := service.ReadStatus(r.Store.Path())
		if err != nil {
			return err
		}
		batches, err := r.Trash.List()
		if err != nil {
			r.Store.Log().Warn("the trash may not be counted in full", "error", err)
		}
		report := statusReport{Status: status, Trash: trash.SizeOf(batches...), Kept: r.Trash.KeptDirs()}
		if report.Links, err = sessions.Links(r.Store); err != nil {
			r.Store.Log().Warn("cannot list the projects", "error", err)
		}
		if c.Bool("json") {
			printJSON(report)
		} else {
			printStatus(report)
		}
		if len(report.Problems) > 0 {
			return errReported
		}
		return nil
	}),
}

func printStatus(s statusReport) {
	var t table
	t.add("Store", s.Store)
	t.add("Trash", amount(s.Trash.Files, s.Trash.Stored))
	for _, dir := range s.Kept {
		t.add("Kept", dir.Path+": "+amount(dir.Files, dir.Stored)+" that an agent's cleanup removed")
	}
	for _, link := range s.Links {
		t.add("Warning", "sessions/"+link+": "+sessions.LinkAdvice)
	}
	if len(s.Mounts) == 0 {
		t.add("Mount", "none")
	}
	for _, m := range s.Mounts {
		t.add("Mount", describeMount(m))
		t.add("Service", cmp.Or(m.Service, "none, so nothing mounts it at login"))
	}
	for _, d := range s.Directories {
		t.add(describeDirectory(d))
	}
	for _, m := range s.Mounts {
		for _, warning := range m.Warnings[max(0, len(m.Warnings)-shownWarnings):] {
			t.add("Warning", describeWarning(warning))
		}
	}
	printRaw(t.String())
	for i, p := range s.Problems {
		if i == 0 {
			printLine("")
		}
		printLine("%s", p.What)
		if i+1 == len(s.Problems) || s.Problems[i+1].Run != p.Run {
			printLine("Run: %s", p.Run)
		}
	}
}

func describeMount(m service.MountStatus) string {
	text := fmt.Sprintf("%s: %s", m.Mountpoint, m.State)
	if m.ReadOnly {
		text += ", read-only"
	}
	if m.Pid != 0 {
		text += fmt.Sprintf(", process %d, version %s", m.Pid, m.Version)
	}
	if m.State == service.Serving && m.Version != version() {
		text += " ('agentfs restart' changes to " + version() + ")"
	}
	return text
}

func describeDirectory(d service.DirectoryStatus) (label, text string) {
	text = fmt.Sprintf("%s as files/%s: ", d.Path, d.Name)
	if d.Name == "" {
		text = d.Path + " into sessions/: "
	}
	switch {
	case d.Kind == adopt.Followed && d.Served:
		return "Followed", text + "kept current"
	case d.Kind == adopt.Followed:
		return "Followed", text + "no mount keeps it current"
	case d.Served:
		text += string(d.Kind) + ", served"
	default:
		text += string(d.Kind) + ", not served"
	}
	if d.WaitingFiles > 0 {
		text += ", " + amount(d.WaitingFiles, d.WaitingBytes) + " waiting to be merged"
	}
	return "Adopted", text
}

// describeWarning puts a JSON record of the log on one line.
func describeWarning(record []byte) string {
	var words []string
	gjson.ParseBytes(record).ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "level":
		case "time":
			words = append(words, value.Time().Local().Format("2006-01-02 15:04:05"))
		case "msg":
			words = append(words, value.Str)
		default:
			words = append(words, key.Str+"="+value.Raw)
		}
		return true
	})
	return strings.Join(words, " ")
}
