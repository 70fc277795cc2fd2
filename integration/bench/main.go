// Command bench measures agentfs through a real mount, beside the plain disk,
// bindfs, gocryptfs, a go-fuse mount that does no work and oh-my-pi's own
// storage code. It prints Markdown. It fails if a result's bytes are wrong.
// It runs on Linux, from within the source tree.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"agentfs/integration/internal/agents"
)

type contestant string

const (
	agentfs   contestant = "agentfs"
	disk      contestant = "disk"
	bindfs    contestant = "bindfs"
	gocryptfs contestant = "gocryptfs"
	idle      contestant = "go-fuse"
	ohMyPi    contestant = "oh-my-pi"
)

var everyone = []contestant{agentfs, disk, bindfs, gocryptfs, idle, ohMyPi}

var experiments = []experiment{
	writeSession("write-text", textKind),
	writeSession("write-images", imageKind),
	writeSession("write-repeats", repeatsKind),
	readSession("read-text", textKind),
	readSession("read-images", imageKind),
	rereadBlobs("blob-large", false),
	rereadBlobs("blob-images", true),
	spill("spill-plain", false),
	spill("spill-colour", true),
	appendLines,
	reopening.experiment(),
	manySessions,
	jsonValues,
	mounting,
	filesTranscript,
	smallFiles,
	compression,
	manyReaders,
	overwrites,
	following.experiment(),
	searching,
	browsing,
}

// A bench is one run.
type bench struct {
	only        *regexp.Regexp
	rounds      int
	scale       float64
	install     bool
	contestants []contestant
	missing     map[contestant]string // how to get each

	dir, binary, self string
	omp               agents.Installation
	window            []byte
	peak              int // agentfs's, in bytes
	countingFailed    error
}

const serveIdleFlag = "serve-idle"

func main() {
	log.SetFlags(log.Ltime)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	b := &bench{only: regexp.MustCompile(""), contestants: slices.Clone(everyone), missing: map[contestant]string{}}
	var names []string
	for _, e := range experiments {
		names = append(names, e.rows...)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	flag.Func("only", "run the rows that match this `regexp`: "+strings.Join(names, ", "), func(s string) (err error) {
		b.only, err = regexp.Compile(s)
		return err
	})
	flag.Func("peers", fmt.Sprintf("a comma-separated `list` from %v, or none (default all)", everyone[1:]), b.setPeers)
	flag.IntVar(&b.rounds, "rounds", 3, "timed rounds, after one that warms up")
	flag.Float64Var(&b.scale, "scale", 0.2, "multiply the sizes by this")
	flag.BoolVar(&b.install, "install", false, "install oh-my-pi and bun from npm into the user's cache directory (1.5 GB)")
	// Not the temporary directory, which is often in memory.
	parent := flag.String("dir", filepath.Join(cache, "agentfs"), "a `directory` on the disk to measure")
	idleAt := flag.String(serveIdleFlag, "", "only serve the go-fuse mount that does no work, at this `mountpoint`")
	flag.Parse()
	switch {
	case *idleAt != "":
		return serveIdle(*idleAt)
	case runtime.GOOS != "linux":
		return errors.New("the benchmark runs on Linux only")
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q: choose rows with -only", flag.Arg(0))
	case b.rounds < 1 || !(b.scale >= 0.01):
		return errors.New("-rounds must be at least 1, and -scale at least 0.01")
	case !slices.ContainsFunc(names, b.only.MatchString):
		return fmt.Errorf("-only matches none of %s", strings.Join(names, ", "))
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if *parent, err = filepath.Abs(*parent); err != nil {
		return err
	}
	if err := os.MkdirAll(*parent, 0o700); err != nil {
		return err
	}
	if b.dir, err = os.MkdirTemp(*parent, "bench"); err != nil {
		return err
	}
	if err = b.prepare(ctx); err == nil {
		err = b.run(ctx)
	}
	return errors.Join(err, os.RemoveAll(b.dir))
}

func (b *bench) setPeers(list string) error {
	names := strings.Split(list, ",")
	for _, name := range names {
		if name != "none" && !slices.Contains(everyone, contestant(name)) {
			return fmt.Errorf("no peer is called %q", name)
		}
	}
	b.contestants = slices.DeleteFunc(slices.Clone(everyone), func(who contestant) bool {
		return who != agentfs && !slices.Contains(names, string(who))
	})
	return nil
}

// prepare builds agentfs and finds the peers.
func (b *bench) prepare(ctx context.Context) (err error) {
	if b.self, err = os.Executable(); err != nil {
		return err
	}
	b.binary, b.window = filepath.Join(b.dir, "agentfs"), newWindow()
	if _, err := output(exec.CommandContext(ctx, "go", "build", "-o", b.binary, "agentfs/cmd/agentfs")); err != nil {
		return err
	}
	if b.install {
		if _, err := agents.OhMyPi.Install(ctx); err != nil {
			return err
		}
	}
	b.contestants = slices.DeleteFunc(b.contestants, func(who contestant) bool {
		var err error
		hint := "apt install " + string(who)
		switch who {
		case bindfs, gocryptfs:
			_, err = exec.LookPath(string(who))
		case ohMyPi:
			b.omp, err = agents.OhMyPi.Find()
			hint = "make bench BENCHFLAGS=-install"
		default:
		}
		if err != nil {
			b.missing[who] = hint
		}
		return err != nil
	})
	return nil
}

// run reports the rows that worked even if others fail.
func (b *bench) run(ctx context.Context) (failures error) {
	var found results
	before := readProcessorTime()
	for _, e := range experiments {
		if !slices.ContainsFunc(e.rows, b.only.MatchString) {
			continue
		}
		got, err := b.conduct(ctx, e)
		if ctx.Err() != nil {
			return errors.New("interrupted")
		}
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%v failed: %w", e.rows, err))
		}
		found = results{append(found.rows, got.rows...), append(found.figures, got.figures...)}
	}
	var r report
	r.paragraph("%s. Each time is the median of %d rounds, after one to warm up. "+
		"A peer other than the disk stops once its rounds in a row have taken %v. %s",
		hardware(b.dir), b.rounds, enough, readProcessorTime().stolenSince(before))
	b.comparison(&r, found)
	r.paragraph("go-fuse is a mount that does no work. oh-my-pi is %s, in its own process.", agents.OhMyPi)
	_, err := os.Stdout.WriteString(r.String())
	return errors.Join(failures, err)
}
