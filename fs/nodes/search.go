package nodes

import (
	"context"
	"path"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/artifacts"
	"agentfs/core/search"
	"agentfs/core/store"
)

// searchDir is search/. It has a directory for any words.
type searchDir struct{ unlistedDir }

// find searches nothing yet, since shells and editors probe for names.
func (d searchDir) find(_ context.Context, name string) (item, error) {
	query := search.Query{Words: search.SplitWords(name)}
	if artifacts.IsFinders(name) || query.Check() != nil {
		return item{}, syscall.ENOENT
	}
	return item{dir: &resultsDir{tree: d.tree, query: query}, cacheable: true}, nil
}

// resultsDir is search/<words>/.
type resultsDir struct {
	tree  *tree
	query search.Query
	last  atomic.Pointer[results]
}

type results struct {
	names   []string // the best first
	byName  map[string]search.Result
	expires time.Time
}

func (d *resultsDir) search(ctx context.Context) (*results, error) {
	began := time.Now()
	found, err := search.Run(ctx, d.tree.pages(ctx), d.query)
	// A slow search is kept longer, or ls -l would repeat it for every few names.
	lifetime := store.RecheckAfter + min(time.Since(began), store.RecheckAfter)
	r := &results{byName: make(map[string]search.Result, len(found.Matches)), expires: time.Now().Add(lifetime)}
	for _, result := range found.Matches {
		name := path.Base(result.Path)
		for n := 2; r.byName[name].Conversation != nil; n++ {
			name = strings.TrimSuffix(path.Base(result.Path), ".md") + "~" + strconv.Itoa(n) + ".md"
		}
		result.Excerpts = nil
		r.names, r.byName[name] = append(r.names, name), result
	}
	if err == nil {
		d.last.Store(r)
	}
	return r, err
}

func (*resultsDir) modified(context.Context) (time.Time, error) { return time.Now(), nil }

func (d *resultsDir) list(ctx context.Context, l *listing) error {
	r, err := d.search(ctx)
	for _, name := range r.names {
		l.add(name, fuse.S_IFLNK)
	}
	return err
}

func (d *resultsDir) find(ctx context.Context, name string) (_ item, err error) {
	if !strings.HasSuffix(name, ".md") || artifacts.IsFinders(name) {
		return item{}, syscall.ENOENT
	}
	r := d.last.Load()
	if r == nil || time.Now().After(r.expires) || r.byName[name].Conversation == nil {
		if r, err = d.search(ctx); err != nil {
			return item{}, err
		}
	}
	result, found := r.byName[name]
	if !found {
		return item{}, syscall.ENOENT
	}
	return item{link: &symlink{target: "../../" + result.Path, modified: result.LastTurn}}, nil
}
