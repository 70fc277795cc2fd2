package nodes

import (
	"context"
	"path"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	gofs "github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/history"
	"agentfs/core/store"
)

// searchDir is search/. It lists nothing, and has a directory for any words.
type searchDir struct{ dirNode }

var (
	_ gofs.NodeLookuper   = (*searchDir)(nil)
	_ gofs.NodeReaddirer  = (*searchDir)(nil)
	_ gofs.NodeLookuper   = (*resultsDir)(nil)
	_ gofs.NodeReaddirer  = (*resultsDir)(nil)
	_ gofs.NodeReadlinker = (*resultLink)(nil)
)

func newSearchDir(*tree) child { return &searchDir{dirNode{readOnly: true}} }

func (d *searchDir) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	return d.describeLike(out, d.tree.store.Root(), ".")
}

func (d *searchDir) Readdir(context.Context) (gofs.DirStream, syscall.Errno) {
	return d.list(0).end(nil)
}

// Lookup searches nothing yet, since shells and editors probe for names.
func (d *searchDir) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	query := history.Query{Words: history.SplitWords(name)}
	if isFinders(name) || query.Check() != nil {
		return nil, syscall.ENOENT
	}
	return d.fixed(ctx, name, fuse.S_IFDIR, func() child { return &resultsDir{dirNode: dirNode{readOnly: true}, query: query} }, out)
}

// resultsDir is search/<words>/.
type resultsDir struct {
	dirNode
	query history.Query
	last  atomic.Pointer[results]
}

type results struct {
	names  []string // the best first
	byName map[string]history.Result
	at     time.Time
}

func (d *resultsDir) search(ctx context.Context) (*results, error) {
	began := time.Now()
	found, _, err := d.tree.pages(ctx).Search(ctx, d.query)
	// A search that is slow must not be made again for every few names that ls -l looks up.
	r := &results{byName: make(map[string]history.Result, len(found)), at: time.Now().Add(min(time.Since(began), store.RecheckAfter))}
	for _, result := range found {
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

func (d *resultsDir) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	d.describeDir(out, time.Now())
	return 0
}

func (d *resultsDir) Readdir(ctx context.Context) (gofs.DirStream, syscall.Errno) {
	r, err := d.search(ctx)
	l := d.list(len(r.names))
	for _, name := range r.names {
		l.add(name, fuse.S_IFLNK)
	}
	return l.end(err)
}

func (d *resultsDir) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*gofs.Inode, syscall.Errno) {
	if !strings.HasSuffix(name, ".md") || isFinders(name) {
		return nil, syscall.ENOENT
	}
	r := d.last.Load()
	if r == nil || time.Since(r.at) > store.RecheckAfter || r.byName[name].Conversation == nil {
		var err error
		if r, err = d.search(ctx); err != nil {
			return nil, d.errno("lookup", name, err)
		}
	}
	result, found := r.byName[name]
	if !found {
		return nil, syscall.ENOENT
	}
	link := &resultLink{target: "../../" + result.Path, modified: result.Modified}
	return d.attach(ctx, link, entry{mode: fuse.S_IFLNK, ino: d.ino(name, 0)}, out)
}

// resultLink is a symbolic link to a page.
type resultLink struct {
	node
	target   string
	modified time.Time
}

func (l *resultLink) Getattr(_ context.Context, _ gofs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	l.describe(out, 0o777, int64(len(l.target)), l.modified)
	return 0
}

func (l *resultLink) Readlink(context.Context) ([]byte, syscall.Errno) { return []byte(l.target), 0 }
