package history

import (
	"context"
	"path"
	"strings"
	"time"

	"agentfs/core/conversation"
	"agentfs/core/files"
	"agentfs/core/internal/staging"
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

// walk returns the files that may be transcripts or sidecars. tree may be nil.
func (t *Tree) walk(ctx context.Context, tree *files.Tree) ([]source, error) {
	entries, err := t.repo.Sessions.List()
	if err != nil {
		return nil, err
	}
	t.created, t.attachments = make(map[string]sessionFacts, len(entries)), nil
	for i, e := range entries {
		t.created[e.Name] = sessionFacts{e.ID(), e.Created(), len(entries) - 1 - i, e.Session}
	}
	sources := make([]source, 0, len(t.pages))
	err = t.repo.Sessions.Walk(func(e sessions.File) error {
		t.noteAttachment(e.Entry)
		if stored := e.Source; stored != nil {
			sources = append(sources, source{
				path: e.Path, storedPath: e.StoredPath,
				stat: func(source) (store.Stamp, error) { return stored.StatStored() },
				find: func(context.Context, source) (transcript.Source, error) { return stored, nil },
			}.withStamp(e.Stamp))
		}
		return nil
	})
	if err != nil || tree == nil {
		return sources, err
	}
	inFiles := source{
		stat: func(s source) (store.Stamp, error) { return t.repo.Store.Root().Stamp(s.storedPath) },
		find: func(ctx context.Context, s source) (transcript.Source, error) {
			return tree.Transcript(ctx, strings.TrimPrefix(s.path, "files/"))
		},
	}
	err = tree.WalkNames(ctx, func(e transcript.Entry) error {
		if e.Path == "" || e.Err != nil || staging.Holds(e.Path) {
			return nil
		}
		t.noteAttachment(e)
		if mayBeTranscript(e.Path) || conversation.SidecarFormat(e.Path) != nil {
			inFiles.path, inFiles.storedPath = e.Path, e.StoredPath
			sources = append(sources, inFiles.withStamp(e.Stamp))
		}
		return nil
	})
	return sources, err
}

func mayBeTranscript(name string) bool {
	extension := path.Ext(name)
	return extension == ".jsonl" || extension == ".json" && !strings.HasSuffix(name, ".meta.json") || isCompressed(name)
}
