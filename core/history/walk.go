package history

import (
	"cmp"
	"context"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"agentfs/core/conversation"
	"agentfs/core/files"
	"agentfs/core/sessions"
	"agentfs/core/store"
	"agentfs/core/transcript"
)

// sessionFacts are what the catalog knows of a session.
type sessionFacts struct {
	id     string
	at     time.Time         // of its creation
	order  int               // 0 for the oldest
	stored *sessions.Session // or nil
}

func sessionSource(shownAt, storedPath string, stored *sessions.Transcript) source {
	return source{
		path: shownAt, storedPath: storedPath,
		stat: func(source) (store.Stamp, error) { return stored.StatStored() },
		find: func(source) (transcript.Transcript, error) { return stored, nil },
	}
}

// walk returns the files that may be conversations, and those that have Codex's names.
func (t *Tree) walk(ctx context.Context, tree *files.Tree) (sources, indexes []source, err error) {
	entries, err := t.catalog.List()
	if err != nil {
		return nil, nil, err
	}
	t.created, t.others = make(map[string]sessionFacts, len(entries)), map[string]source{}
	for i, e := range entries {
		t.created[e.Name] = sessionFacts{e.ID(), e.Created(), len(entries) - 1 - i, e.Session}
	}
	t.attachments = nil
	sources = make([]source, 0, len(t.pages))
	err = t.catalog.Walk(ctx, func(e transcript.Entry) error {
		t.noteAttachment(e)
		if stored, ok := e.Transcript.(*sessions.Transcript); ok {
			sources = append(sources, sessionSource(e.Path, e.StoredPath, stored).withStamp(e.Stamp))
		}
		return nil
	})
	if err != nil || tree == nil {
		return sources, nil, err
	}
	inFiles := source{
		stat: func(s source) (store.Stamp, error) { return t.store.Root().Stamp(s.storedPath) },
		find: func(s source) (transcript.Transcript, error) {
			return tree.Transcript(strings.TrimPrefix(s.path, "files/"))
		},
	}
	linked := map[uint64]bool{}
	err = tree.WalkNames(ctx, func(e transcript.Entry) error {
		if e.Path == "" || e.Err != nil || strings.HasPrefix(e.Path, "files/.adopting-") || linked[e.Stamp.Inode] {
			return nil
		}
		t.noteAttachment(e)
		inFiles.path, inFiles.storedPath = e.Path, e.StoredPath
		if isCodexIndex(e.Path) {
			indexes = append(indexes, inFiles.withStamp(e.Stamp))
		} else if mayBeConversation(e.Path) {
			if sources = append(sources, inFiles.withStamp(e.Stamp)); e.Stamp.Links > 1 {
				linked[e.Stamp.Inode] = true
			}
		} else if conversation.IsSidecar(path.Base(e.Path)) {
			t.others[e.Path] = inFiles.withStamp(e.Stamp)
		}
		return nil
	})
	return sources, indexes, err
}

func mayBeConversation(name string) bool {
	extension := path.Ext(name)
	return extension == ".jsonl" || extension == ".json" && !strings.HasSuffix(name, ".meta.json") || isCompressed(name)
}

// isCodexIndex matches session_index.jsonl, with what import puts before and in that name.
func isCodexIndex(name string) bool {
	return strings.HasSuffix(name, ".jsonl") && strings.Contains(path.Base(name), "session_index")
}

// readCodexNames reads the indexes, unless they are as they were.
func (t *Tree) readCodexNames(ctx context.Context, indexes []source) {
	if slices.EqualFunc(indexes, t.codexIndexes, func(a, b source) bool { return a.state != 0 && a.state == b.state }) {
		return
	}
	names := map[string]conversation.CodexName{}
	for _, index := range indexes {
		err := part{source: index}.withText(context.WithoutCancel(ctx), nil, func(text io.ReaderAt, _ int64) error {
			return conversation.ReadCodexIndex(text, names)
		})
		if err != nil {
			t.log.Warn("cannot read the names of Codex's threads", "path", index.path, "cause", err)
		}
	}
	t.codexNames, t.codexIndexes, t.stale = names, indexes, true
}

// sidecar is a small file beside a transcript that says more about it.
type sidecar struct {
	State      uint64
	Title, Cwd string
}

// readSidecar reports whether it now says something else.
func (p *Page) readSidecar(ctx context.Context) bool {
	as := conversation.Named(p.summary.Agent)
	if as == nil || as.Sidecar == "" {
		return false
	}
	src, found := p.tree.others[path.Join(path.Dir(p.source.path), as.Sidecar)]
	old := p.sidecar
	if found && src.state != 0 && src.state == old.State {
		return false
	}
	if p.sidecar = (sidecar{State: src.state}); found {
		if f, err := src.open(ctx); err == nil {
			defer f.Close()
			text, _, _ := f.text(ctx, nil, 0) // fails only in Normalize
			content := make([]byte, min(src.stamp.Size, readBuffer))
			n, _ := text.ReadAt(content, 0) // what cannot be read says nothing
			p.sidecar.Title, p.sidecar.Cwd = as.ReadSidecar(strings.ToValidUTF8(string(content[:n]), "\ufffd"))
		}
	}
	if p.sidecar != old {
		p.tree.saveSoon(p.key)
	}
	return cmp.Or(p.sidecar.Title, p.sidecar.Cwd) != cmp.Or(old.Title, old.Cwd)
}
