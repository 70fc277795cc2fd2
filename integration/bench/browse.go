package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A tool is a command that runs in a volume's root, and prints want lines that start with prefix.
type tool struct {
	argv   []string
	prefix string
	want   int
}

func (t tool) run(v *volume) (time.Duration, error) {
	cmd := v.lab.command(t.argv[0], t.argv[1:]...)
	cmd.Dir = v.root
	return lines(cmd, t.prefix, t.want)
}

func (t tool) warmUp(v *volume) error {
	_, err := t.run(v)
	return err
}

func (l *lab) toolRow(name, label string, files int, t tool, prepare func(*volume) error) *row {
	return &row{name: name, label: label, unit: total, work: files, files: files, trials: trials(l.browsable(), prepare, t.run)}
}

// firstAndAgain times a tool straight after mounting, and after it has run once. ready
// makes sure that its files exist.
func (l *lab) firstAndAgain(name, label string, files int, t tool, ready func(*volume) error) []*row {
	return []*row{
		l.toolRow(name+"-first", label+", first after mounting", files, t, func(v *volume) error { return errors.Join(ready(v), v.remount()) }),
		l.toolRow(name+"-again", label+", again", files, t, func(v *volume) error { return errors.Join(ready(v), t.warmUp(v)) }),
	}
}

var browsing = experiment{
	[]string{"history-ls-first", "history-ls-again", "history-rg-first", "history-rg-again", "files-rg-first", "files-rg-again"},
	func(l *lab) error {
		c, err := l.importCorpus(l.scaled(300*mb), func(*author) int { return mb })
		if err != nil {
			return err
		}
		v := l.volumes[0]
		if err := errors.Join(os.MkdirAll(v.root, 0o700), v.remount()); err != nil {
			return err
		}
		pages := filepath.Join(l.dir, "pages")
		if err := os.CopyFS(pages, os.DirFS(v.path("history"))); err != nil { // which also builds the cache
			return err
		}
		for _, peer := range l.browsable()[1:] {
			err := errors.Join(peer.reset(), os.CopyFS(peer.seedPath("history"), os.DirFS(pages)), os.CopyFS(peer.seedPath("files/corpus"), os.DirFS(c.dir)))
			if err != nil {
				return err
			}
		}
		pageBytes, err := allocated(pages)
		if err != nil {
			return err
		}
		letIdle()
		ofPages := fmt.Sprintf("%d pages, %s in all", c.count, showSize(pageBytes))
		ofTranscripts := fmt.Sprintf("%d compressed transcripts, %s in all", c.count, showSize(c.bytes))
		rg := func(dir string) tool { return tool{[]string{"rg", "-l", rareWord, dir}, "", c.rare} }
		ready := func(*volume) error { return nil }
		err = l.measure(slices.Concat(
			l.firstAndAgain("history-ls", "`ls -lR` of "+ofPages, c.count, tool{[]string{"ls", "-lR", "history"}, "-", c.count}, ready),
			l.firstAndAgain("history-rg", "`rg` over "+ofPages, c.count, rg("history"), ready),
			l.firstAndAgain("files-rg", "`rg` over "+ofTranscripts, c.count, rg("files"), ready),
		)...)
		if err != nil {
			return err
		}
		return l.idleUse(v)
	},
}

func (l *lab) idleUse(v *volume) error {
	const rest = 5 * time.Second
	time.Sleep(3 * time.Second)
	before, errBefore := processorTicks(v.daemon.Process.Pid)
	time.Sleep(rest)
	after, errAfter := processorTicks(v.daemon.Process.Pid)
	l.figures = append(l.figures, figure{fmt.Sprint("Processor time of the mount after browsing, in ", rest), fmt.Sprint(10*(after-before), " ms")})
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
