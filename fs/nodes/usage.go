package nodes

import (
	"context"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/search"
	"agentfs/core/usage"
)

// usageDir is usage/, with a table for each grouping.
type usageDir struct{ unlistedDir }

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
	report, err := usage.Collect(ctx, d.tree.pages(ctx), search.Filter{}, nil)
	if err != nil {
		return nil, time.Time{}, err
	}
	modified := report.Latest
	if modified.IsZero() { // nothing has been used
		modified = time.Now()
	}
	return report.Table(by).TSV(), modified, nil
}
