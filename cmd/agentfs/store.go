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

const defaultStoreHelp = "$AGENTFS_STORE, else $XDG_DATA_HOME/agentfs, else ~/.local/share/agentfs"

func storeFlag(defaultText string) cli.Flag {
	return &cli.StringFlag{Name: "store", Usage: "use the store in `DIR`", DefaultText: defaultText, TakesFile: true}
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
	// A mount has blobs/ and sessions/ too, but no file in it refers to a blob.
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

// useRepo calls use with the command's store, which must exist, and closes that afterwards.
func useRepo(c *cli.Context, opts store.Options, use func(*repo.Repo) error) error {
	r, err := openRepo(c, opts)
	if err != nil {
		return err
	}
	defer r.Close()
	return use(r)
}

// withRepo is useRepo for the whole of a command.
func withRepo(opts store.Options, action func(*cli.Context, *repo.Repo) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		return useRepo(c, opts, func(r *repo.Repo) error { return action(c, r) })
	}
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
