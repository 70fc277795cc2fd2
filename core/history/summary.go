package history

import (
	"cmp"
	"context"
	"errors"
	"path"
	"syscall"

	"agentfs/core/conversation"
)

const (
	// sessionHead is how much of a session is read in search of oh-my-pi's title line.
	sessionHead        = 16 << 10
	longestPromptTitle = 100
)

// summary is what a listing needs to know of a file.
type summary struct {
	Origin origin
	// Agent is "" for a file that is no conversation.
	Agent string
	conversation.Summary
	// Sidecar is set instead, for a file that describes transcripts.
	Sidecar *conversation.Sidecar
	// Slug is the title as it is in the page's name.
	Slug     string
	Location location
	Fork     forkTitle
	// Problem says why the file could not be read whole. Refused says that it is past a
	// limit, and is not read again until it changes.
	Problem string
	Refused bool
	// Damage is the Problem if some lines are lost, though reading went on after them.
	Damage string
}

const damagedProblem = "some of its lines are damaged"

func (s *summary) format() *conversation.Format {
	return cmp.Or(conversation.Named(s.Agent), conversation.Unknown)
}

// summarize brings a summary up to date. With an error it returns what the lines before
// that say, and the next call starts again.
func summarize(ctx context.Context, src source, old summary) (summary, error) {
	s := old
	s.Refused = false
	err := s.read(ctx, src)
	if s.TitleRank <= conversation.FirstPrompt {
		s.Title = oneLine(s.Title, longestPromptTitle)
	}
	s.Slug, s.Origin.State = titleSlug(s.Title), src.state
	s.Problem = s.Damage
	if err == nil {
		return s, nil
	}
	// A transcript may be damaged where it would show its format, and must still be named.
	if s.Agent == "" && s.Sidecar == nil && (sessionDir(src.path) != "" || path.Ext(src.path) == ".jsonl") {
		s.Agent = conversation.Unknown.Name
	}
	s.Problem, s.Refused, s.Offset = err.Error(), errors.Is(err, syscall.EFBIG), 0
	if !s.Refused {
		s.Origin = origin{}
	}
	return s, err
}

func (s *summary) read(ctx context.Context, src source) error {
	f, err := src.open(ctx)
	if err != nil {
		return err
	}
	defer f.Close()
	if s.Offset > 0 {
		now, grew, err := f.since(ctx, s.Origin)
		if err != nil {
			return err
		}
		if grew {
			return s.readText(ctx, f, src.path, now)
		}
	}
	*s = summary{Location: s.Location}
	text, _, _ := f.text(ctx, nil, unknownSize) // fails only in Normalize
	if format := conversation.SidecarFormat(src.path); format != nil && sessionDir(src.path) == "" {
		s.Sidecar, err = format.ReadSidecar(text, unknownSize)
		return err
	}
	format, err := conversation.Recognize(text)
	inSession := sessionDir(src.path) != ""
	if format == nil && inSession {
		format = conversation.Pi
	}
	if format == nil {
		return cmp.Or(err, f.startDamage(ctx))
	}
	s.Agent = format.Name
	// No later line changes a title line, and a session's version costs a pass over its file.
	if inSession && format == conversation.Pi {
		var head conversation.Summary
		err := head.Read(format, src.path, text, sessionHead)
		if err == nil && head.TitleRank == conversation.Fixed && head.ID != "" {
			s.Summary = head
			s.Offset = 0
			return s.ReadLastTurn(format, src.path, text, 0, src.stamp.Size)
		}
	}
	now, _, err := f.since(ctx, origin{})
	if err != nil {
		return err
	}
	return s.readText(ctx, f, src.path, now)
}

// readText goes on from the summary's offset to the end of this version of the file.
func (s *summary) readText(ctx context.Context, f openSource, name string, now origin) error {
	s.Origin = now
	text, size, err := f.text(ctx, s.format(), now.Version.TextSize)
	if err != nil {
		return err
	}
	err = s.Read(s.format(), name, text, size)
	if f.sawNUL.Load() {
		s.Damage = f.explainNULs(ctx, name)
	}
	return err
}
