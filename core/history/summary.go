package history

import (
	"bytes"
	"context"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"agentfs/core/conversation"
)

const (
	// A session's page is named by a title that starts within titleReach or, if it has
	// none, by a prompt that starts within promptReach. Later titles do not rename it.
	titleReach  = 16 << 10
	promptReach = 256 << 10
	// headLimit is how far every line is decoded in search of a first prompt.
	headLimit = 16 << 20

	longestTitle       = 4096
	longestPromptTitle = 100
	maxLeaves          = 64
)

// summary is what a listing needs to know of a transcript. It takes the lines up to
// the first prompt, and after that only those that may give a title.
type summary struct {
	Origin origin
	// Agent is "" for a file that is no conversation.
	Agent string
	conversation.Facts
	// Slug is the title as it is in the page's name.
	Title, Slug         string
	TitleRank, SlugRank conversation.Rank
	// Offset is where to go on if the transcript grows, or 0 to start again.
	Offset int64
}

// summarize brings a summary up to date.
func summarize(ctx context.Context, src source, old summary) (summary, error) {
	f, err := src.open(ctx)
	if err != nil {
		return old, err
	}
	defer f.Close()
	s := scan{source: src, summary: old}
	if old.Offset == 0 {
		// A session with a title line needs no version, which costs a pass over its file.
		if err := s.start(ctx, f, unknownSize, true); err != nil || s.Agent == "" || s.final {
			s.Origin, s.Offset = origin{State: src.state}, 0
			return s.summary, err
		}
	}
	now, grew, err := f.since(ctx, old.Origin)
	if err != nil {
		return old, err
	}
	if grew && old.Offset > 0 {
		text, size, _ := f.text(ctx, nil, now.Version.TextSize) // fails only in Normalize
		err = s.read(text, size, false)
	} else {
		err = s.start(ctx, f, now.Version.TextSize, false)
	}
	s.Origin, s.Origin.State = now, src.state
	return s.summary, err
}

// scan is the making of a summary.
type scan struct {
	summary
	source source
	// named says that the slug is final.
	named bool
	// final says that no later line can change anything.
	final bool
	// leaves are the titles that hold only if the record with their ID is in the file.
	leaves []conversation.Event
}

// start reads from the first line, with headOnly no further than to a title line or the format.
func (s *scan) start(ctx context.Context, f openSource, size int64, headOnly bool) error {
	*s = scan{source: s.source}
	text, _, _ := f.text(ctx, nil, size) // fails only in Normalize
	as, err := conversation.Recognize(text)
	if as == nil && sessionDir(s.source.path) != "" {
		as = conversation.Pi
	}
	if err != nil || as == nil {
		return err
	}
	s.Agent = as.Agent
	if headOnly && (as != conversation.Pi || sessionDir(s.source.path) == "") {
		return nil
	}
	if text, size, err = f.text(ctx, as, size); err == nil {
		err = s.read(text, size, headOnly)
	}
	if as.Normalize != nil {
		s.Offset = 0
	}
	return err
}

// namedEarly reports whether only the start of the file names its page, as it always
// has for a session of pi's format.
func (s *scan) namedEarly() bool { return s.Agent == conversation.Pi.Agent && isSession(s.source.path) }

func (s *scan) read(text io.ReaderAt, size int64, headOnly bool) error {
	as, inHead, buffer := conversation.Named(s.Agent), s.Offset == 0, int64(readBuffer)
	d := conversation.Decoder{Format: as, Path: s.source.path, Emit: s.event}
	d.Facts, d.HasHeader, d.InTurns = s.Facts, !inHead, !inHead
	if s.named = !inHead && s.namedEarly(); headOnly {
		buffer = 4096
	}
	for at, lines := s.Offset, conversation.NewLines(text, s.Offset, size, buffer); ; {
		l, err := lines.Next()
		if err != nil {
			return err
		} else if l.Size == 0 {
			return s.findLeaves(text, at)
		}
		if inHead || slices.ContainsFunc(as.TitleMarks, func(mark string) bool { return bytes.Contains(l.Text, []byte(mark)) }) {
			d.Decode(l)
			s.Facts = d.Facts
		}
		at += l.Size
		hasName := s.SlugRank >= conversation.FirstPrompt
		s.named = s.named || s.namedEarly() && at >= titleReach && (hasName || at >= promptReach)
		if s.final = s.SlugRank == conversation.Fixed && d.HasHeader; s.final {
			return nil
		}
		if headOnly && d.InTurns {
			return nil
		}
		if inHead = inHead && at < headLimit && (at < titleReach && as == conversation.Pi || !hasName || !d.InTurns); !inHead && l.Ended {
			s.Offset = at
		}
	}
}

// attachedFiles matches what pi puts before a prompt for each file that it is given.
var attachedFiles = regexp.MustCompile(`(?s)^(?:<file name="[^"]*">.*?</file>\s*)+`)

func (s *scan) event(e conversation.Event) {
	if e.Kind != conversation.Title {
		return
	}
	if e.ID != "" {
		if len(s.leaves) < maxLeaves {
			s.leaves = append(s.leaves, e)
		}
		return
	}
	outranks := func(old conversation.Rank) bool {
		return e.Rank > old || e.Rank == old && old > conversation.FirstPrompt && old < conversation.Fixed
	}
	if !outranks(s.TitleRank) && !outranks(s.SlugRank) {
		return
	}
	title := strings.Clone(strings.ToValidUTF8(clip(e.Text, longestTitle), "\ufffd"))
	if e.Rank <= conversation.FirstPrompt {
		title = oneLine(attachedFiles.ReplaceAllString(e.Text, ""), longestPromptTitle)
	}
	if title != "" && outranks(s.TitleRank) {
		s.Title, s.TitleRank = title, e.Rank
	}
	if s.namedEarly() {
		title = e.Text
	}
	if slug := titleSlug(title); slug != "" && outranks(s.SlugRank) && !s.named {
		s.Slug, s.SlugRank = slug, e.Rank
	}
}

func (s *scan) findLeaves(text io.ReaderAt, size int64) error {
	if len(s.leaves) == 0 || s.TitleRank > conversation.Summary {
		return nil
	}
	s.Offset = 0
	for lines := conversation.NewLines(text, 0, size, readBuffer); ; {
		l, err := lines.Next()
		if err != nil || l.Size == 0 {
			return err
		}
		id := gjson.GetBytes(l.Text, "uuid").Str
		if i := slices.IndexFunc(s.leaves, func(e conversation.Event) bool { return e.ID == id }); i >= 0 {
			s.event(conversation.Event{Kind: conversation.Title, Rank: conversation.Summary, Text: s.leaves[i].Text})
		}
	}
}
