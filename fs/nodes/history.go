package nodes

import (
	"context"
	"strings"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/history"
)

const historyName = "history"

// pages returns the conversations, once followed directories have had a chance to be imported.
func (t *tree) pages(ctx context.Context) *history.Tree {
	if t.cfg.Observer != nil {
		t.cfg.Observer.HistoryUsed(ctx)
	}
	return t.history
}

// historyDir is history/, a project in it, or the subagents of a page.
type historyDir struct {
	tree *tree
	path string // in the mount
}

// pageIno is derived from the transcript, so that it outlasts a new title or a move.
func pageIno(page *history.Page) uint64 {
	return deriveIno(deriveIno(0, historyName, 0), page.Transcript(), 1)
}

func (d historyDir) modified(ctx context.Context) (time.Time, error) {
	if d.path == historyName {
		return d.tree.dirTime(d.tree.Store.Sessions(), ".")
	}
	e, err := d.tree.history.Find(ctx, d.path)
	return e.Modified, err
}

func (d historyDir) list(ctx context.Context, l *listing) error {
	entries, err := d.tree.pages(ctx).List(ctx, d.path)
	for _, e := range entries {
		if e.Page == nil {
			l.add(e.Name, fuse.S_IFDIR)
		} else {
			l.addIno(e.Name, fuse.S_IFREG, pageIno(e.Page))
		}
	}
	return err
}

func (d historyDir) find(ctx context.Context, name string) (item, error) {
	if name == history.ImagesDir && d.path == historyName {
		return item{dir: imagesDir{unlistedDir{d.tree}}, cacheable: true}, nil
	}
	if strings.HasPrefix(name, ".") { // such as .git and .DS_Store, which tools look for everywhere
		return item{}, syscall.ENOENT
	}
	e, err := d.tree.pages(ctx).Find(ctx, d.path+"/"+name)
	if err != nil {
		return item{}, err
	}
	if e.Page == nil {
		return item{dir: historyDir{d.tree, d.path + "/" + e.Name}, cacheable: true}, nil
	}
	return item{file: pageFile{e.Page}, ino: pageIno(e.Page), cacheable: true}, nil
}

// pageFile is a conversation as Markdown.
type pageFile struct{ page *history.Page }

func (f pageFile) stat(ctx context.Context) (fileInfo, error) {
	stamp, err := f.page.Stat(ctx)
	stamp.Mode &= 0o444
	return fileInfo{Stamp: stamp}, err
}

func (f pageFile) open(ctx context.Context) (reader, error) {
	h, err := f.page.Open(ctx)
	return pageReader{f, h}, err
}

type pageReader struct {
	pageFile
	*history.Handle
}

// imagesDir has the images that pages link and no blob holds.
type imagesDir struct{ unlistedDir }

func (d imagesDir) find(_ context.Context, name string) (item, error) {
	image := func(ctx context.Context) ([]byte, time.Time, error) {
		content, err := d.tree.history.Image(ctx, name)
		return content, time.Unix(0, 0), err
	}
	return item{file: generated(image), cacheable: true}, nil
}
