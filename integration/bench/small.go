package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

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

// smallFiles measures what each file costs, whatever is in it.
var smallFiles = experiment{
	[]string{"small-cp", "small-ls-first", "small-ls-again", "small-rg-first", "small-rg-again", "small-rm"},
	func(l *lab) error {
		count, source := l.scaled(5000), filepath.Join(l.dir, "source")
		hits, err := writeSmallTranscripts(source, count)
		if err != nil {
			return err
		}
		cp, ls := tool{[]string{"cp", "-r", source, smallTree}, "", 0}, tool{[]string{"ls", "-lR", smallTree}, "-", count}
		rg, rm := tool{[]string{"rg", "-l", needle, smallTree}, "", hits}, tool{[]string{"rm", "-rv", smallTree}, "removed '", count}
		idle := map[*volume]bool{} // whose tree is there, and has been left alone
		empty := func(v *volume) error {
			delete(idle, v)
			return v.reset("files")
		}
		ready := func(v *volume) (err error) {
			if _, missing := os.Stat(v.path(smallTree)); missing != nil {
				err = errors.Join(empty(v), cp.warmUp(v))
			}
			if !idle[v] && v.who == agentfs {
				letIdle()
			}
			idle[v] = true
			return err
		}
		what := humanize.Comma(int64(count)) + " transcripts of 4 kB"
		return l.measure(slices.Concat(
			[]*row{l.toolRow("small-cp", "files/: `cp -r` "+what, count, cp, empty)},
			l.firstAndAgain("small-ls", "`ls -lR` of "+what, count, ls, ready),
			l.firstAndAgain("small-rg", "`rg` over "+what, count, rg, ready),
			[]*row{l.toolRow("small-rm", "`rm -r` "+what+", straight after `rg`", count, rm, func(v *volume) error {
				return errors.Join(ready(v), rg.warmUp(v))
			})},
		)...)
	},
}
