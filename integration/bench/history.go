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
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
)

var history = experiment{
	[]string{"search-first", "search-rare", "search-common", "search-phrase", "search-short", "history-ls", "history-rg"},
	func(l *lab) error {
		c, err := writeCorpus(filepath.Join(l.dir, "corpus"), l.scaled(500*mb))
		if err != nil {
			return err
		}
		v := l.volumes[0]
		if _, err := output(l.command(l.binary, "import", "--store", v.backing, c.dir)); err != nil {
			return err
		}
		if err := l.searches(c, v); err != nil || !l.only.MatchString("history-ls") && !l.only.MatchString("history-rg") {
			return err
		}
		return l.browsing(c, v)
	},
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
		goals: []goal{within(time.Duration(l.scaled(15000)) * time.Millisecond)},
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
		figure{"A first search's peak resident memory, over " + of, showSize(peak), verdict{"≤ 150 MB", showSize(peak), peak <= 150*mb}},
		figure{"The cache of history/ on disk", showSize(cached), ratio("≤ 0.1× the transcripts", float64(cached), float64(c.bytes), 10*cached <= c.bytes)})

	later := func(name, label, word string, goals ...goal) *row {
		out, _ := l.command("grep", "-rilF", word, c.dir).Output() // a failure gives a count that the search does not meet
		want := bytes.Count(out, []byte("\n"))
		r := &row{name: name, label: "A later search for " + label + "; the disk runs `grep -ricF`", unit: total, work: c.bytes, goals: append(goals, timeOf(disk, .5))}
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
		later("search-rare", "a rare word", rareWord, within(100*time.Millisecond)),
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

func (l *lab) browsing(c corpus, v *volume) error {
	volumes := l.browsable()
	err := os.MkdirAll(v.root, 0o700)
	if err = errors.Join(err, v.remount()); err != nil {
		return err
	}
	for _, peer := range volumes[1:] {
		if err := errors.Join(peer.reset(), os.CopyFS(peer.seedPath("history"), os.DirFS(v.path("history")))); err != nil {
			return err
		}
	}
	if len(volumes) > 1 {
		pages, err := diskUsageOf(volumes[1].seedPath("history"))
		if err != nil {
			return err
		}
		l.figures = append(l.figures, figure{label: "The pages of history/ as plain files", value: showSize(pages)})
	}
	newRow := func(name, label, prefix string, want int, argv ...string) *row {
		do := func(v *volume) (time.Duration, error) {
			cmd := l.command(argv[0], argv[1:]...)
			cmd.Dir = v.root
			return lines(cmd, prefix, want)
		}
		return &row{name: name, label: label + ", first after a remount", unit: total, work: c.bytes,
			trials: trials(volumes, (*volume).remount, do), goals: []goal{timeOf(bindfs, 1.5)}}
	}
	err = l.measure(
		newRow("history-ls", "`ls -lR history/`", "-", c.count, "ls", "-lR", "history"),
		newRow("history-rg", "`rg` over history/", "", c.rare, "rg", "-l", rareWord, "history"),
	)
	if err != nil {
		return err
	}
	const rest = 5 * time.Second
	time.Sleep(3 * time.Second)
	before, errBefore := processorTicks(v.daemon.Process.Pid)
	time.Sleep(rest)
	after, errAfter := processorTicks(v.daemon.Process.Pid)
	used := fmt.Sprint(10*(after-before), " ms")
	l.figures = append(l.figures, figure{fmt.Sprint("Processor time of the mount after that, in ", rest), used, verdict{"0", used, after == before}})
	return errors.Join(errBefore, errAfter)
}

// processorTicks are hundredths of a second.
func processorTicks(pid int) (int, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	user, errUser := strconv.Atoi(fields[11])
	system, errSystem := strconv.Atoi(fields[12])
	return user + system, errors.Join(errUser, errSystem)
}
