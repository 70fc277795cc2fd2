package main

import (
	"fmt"
	"log/slog"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"agentfs/core/repo"
	"agentfs/core/store"
	"agentfs/fs"
)

func storeFlag() *cli.StringFlag {
	return &cli.StringFlag{
		Name:        "store",
		Usage:       "use the store in `DIR`",
		DefaultText: "$AGENTFS_STORE, else $XDG_DATA_HOME/agentfs, else ~/.local/share/agentfs",
		TakesFile:   true,
	}
}

// ignoredStoreFlag is for commands that use no store, so that an alias for
// `agentfs --store DIR` works with them too.
func ignoredStoreFlag() cli.Flag { return &cli.StringFlag{Name: "store", Hidden: true} }

// storeDir returns the directory that --store or the environment names.
func storeDir(c *cli.Context) (dir string, err error) {
	if !c.IsSet("store") {
		dir, err = store.DefaultDir()
	} else if dir = c.String("store"); dir == "" { // an unset shell variable must not mean the default store
		err = usageErrorf("--store is empty")
	}
	if err != nil {
		return "", err
	}
	// A mount has blobs/ and sessions/ too, but nothing in it names a blob.
	if mount, err := fs.Lookup(dir); err == nil {
		return "", fmt.Errorf("%s is a mountpoint, not a store: its store is %s", dir, mount.Store)
	}
	return dir, nil
}

// openRepo opens the command's store, which must exist.
func openRepo(c *cli.Context, opts store.Options) (*repo.Repo, error) {
	dir, err := storeDir(c)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("no store: %w\n'agentfs import' or 'agentfs mount' makes one, and --store names another", err)
	}
	isPart := func(e os.DirEntry) bool { return slices.Contains([]string{".agentfs", "blobs", "sessions"}, e.Name()) }
	if len(entries) > 0 && !slices.ContainsFunc(entries, isPart) {
		return nil, fmt.Errorf("%s is not a store: it has neither sessions/ nor blobs/", dir)
	}
	opts.Log = warnings()
	return repo.Open(dir, opts)
}

// createRepo opens the command's store for writing, and creates what it lacks.
func createRepo(c *cli.Context) (*repo.Repo, error) {
	dir, err := storeDir(c)
	if err != nil {
		return nil, err
	}
	return repo.Open(dir, store.Options{Log: warnings()})
}

// warnings logs to standard error.
func warnings() *slog.Logger {
	withoutTime := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn, ReplaceAttr: withoutTime}))
}
