package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
)

var searching = experiment{[]string{"search-first", "search-rare", "search-common", "search-phrase", "search-short"}, func(l *lab) error {
	c, err := l.importCorpus(l.scaled(500*mb), realLength)
	if err != nil {
		return err
	}
	return l.searches(c, l.volumes[0])
}}

// importCorpus writes a corpus, and imports it into agentfs's store as files/corpus.
func (l *lab) importCorpus(size int, length func(*author) int) (corpus, error) {
	c, err := writeCorpus(filepath.Join(l.dir, "corpus"), size, length)
	if err == nil {
		_, err = output(l.command(l.binary, "import", "--store", l.volumes[0].backing, "--as", "corpus", c.dir))
	}
	return c, err
}

// lines times a command, and counts the lines of its output that start with prefix.
func lines(cmd *exec.Cmd, prefix string, want int) (time.Duration, error) {
	start := time.Now()
	out, err := cmd.Output()
	elapsed := time.Since(start)
	if want == 0 && cmd.ProcessState != nil && cmd.ProcessState.ExitCode() == 1 {
		err = nil
	}
	got := 0
	for line := range bytes.Lines(out) {
		if bytes.HasPrefix(line, []byte(prefix)) {
			got++
		}
	}
	if err == nil && got != want {
		err = fmt.Errorf("%s found %d, not %d", cmd, got, want)
	}
	return elapsed, err
}

func (l *lab) searches(c corpus, v *volume) error {
	command := func(word string) *exec.Cmd { return l.command(l.binary, "search", "--store", v.backing, word) }
	search := func(want int, word string) (time.Duration, error) {
		return lines(command(word), "  page:", min(want, 10))
	}
	of := fmt.Sprintf("%s in %s transcripts", showSize(c.bytes), humanize.Comma(int64(c.count)))
	err := l.measure(&row{
		name: "search-first", label: "`agentfs search` with no cache, over " + of, unit: total, work: c.bytes,
		trials: trials([]*volume{v}, func(*volume) error { return os.RemoveAll(l.cacheDir()) },
			func(*volume) (time.Duration, error) { return search(c.rare, rareWord) }),
	})
	if err != nil {
		return err
	}
	if err := os.RemoveAll(l.cacheDir()); err != nil {
		return err
	}
	peak, err := peakOf(command(rareWord))
	if err != nil {
		return err
	}
	cached, err := diskUsageOf(l.cacheDir())
	l.figures = append(l.figures,
		figure{"A first search's peak resident memory, over " + of, showSize(peak)},
		figure{"The cache of history/ on disk", showSize(cached)})

	later := func(name, label, word string) *row {
		out, _ := l.command("grep", "-rilF", word, c.dir).Output() // a failure gives a count that the search does not meet
		want := bytes.Count(out, []byte("\n"))
		r := &row{name: name, label: "A later search for " + label + "; the disk runs `grep -ricF`", unit: total, work: c.bytes}
		r.trials = map[contestant]trial{
			agentfs: func() (time.Duration, error) { return search(want, word) },
			disk:    func() (time.Duration, error) { return lines(l.command("grep", "-ricF", word, c.dir), "", c.count) },
		}
		if want == 0 {
			r.trials[disk] = func() (time.Duration, error) { return lines(l.command("grep", "-riF", word, c.dir), "", 0) }
		}
		return r
	}
	return errors.Join(err, l.measure(
		later("search-rare", "a rare word", rareWord),
		later("search-common", "a word that all have", "return"),
		later("search-phrase", "a phrase of common words", "await async function"),
		later("search-short", "three characters that none has, so that all text is read", "q~z"),
	))
}

// peakOf runs a command and returns its resident memory. Its rusage would include
// what this process had when it started the command.
func peakOf(cmd *exec.Cmd) (peak int, _ error) {
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	for ; ; time.Sleep(2 * time.Millisecond) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
		match := highWaterMark.FindSubmatch(status)
		if match == nil { // it has ended
			return peak, cmd.Wait()
		}
		kib, _ := strconv.Atoi(string(match[1])) // digits
		peak = kib << 10
	}
}

// diskUsageOf counts whole blocks.
func diskUsageOf(dir string) (sum int, err error) {
	err = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			sum += int(info.Sys().(*syscall.Stat_t).Blocks) * 512
		}
		return err
	})
	return sum, err
}
