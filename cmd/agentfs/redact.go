package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"agentfs/core/adopt"
	"agentfs/core/agents"
	"agentfs/core/history"
	"agentfs/core/redact"
	"agentfs/core/store"
	"agentfs/fs/service"
)

var redactCommand = &cli.Command{
	Name:  "redact",
	Usage: "find a secret in the store, and overwrite it",
	Description: describe("Reads the text from standard input or a hidden prompt, and lists the files that have it.\n"+
		"With --apply it is replaced by filler of the same length, also in the trash. That cannot be undone.",
		"agentfs redact", "agentfs redact --apply < leaked.pem"),
	Flags: []cli.Flag{&cli.BoolFlag{Name: "apply", Usage: "replace the text, and do not only list where it is"}},
	Before: func(c *cli.Context) error {
		if c.Args().Present() { // the usual message would repeat it
			return usageErrorf("redact reads the text from standard input: as an argument it stays in the shell's history")
		}
		return nil
	},
	Action: cancellable(redactStore),
}

func redactStore(c *cli.Context) error {
	apply := c.Bool("apply")
	r, err := openRepo(c, store.Options{ReadOnly: !apply, Maintenance: true})
	if err != nil {
		return err
	}
	defer r.Close()
	input, err := readSecret(c)
	if err != nil {
		return err
	}
	secret, err := redact.ParseSecret(input)
	if err != nil {
		return usageError{err}
	}
	waiting := reportWaitingWrites(r.Store.Path()) // first, or they could be merged behind the search
	findings, err := redact.Run(c.Context, r, secret, apply)
	if apply {
		err = errors.Join(err, history.ClearCache(r.Store.Path()))
	}
	places, files, failure := listFindings(findings)
	if err != nil {
		return err
	}
	failure = cmp.Or(failure, waiting)
	amount := plural(places, "place") + " in " + plural(files, "file")
	switch {
	case files > 0 && apply:
		printLine("Replaced the text at %s.", amount)
	case files > 0:
		printLine("Found the text at %s. To replace it, run this with --apply.", amount)
	case failure == nil:
		printLine("The text is not in the store.")
	}
	printLine("redact does not look outside the store. The text may also be in:")
	copies := copiesOutside(r.Store.Path())
	for _, path := range copies {
		printLine("  %s", secret.Mask(path))
	}
	printLine("  each agent's own files, such as ~/.claude/history.jsonl and ~/.codex/*.sqlite")
	printLine("  your backups: run redact on each, with --store")
	if len(copies) > 0 {
		printLine("Until you clean those directories too, import copies the text back from them: when an agent rewrites or")
		printLine("compresses its file, or to replace a removed or damaged copy. So does adopt.")
	}
	return failure
}

// reportWaitingWrites returns errReported if an adopted directory has writes that are not in the store yet.
func reportWaitingWrites(storeDir string) (failure error) {
	status, _ := service.ReadStatus(storeDir) // status reports what it cannot read
	for _, dir := range status.Directories {
		if dir.WaitingFiles > 0 {
			printNote("agentfs: the text may be in %s of %s, written while the mount was down: mount the store, and run redact again",
				plural(dir.WaitingFiles, "file"), dir.Path)
			failure = errReported
		}
	}
	return failure
}

// copiesOutside returns the directories that were imported, and those that adopt has set aside.
func copiesOutside(storeDir string) []string {
	paths := adopt.Copies(storeDir)
	entries, _ := agents.Registry() // status reports a damaged entry
	for _, e := range entries {
		if e.Store == store.RealPath(storeDir) && !e.Adopted {
			paths = append(paths, e.Path)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// listFindings returns the totals of the files that gave no error, and errReported if any did.
func listFindings(findings []redact.Finding) (places, files int, failure error) {
	for _, f := range findings {
		path := f.Path
		if strings.HasPrefix(path, ".agentfs/files/") {
			path = strings.TrimPrefix(path, ".agentfs/")
		}
		if f.Err != nil {
			printNote("agentfs: the text may remain in %s: %v", path, f.Err)
			failure = errReported
			continue
		}
		places, files = places+f.Count, files+1
		printLine("%5d  %s", f.Count, path)
		if f.Repaired != "" {
			printLine("       It was damaged, and had to be repaired: %s.", f.Repaired)
		}
	}
	return places, files, failure
}

// readSecret returns when the command is cancelled, with the terminal's echo on again.
func readSecret(c *cli.Context) ([]byte, error) {
	read := func() ([]byte, error) { return io.ReadAll(io.LimitReader(os.Stdin, redact.MaxSize+1)) }
	if fd := int(os.Stdin.Fd()); term.IsTerminal(fd) {
		state, err := term.GetState(fd)
		if err != nil {
			return nil, err
		}
		fmt.Fprint(os.Stderr, "Text to redact (one line, not shown): ")
		defer fmt.Fprintln(os.Stderr)
		defer func() { _ = term.Restore(fd, state) }()
		read = func() ([]byte, error) { return term.ReadPassword(fd) }
	}
	var input []byte
	done := make(chan error, 1)
	go func() {
		var err error
		input, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return input, err
	case <-c.Done():
		return nil, c.Err()
	}
}
