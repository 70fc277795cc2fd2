package main

import (
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/urfave/cli/v2"

	"agentfs/core/adopt"
	"agentfs/core/history"
	"agentfs/core/repo"
	"agentfs/core/store"
	"agentfs/fs"
)

func newHistory(r *repo.Repo) *history.Tree {
	return history.Open(r, history.Options{CacheDir: history.CacheDir(r.Store.Path())})
}

// openHistory opens the conversations of the command's store, which must exist, and
// imports what is new in followed sources.
func openHistory(c *cli.Context) (_ *history.Tree, done func(), _ error) {
	r, err := openRepo(c, store.Options{ReadOnly: true})
	if err != nil {
		return nil, nil, err
	}
	tree := currentHistory(c, r)
	return tree, func() {
		tree.Close()
		_ = r.Close()
	}, nil
}

// currentHistory is newHistory, after importing what is new in followed sources.
func currentHistory(c *cli.Context, r *repo.Repo) *history.Tree {
	if err := adopt.CatchUp(c.Context, r.Store.Path(), r.Store.Log()); err != nil {
		r.Store.Log().Warn("what is newest in a followed source may be missing", "cause", err)
	}
	return newHistory(r)
}

// withConversation calls use with the conversation that the first argument names.
func withConversation(c *cli.Context, opts store.Options, use func(*repo.Repo, *history.Conversation) error) error {
	return useRepo(c, opts, func(r *repo.Repo) error {
		tree := currentHistory(c, r)
		defer tree.Close()
		found, err := tree.Resolve(c.Context, pagePath(c, c.Args().First()))
		if err != nil {
			return err
		}
		return use(r, found)
	})
}

// pagePath returns the path from history/ of a page that name gives in chat/, or from
// the root as search prints it. It leaves any other name alone.
func pagePath(c *cli.Context, name string) string {
	if !strings.HasSuffix(name, ".md") {
		return name
	}
	if mountpoint := liveMountpoint(c); mountpoint != "" {
		name = strings.TrimPrefix(name, mountpoint+"/")
	}
	if rest, ok := strings.CutPrefix(name, "chat/"); ok {
		return "history/" + rest
	}
	return name
}

// liveMountpoint returns where the command's store is mounted, or "".
func liveMountpoint(c *cli.Context) string {
	dir, _ := storeDir(c)       // the store has been opened
	mounts, _ := fs.Mounts(dir) // without the mount table, paths stay relative
	for _, mount := range mounts {
		if mount.Live {
			return mount.Mountpoint
		}
	}
	return ""
}

// renderProgress shows the progress of rendering that lasts over a second, until end is called.
func renderProgress() (_ history.Progress, end func()) {
	meter := &byteMeter{label: "Reading what is new", quietUntil: time.Now().Add(time.Second), logs: true}
	// Rendering holds large buffers, and by default the heap grows to twice those.
	saveMemory := sync.OnceFunc(func() { debug.SetGCPercent(50) })
	return func(done, total int64) {
		saveMemory()
		meter.show(done, total)
	}, meter.end
}

// warnIncomplete names the conversations that could not be read whole.
func warnIncomplete(conversations ...*history.Conversation) {
	for _, conversation := range conversations {
		if cause := conversation.Incomplete(); cause != "" {
			printNote("agentfs: cannot read all of %s: %s", conversation.Transcript, cause)
		}
	}
}
