package nodes

import (
	"context"
	"strings"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"agentfs/core/history"
)

const (
	historyName = "history"
	chatName    = "chat"
)

// pages returns the conversations, once followed directories have had a chance to be imported.
func (t *tree) pages(ctx context.Context) *history.Tree {
	if t.cfg.Observer != nil {
		t.cfg.Observer.HistoryUsed(ctx)
	}
	return t.history
}

// historyDir is history/ or chat/, a project in it, or the subagents of a page.
type historyDir struct {
	tree *tree
	path string // in the mount
}

func (d historyDir) view() history.View {
	if strings.HasPrefix(d.path, chatName) {
		return history.Chat
	}
	return history.Full
}

// inHistory returns the path of the same directory in history/.
func (d historyDir) inHistory() string {
	if rest, ok := strings.CutPrefix(d.path, chatName); ok {
		return historyName + rest
	}
	return d.path
}

// pageIno is derived from the transcript, so that it outlasts a new title or a move.
func (d historyDir) pageIno(page *history.Page) uint64 {
	return deriveIno(deriveIno(0, historyName, uint64(d.view())), page.Conversation().Transcript, 1)
}

func (d historyDir) modified(ctx context.Context) (time.Time, error) {
	if d.inHistory() == historyName {
		return d.tree.dirTime(d.tree.Store.Sessions(), ".")
	}
	e, err := d.tree.history.Find(ctx, d.inHistory())
	return e.Modified, err
}

func (d historyDir) list(ctx context.Context, l *listing) error {
	entries, err := d.tree.pages(ctx).List(ctx, d.inHistory())
	for _, e := range entries {
		if e.Page == nil {
			l.add(e.Name, fuse.S_IFDIR)
		} else {
			l.addIno(e.Name, fuse.S_IFREG, d.pageIno(e.Page))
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
	e, err := d.tree.pages(ctx).Find(ctx, d.inHistory()+"/"+name)
	if err != nil {
		return item{}, err
	}
	if e.Page == nil {
		return item{dir: historyDir{d.tree, d.path + "/" + e.Name}, cacheable: true}, nil
	}
	return item{file: pageFile{e.Page, d.view()}, ino: d.pageIno(e.Page), cacheable: true}, nil
}

// isRendered reports whether name is a page that can be described without decoding.
func (d historyDir) isRendered(ctx context.Context, name string) bool {
	e, err := d.tree.history.Find(ctx, d.inHistory()+"/"+name)
	return err == nil && e.Page != nil && e.Page.IsRendered()
}

// pageFile is a conversation as Markdown.
type pageFile struct {
	page *history.Page
	view history.View
}

func pageInfo(info history.Info, err error) (fileInfo, error) {
	info.Mode &= 0o444
	return fileInfo{Stamp: info.Stamp, version: info.Version}, err
}

func (f pageFile) stat(ctx context.Context) (fileInfo, error) {
	return pageInfo(f.page.Stat(ctx, f.view))
}

func (f pageFile) open(ctx context.Context) (reader, error) {
	h, err := f.page.Open(ctx, f.view)
	return pageReader{h}, err
}

type pageReader struct{ *history.Handle }

func (r pageReader) stat(ctx context.Context) (fileInfo, error) { return pageInfo(r.Stat(ctx)) }

// imagesDir has the images that pages link and no blob holds.
type imagesDir struct{ unlistedDir }

func (d imagesDir) find(_ context.Context, name string) (item, error) {
	image := func(ctx context.Context) ([]byte, time.Time, error) {
		content, err := d.tree.history.Image(ctx, name)
		return content, time.Unix(0, 0), err
	}
	return item{file: generated(image), cacheable: true}, nil
}
