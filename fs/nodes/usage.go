package nodes

import (
	"context"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/search"
	"agentfs/core/store"
	"agentfs/core/usage"
)

// usageDir is usage/, with a table for each grouping.
type usageDir struct {
	unlistedDir
	// last spares ls -l a pass over every conversation for each stat.
	last atomic.Pointer[recentReport]
}

type recentReport struct {
	*usage.Report
	expires time.Time
}

func tableName(by usage.Grouping) string { return "by-" + string(by) + ".tsv" }

func (*usageDir) list(_ context.Context, l *listing) error {
	for _, by := range usage.Groupings {
		l.add(tableName(by), fuse.S_IFREG)
	}
	return nil
}

func (d *usageDir) find(_ context.Context, name string) (item, error) {
	for _, by := range usage.Groupings {
		if name == tableName(by) {
			return item{file: generated(func(ctx context.Context) ([]byte, time.Time, error) { return d.table(ctx, by) })}, nil
		}
	}
	return item{}, syscall.ENOENT
}

func (d *usageDir) table(ctx context.Context, by usage.Grouping) ([]byte, time.Time, error) {
	recent := d.last.Load()
	if recent == nil || time.Now().After(recent.expires) {
		began := time.Now()
		report, err := usage.Collect(ctx, d.tree.pages(ctx), search.Filter{}, nil)
		if err != nil {
			return nil, time.Time{}, err
		}
		// A quick report expires soon, so that the tables of a small store follow its writes closely.
		recent = &recentReport{report, time.Now().Add(min(10*time.Since(began), store.RecheckAfter))}
		d.last.Store(recent)
	}
	modified := recent.Latest
	if modified.IsZero() { // nothing has been used
		modified = time.Now()
	}
	return recent.Table(by).TSV(), modified, nil
}
