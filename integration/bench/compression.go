package main

import (
	"bytes"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"
)

const (
	plainFile  = "files/plain.jsonl"
	importName = "imported"
	packedFile = "files/" + importName + "/t.jsonl"

	readers = 200
)

// agentHistory is text that repeats itself as Claude Code's and Codex's does: each
// saves a tool's result twice, and reads the same files again.
func agentHistory(size int) func(*recorder) {
	return func(r *recorder) {
		g := newGenerator()
		var recent [256][]byte
		for n := 0; r.size < size; n++ {
			line, _ := g.entry(nil)
			if earlier := recent[g.IntN(len(recent))]; earlier != nil && g.chance(.3) {
				line = append(g.begin(nil, "message"), earlier[bytes.Index(earlier, []byte(stamp))+len(stamp)+2:]...)
			}
			recent[n%len(recent)] = line
			r.add(line)
		}
	}
}

func (l *lab) agentfs(v *volume, args ...string) error {
	cmd := l.command(l.binary, append([]string{"--store", v.backing}, args...)...)
	cmd.Env = append(cmd.Env, "XDG_STATE_HOME="+v.backing+".state")
	_, err := output(cmd)
	return err
}

func ours(do trial) map[contestant]trial { return map[contestant]trial{agentfs: do} }

var compression = experiment{[]string{"zstd-import", "zstd-plain", "zstd-read", "zstd-stat", "zstd-seek", "zstd-disk"}, func(l *lab) error {
	in, err := l.generate(agentHistory(l.scaled(transcriptSize)))
	if err != nil {
		return err
	}
	v, whole, source := l.volumes[0], content{in.bytes}, filepath.Join(l.dir, "source")
	if err := errors.Join(os.Mkdir(source, 0o700), os.Link(in.path, filepath.Join(source, "t.jsonl"))); err != nil {
		return err
	}
	importing := func() (time.Duration, error) {
		if err := errors.Join(v.wipe(), os.RemoveAll(v.backing+".state"), os.MkdirAll(v.root, 0o700)); err != nil {
			return 0, err
		}
		settle()
		start := time.Now()
		err := l.agentfs(v, "import", "--as", importName, source)
		return time.Since(start), err
	}
	what := "a " + showSize(len(in.bytes)) + " text transcript"
	err = l.measure(&row{name: "zstd-import", label: "Import " + what, work: len(in.bytes), trials: ours(importing)})
	if err == nil && !l.only.MatchString("zstd-import") {
		_, err = importing()
	}
	if err == nil && l.only.MatchString("zstd-disk") {
		err = l.compressedDisk(v, in, what)
	}
	if err = errors.Join(err, v.remount(), v.seed(plainFile, whole)); err != nil {
		return err
	}

	letIdle()
	afterMounting := func(do func(*volume) (time.Duration, error)) map[contestant]trial {
		return trials([]*volume{v}, (*volume).remount, do)
	}
	plain := &row{
		name: "zstd-plain", label: "Read it uncompressed, first after mounting", work: len(in.bytes),
		trials: afterMounting(func(v *volume) (time.Duration, error) { return v.read(v.path(plainFile), whole) }),
	}
	read := &row{
		name: "zstd-read", label: "Read it compressed, first after mounting", work: len(in.bytes),
		trials: afterMounting(func(v *volume) (time.Duration, error) { return v.read(v.path(packedFile), whole) }),
	}
	stat := &row{name: "zstd-stat", label: "`stat` it, first after mounting", unit: latency, work: 1, trials: afterMounting(func(v *volume) (time.Duration, error) {
		start := time.Now()
		info, err := os.Stat(v.path(packedFile))
		if err == nil && info.Size() != int64(len(in.bytes)) {
			err = fmt.Errorf("it has %d bytes", info.Size())
		}
		return time.Since(start), err
	})}
	places := rand.New(rand.NewPCG(1, 3))
	seek := &row{
		name: "zstd-seek", label: "Open it and read 4 KiB from anywhere, first after mounting", unit: latency, work: 1,
		trials: afterMounting(func(v *volume) (time.Duration, error) {
			return readRange(v.path(packedFile), in.bytes, places.IntN(len(in.bytes)-4096), 4096)
		}),
	}
	return l.measure(plain, read, stat, seek)
}}

// readRange times from open until the bytes are there, and checks them.
func readRange(path string, want []byte, off, size int) (time.Duration, error) {
	got, start := make([]byte, size), time.Now()
	f, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	_, err = f.ReadAt(got, int64(off))
	elapsed := time.Since(start)
	if err == nil && !bytes.Equal(got, want[off:off+size]) {
		err = fmt.Errorf("%s differs after byte %d", path, off)
	}
	return elapsed, err
}

func (l *lab) compressedDisk(v *volume, in *input, what string) error {
	log.Print("zstd-disk: disk used by ", what)
	theirs, err := l.compressed([]string{"zstd", "-3"}, in.path)
	if err != nil {
		return err
	}
	settle()
	used, err := allocated(filepath.Join(v.backing, ".agentfs", packedFile))
	l.figures = append(l.figures,
		figure{label: "Disk for " + what + " with `zstd -3`", value: showSize(theirs)},
		figure{"In agentfs's files/", showSize(used)},
	)
	return err
}

// manyReaders has each reader in a file of its own, so that no frame serves two.
var manyReaders = experiment{[]string{"zstd-readers"}, func(l *lab) error {
	in, err := l.generate(agentHistory(l.scaled(4 * mb)))
	if err != nil {
		return err
	}
	v := l.volumes[0]
	name := func(n int) string { return fmt.Sprintf("files/%d.jsonl", n) }
	err = v.reset()
	for n := 0; n < readers && err == nil; n++ {
		err = v.seed(name(n), content{in.bytes})
	}
	if err = errors.Join(err, v.unmount(), l.agentfs(v, "compact")); err != nil {
		return err
	}
	letIdle()
	l.peak, l.ownLimit = 0, true
	all := func(v *volume) (time.Duration, error) {
		var group errgroup.Group
		start := time.Now()
		for n := range readers {
			group.Go(func() error { return reader{window: make([]byte, 2*chunk)}.check(v.path(name(n)), content{in.bytes}) })
		}
		err := group.Wait()
		return time.Since(start), errors.Join(err, v.notePeak())
	}
	return l.measure(&row{
		name: "zstd-readers", work: readers * len(in.bytes), trials: trials([]*volume{v}, (*volume).remount, all),
		label: fmt.Sprintf("%d readers at once, each of its own compressed transcript of %s", readers, showSize(len(in.bytes))),
	})
}}

var overwrites = experiment{[]string{"overwrite-few", "overwrite-many", "overwrite-read-few", "overwrite-read-many"}, func(l *lab) error {
	in, err := l.generate(agentHistory(l.scaled(50 * mb)))
	if err != nil {
		return err
	}
	v := l.volumes[0]
	patch := func(name string, count int) (want []byte, _ time.Duration, _ error) {
		want, places := bytes.Clone(in.bytes), rand.New(rand.NewPCG(1, 4))
		if err := v.seed(name, content{want}); err != nil {
			return nil, 0, err
		}
		f, err := os.OpenFile(v.path(name), os.O_WRONLY, 0)
		if err != nil {
			return nil, 0, err
		}
		defer f.Close()
		settle()
		start := time.Now()
		for n := 0; n < count && err == nil; n++ {
			off := places.IntN(len(want) - 8)
			_, err = f.WriteAt(want[off:off+copy(want[off:], "patched!")], int64(off))
		}
		return want, time.Since(start), err
	}
	if err := v.reset(); err != nil {
		return err
	}
	var writes, reads []*row
	for i, amount := range []string{"few", "many"} {
		count, name := l.scaled(10_000)*(1+9*i), "files/"+amount+".jsonl"
		want, _, err := patch(name, count)
		if err != nil {
			return err
		}
		writes = append(writes, &row{
			name: "overwrite-" + amount, label: humanize.Comma(int64(count)) + " scattered overwrites of 8 bytes", unit: total, work: count,
			trials: ours(func() (time.Duration, error) {
				want, elapsed, err := patch("files/timed.jsonl", count)
				return elapsed, errors.Join(err, v.check(v.path("files/timed.jsonl"), content{want}))
			}),
		})
		reads = append(reads, &row{
			name: "overwrite-read-" + amount, label: "The first read after " + humanize.Comma(int64(count)) + " and mounting", unit: total, work: count,
			trials: trials([]*volume{v}, (*volume).remount, func(v *volume) (time.Duration, error) { return readRange(v.path(name), want, 0, 4096) }),
		})
	}
	return l.measure(append(writes, reads...)...)
}}
