package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
)

const smallTree = "files/tree"

// writeSmallTranscripts puts count transcripts of 4 kB into 50 directories. One
// in a hundred has the needle in it.
func writeSmallTranscripts(dir string, count int) (hits int, _ error) {
	g := newGenerator()
	for i := range count {
		text := slices.Concat(g.kibLine(), g.kibLine(), g.kibLine(), g.kibLine())
		if i%100 == 0 {
			text, hits = fmt.Appendf(text, "{\"label\":%q}\n", needle), hits+1
		}
		name := filepath.Join(dir, fmt.Sprintf("project-%d/%08x.jsonl", i%50, i))
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, text, 0o600)); err != nil {
			return 0, err
		}
	}
	return hits, nil
}

// smallFiles measures what each file costs, whatever is in it. In each round the
// first row makes the tree and the last removes it, so the four run together.
var smallFiles = experiment{[]string{"small-files"}, func(l *lab) error {
	count, source := l.scaled(5000), filepath.Join(l.dir, "source")
	hits, err := writeSmallTranscripts(source, count)
	if err != nil {
		return err
	}
	volumes := l.browsable()
	newRow := func(label string, prepare func(*volume) error, prefix string, want int, argv ...string) *row {
		do := func(v *volume) (time.Duration, error) {
			cmd := l.command(argv[0], argv[1:]...)
			cmd.Dir = v.root
			return lines(cmd, prefix, want)
		}
		return &row{
			name: "small-files", label: fmt.Sprintf("files/: %s %s transcripts of 4 kB", label, humanize.Comma(int64(count))),
			unit: total, work: count, trials: trials(volumes, prepare, do), goals: []goal{timeOf(bindfs, 1.25)},
		}
	}
	return l.measure(
		newRow("`cp -r`", func(v *volume) error { return v.reset("files") }, "", 0, "cp", "-r", source, smallTree),
		newRow("`ls -lR` of", (*volume).remount, "-", count, "ls", "-lR", smallTree),
		newRow("`rg` over", (*volume).remount, "", hits, "rg", "-l", needle, smallTree),
		newRow("`rm -r`", (*volume).remount, "removed '", count, "rm", "-rv", smallTree),
	)
}}
