package adopt

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"agentfs/core/files"
	"agentfs/core/store"
)

const (
	followInterval = time.Hour
	// followPause is the least time between two passes, however much history is used.
	followPause = time.Second
)

// Unfollow ends the following of what some arguments of import stand for, also if
// that is gone, or with none of everything. It returns the paths that were followed.
func Unfollow(storeDir string, args []string) (paths []string, err error) {
	all, err := followed(storeDir)
	for _, e := range all {
		names := func(arg string) bool {
			if _, isAgent := agentNamed(arg); isAgent || arg == "" {
				return isAgent && e.Agent == arg
			}
			return e.Path == realPath(arg) || e.Agent != "" && filepath.Dir(e.Path) == realPath(arg)
		}
		if len(args) == 0 || slices.ContainsFunc(args, names) {
			e.Followed, paths = false, append(paths, e.Path)
			err = errors.Join(err, e.save())
		}
	}
	slices.Sort(paths)
	return paths, err
}

func followed(storeDir string) ([]entry, error) {
	all, err := entries()
	storeDir = realPath(storeDir)
	return slices.DeleteFunc(all, func(e entry) bool {
		if !e.Followed || e.Store != storeDir {
			return true
		}
		_, adopted := e.adoptedInto(storeDir)
		return adopted
	}), err
}

// CatchUp imports what is new in a store's followed sources. It opens the store
// only if there are any.
func CatchUp(ctx context.Context, storeDir string, log *slog.Logger) error {
	if all, err := followed(storeDir); len(all) == 0 {
		return err
	}
	st, tree, err := openTree(storeDir, false)
	if err != nil {
		return err
	}
	defer st.Close()
	return catchUp(ctx, st, tree, log)
}

func catchUp(ctx context.Context, st *store.Store, tree *files.Tree, log *slog.Logger) error {
	all, err := followed(st.Path())
	// What is left out was said when the user asked to follow.
	quiet := ImportOptions{Options: Options{Progress: func(int64, int64) {}, Warn: func(string) {}}}
	for _, e := range all {
		result, importErr := e.runImport(ctx, st, tree, quiet)
		for _, name := range result.Diverged {
			log.Warn("a followed file has diverged from the store's, so both are kept", "path", "files/"+name)
		}
		if importErr != nil {
			err = errors.Join(err, fmt.Errorf("following %s: %w", e.Path, importErr))
		}
	}
	return err
}

// Follower keeps the followed sources of a mounted store current.
type Follower struct {
	st     *store.Store
	tree   *files.Tree
	wanted chan struct{}

	mu sync.Mutex // guards passed
	// passed is closed when the next pass has ended, and stays so during the pause after it.
	passed chan struct{}
}

// NewFollower returns a Follower that does nothing until Run is called.
func NewFollower(st *store.Store, tree *files.Tree) *Follower {
	return &Follower{st: st, tree: tree, wanted: make(chan struct{}, 1), passed: make(chan struct{})}
}

// Run imports now, then hourly and after a Refresh, until ctx ends.
func (f *Follower) Run(ctx context.Context) {
	var problems problemLog
	for {
		began := time.Now()
		if err := catchUp(ctx, f.st, f.tree, f.st.Log()); ctx.Err() == nil {
			problems.note(f.st.Log(), "a followed source is not up to date", err)
		}
		close(f.passed)
		// Many files must not keep a processor busy, nor one long pass delay the next.
		if !sleep(ctx, min(max(followPause, 4*time.Since(began)), 3*followPause)) {
			return
		}
		f.mu.Lock()
		f.passed = make(chan struct{})
		f.mu.Unlock()
		select {
		case <-f.wanted:
		case <-time.After(followInterval):
		case <-ctx.Done():
			close(f.passed)
			return
		}
	}
}

// Refresh asks for a pass, and waits for it until ctx ends. Just after a pass it
// does not wait, and the next follows within three seconds.
func (f *Follower) Refresh(ctx context.Context) {
	f.mu.Lock()
	passed := f.passed
	f.mu.Unlock()
	select {
	case f.wanted <- struct{}{}:
	default:
	}
	select {
	case <-passed:
	case <-ctx.Done():
	}
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// problemLog logs the error of a repeated task once, and again when it changes.
type problemLog struct{ last string }

func (p *problemLog) note(log *slog.Logger, message string, err error) {
	if text := fmt.Sprint(err); text != p.last {
		if p.last = text; err != nil {
			log.Warn(message, "error", err)
		}
	}
}
