package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"
)

const (
	transcriptSize = 1000 * mb
	transcriptFile = "files/rollout.jsonl"
)

var filesTranscript = experiment{[]string{"files-write", "files-read", "files-disk"}, func(l *lab) error {
	shots := &screenshots{size: l.scaled(transcriptSize), shape: codexImage}
	in, err := l.generate(shots.fill)
	if err != nil {
		return err
	}
	whole := content{in.bytes}
	what := fmt.Sprintf("a %s transcript of %s images, %d distinct",
		showSize(shots.size), humanize.Comma(int64(shots.count)), min(shots.count, distinctScreenshots))
	err = l.measure(&row{
		name: "files-write", label: "files/: write " + what, work: len(in.bytes),
		trials: l.writing(transcriptFile, in, transcriptFile, whole),
	})
	if err == nil && l.only.MatchString("files-read") {
		r := &row{name: "files-read", label: "files/: read that transcript, first after mounting", work: len(in.bytes)}
		if r.trials, err = l.reading(transcriptFile, whole); err == nil {
			err = l.measure(r)
		}
	}
	if err != nil || !l.only.MatchString("files-disk") {
		return err
	}
	log.Print("files-disk: disk used by ", what)
	return l.diskUse(in, what, shots.essential)
}}

func (l *lab) diskUse(in *input, what string, essential int) error {
	v, whole := l.volumes[0], content{in.bytes}
	if err := errors.Join(v.reset(), v.seed(transcriptFile, whole)); err != nil {
		return err
	}
	if err := errors.Join(v.remount(), v.check(v.path(transcriptFile), whole), v.unmount()); err != nil {
		return err
	}
	settle()
	used, err := allocated(v.backing)
	if err != nil {
		return err
	}
	l.figures = append(l.figures,
		figure{label: "Disk for " + what + ": as it is", value: showSize(len(in.bytes))},
		figure{label: "Its text and its distinct images", value: showSize(essential)},
		figure{"In agentfs's files/, the whole store", showSize(used)},
	)
	if len(l.contestants) == 1 {
		return nil
	}
	compressors := []string{"gzip", "zstd", "zstd --long"}
	figures := make([]figure, len(compressors))
	var group errgroup.Group
	for i, command := range compressors {
		group.Go(func() error {
			size, err := l.compressed(strings.Fields(command), in.path)
			figures[i] = figure{label: "With `" + command + "`", value: showSize(size)}
			if errors.Is(err, exec.ErrNotFound) {
				figures[i].value, err = "missing: `apt install "+strings.Fields(command)[0]+"`", nil
			}
			return err
		})
	}
	err = group.Wait()
	l.figures = append(l.figures, figures...)
	return err
}

// allocated counts the blocks of everything under dir, as du does.
func allocated(dir string) (int, error) {
	blocks := map[uint64]int64{} // by inode
	err := filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			stat := info.Sys().(*syscall.Stat_t)
			blocks[stat.Ino] = stat.Blocks
		}
		return err
	})
	sum := 0
	for _, n := range blocks {
		sum += int(n) * 512
	}
	return sum, err
}

func (l *lab) compressed(argv []string, path string) (int, error) {
	cmd := l.command(argv[0], append(argv[1:], "-c", path)...)
	stdout, err := cmd.StdoutPipe()
	if err = errors.Join(err, cmd.Start()); err != nil {
		return 0, err
	}
	size, err := io.Copy(io.Discard, stdout)
	return int(size), errors.Join(err, cmd.Wait())
}
