package history

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"syscall"

	"agentfs/core/conversation"
)

// part is one of a conversation's transcripts.
type part struct {
	source  source
	refused bool
}

// dependOn makes the body depend on something besides its own transcript.
func (s *setting) dependOn(state string) { s.others = conversation.Hash(fmt.Sprint(s.others, state)) }

// withText calls use with all of the file's text, unless it has gone or was refused.
func (p part) withText(ctx context.Context, format *conversation.Format, use func(text io.ReaderAt, size int64) error) error {
	if p.refused {
		return nil
	}
	f, err := p.source.open(ctx)
	if errors.Is(err, fs.ErrNotExist) { // the next listing has no such part
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	text, size, err := f.text(ctx, format, unknownSize)
	if err != nil {
		return err
	}
	return use(text, size)
}

// eachLine is conversation.EachLine for the file's text.
func (p part) eachLine(ctx context.Context, format *conversation.Format, visit func(conversation.Line) bool) error {
	return p.withText(ctx, format, func(text io.ReaderAt, size int64) error { return conversation.EachLine(text, 0, size, visit) })
}

// renderParts takes the renderer through a conversation's files, and calls extend for the
// text of each. own is the text of its Transcript, which is open.
func (c *Conversation) renderParts(ctx context.Context, r *renderer, own io.ReaderAt, size int64, extend func(io.ReaderAt, int64) error) error {
	if !r.decoder.InTurns { // a fork's copy of its parent comes before its own turns
		if err := c.skipParent(ctx, &r.decoder); err != nil {
			return err
		}
	}
	if r.severalFiles {
		r.decoder.ReadSeveralFiles()
	}
	for i, file := range c.Files {
		r.transcript, r.decoder.Path = file.Path, file.Path
		if i > 0 {
			r.Offset, r.Lines, r.limit = 0, 0, r.written()+maxLineText
			r.decoder.NextFile(file)
		}
		var err error
		switch {
		case c.parts[i].refused:
			r.gap(r.transcriptLink() + " is past a limit, and is not shown")
			err = extend(own, 0)
		case file.Path == c.Transcript:
			err = extend(own, size)
		default:
			err = c.parts[i].withText(ctx, c.setting.format, extend)
		}
		// A file that does not open has given the conversation its Problem, and hides no other.
		if err != nil && !errors.Is(err, syscall.EIO) {
			return err
		}
	}
	return nil
}

// repeatsParent reports whether it is a fork of Claude Code, whose copied records can be
// told from its own only by reading its parent.
func (c *Conversation) repeatsParent() bool {
	return c.parent != nil && !c.Subagent && c.setting.format == conversation.Claude
}

// skipParent makes a decoder leave out what the conversation has copied from its parent.
func (c *Conversation) skipParent(ctx context.Context, d *conversation.Decoder) error {
	if !c.repeatsParent() {
		return nil
	}
	for _, p := range c.parent.parts {
		err := p.eachLine(ctx, c.setting.format, func(l conversation.Line) bool {
			d.SkipRecordsOf(l)
			return true
		})
		if errors.Is(err, syscall.EINTR) { // after any other error, the fork shows what its parent cannot
			return err
		}
	}
	return nil
}

// forkTitle is the first prompt of a fork that its parent lacks.
type forkTitle struct {
	Parent uint64 // the key of the parent's page
	Size   int64  // of the fork's text, when it was searched
	Prompt string
}

// ownPrompt returns the title for a fork that its agent has not named, or "". The caller
// holds the tree's mu.
func (c *Conversation) ownPrompt(ctx context.Context) string {
	s := &c.Page.summary
	if s.TitleRank > conversation.FirstPrompt {
		return ""
	}
	if s.Fork.Parent == c.parent.Page.key && (s.Fork.Prompt != "" || s.Fork.Size == s.Size) {
		return s.Fork.Prompt
	}
	s.Fork = forkTitle{Parent: c.parent.Page.key, Size: s.Size}
	d := conversation.Decoder{Format: c.setting.format, Path: c.Transcript, Emit: func(e conversation.Event) {
		if e.Kind == conversation.Title && e.Rank == conversation.FirstPrompt && s.Fork.Prompt == "" {
			s.Fork.Prompt = oneLine(e.Text, longestPromptTitle)
		}
	}}
	// After an error the fork keeps the prompt that it copied.
	_ = c.skipParent(ctx, &d)
	_ = part{c.source, s.Refused}.eachLine(ctx, c.setting.format, func(l conversation.Line) bool {
		d.Decode(l)
		return s.Fork.Prompt == ""
	})
	c.Page.tree.saveSoon(c.Page.key)
	return s.Fork.Prompt
}
