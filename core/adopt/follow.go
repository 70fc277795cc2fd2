package adopt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"agentfs/core/agents"
	"agentfs/core/repo"
	"agentfs/core/store"
)

const (
	followInterval = time.Hour
	// followPause is the least time between two passes, however much history is used.
	followPause = time.Second
)

// Unfollow ends the following of what some arguments of import stand for, also if
// that is gone, or with none of everything. It returns the paths that were followed.
func Unfollow(storeDir string, args []string) (paths []string, _ error) {
	all, err := followed(storeDir)
	for _, e := range all {
		names := func(arg string) bool {
			if a := agents.Named(arg); a != nil {
				return e.Agent == a.Name
			}
			path := store.RealPath(arg)
			return arg != "" && (e.Path == path || e.Agent != "" && store.RealPath(cmp.Or(e.Home, filepath.Dir(e.Path))) == path)
		}
		if len(args) == 0 || slices.ContainsFunc(args, names) {
			e.Followed = false
			paths = append(paths, e.Path)
			err = errors.Join(err, saveEntry(e))
		}
	}
	slices.Sort(paths)
	return paths, err
}

func followed(storeDir string) ([]agents.RegistryEntry, error) {
	all, err := agents.Registry()
	storeDir = store.RealPath(storeDir)
	return slices.DeleteFunc(all, func(e agents.RegistryEntry) bool {
		if !e.Followed || e.Store != storeDir {
			return true
		}
		state, _ := loadState(e.Path)
		_, connected := state.source("")
		return connected && state.belongsTo(storeDir)
	}), err
}

func adoptedWithNewIndex(storeDir string) []agents.RegistryEntry {
	all, _ := agents.Registry() // followed reports the error
	storeDir = store.RealPath(storeDir)
	return slices.DeleteFunc(all, func(e agents.RegistryEntry) bool { return !e.Adopted || e.Store != storeDir || !hasNewIndex(e) })
}

// NeedsFollower reports whether a source has anything for a Follower to keep current.
func (s Source) NeedsFollower() bool {
	a := agents.Named(s.Agent)
	return s.Kind == Followed || a != nil && a.Index != ""
}

// CatchUp imports what is new in a store's followed sources, and in the indexes of its
// adopted ones. It opens the store only if there are any.
func CatchUp(ctx context.Context, storeDir string, log *slog.Logger) error {
	if all, err := followed(storeDir); len(all)+len(adoptedWithNewIndex(storeDir)) == 0 {
		return err
	}
	st, err := open(storeDir, false)
	if err != nil {
		return err
	}
	defer st.Close()
	return st.catchUp(ctx, log)
}

func (s openStore) catchUp(ctx context.Context, log *slog.Logger) error {
	all, err := followed(s.Store.Path())
	for _, e := range adoptedWithNewIndex(s.Store.Path()) {
		err = errors.Join(err, s.importIndex(ctx, e, false))
	}
	// What is left out was said when the user asked to follow.
	quiet := ImportOptions{Options: Options{Warn: func(string) {}}}
	for _, e := range all {
		result, importErr := s.importEntry(ctx, e, quiet)
		for _, path := range result.Diverged {
			log.Warn("a followed file has diverged from the store's, so both are kept", "path", path)
		}
		for _, path := range result.Emptied {
			log.Warn(path + emptiedNote)
		}
		if importErr != nil {
			err = errors.Join(err, fmt.Errorf("following %s: %w", e.Path, importErr))
		}
	}
	return err
}

// Follower keeps the followed sources of a mounted store current.
type Follower struct {
	st     openStore
	wanted chan struct{}

	mu sync.Mutex // guards passed
	// passed is closed when the next pass has ended, and stays so during the pause after it.
	passed chan struct{}
}

// NewFollower returns a Follower that does nothing until Run is called.
func NewFollower(r *repo.Repo) (*Follower, error) {
	tree, err := r.Files()
	return &Follower{st: openStore{r, tree}, wanted: make(chan struct{}, 1), passed: make(chan struct{})}, err
}

// Run imports now, then hourly and after a Refresh, until ctx ends.
func (f *Follower) Run(ctx context.Context) {
	var problems problemLog
	log := f.st.Store.Log()
	for {
		began := time.Now()
		err := f.st.catchUp(ctx, log)
		if ctx.Err() == nil {
			problems.note(log, "a followed source is not up to date", err)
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
	text := fmt.Sprint(err)
	if err != nil && text != p.last {
		log.Warn(message, "error", err)
	}
	p.last = text
}
