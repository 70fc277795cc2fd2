package history

import (
	"bytes"
	"context"
	"io"
	"slices"

	"agentfs/core/conversation"
	"agentfs/core/transcript"
)

// Print writes a view of the page to w. If lastPrompts is positive, it leaves out the
// turns before that many prompts from the end.
func (p *Page) Print(ctx context.Context, w io.Writer, view View, lastPrompts int) error {
	h, err := p.Open(ctx, view)
	if err != nil {
		return err
	}
	defer h.Close()
	text := io.NewSectionReader(transcript.ReaderAt(ctx, h.Pread), 0, unknownSize)
	if lastPrompts > 0 {
		headings := []string{"## User"}
		if p.Conversation().setting.subagent { // it may start with its parent's prompts
			headings = append(headings, "## Task")
		}
		prompts, err := linesStartingWith(text, headings)
		if err != nil {
			return err
		}
		if len(prompts) > lastPrompts {
			if _, err := io.WriteString(w, h.top+"\n"); err != nil {
				return err
			}
			text = io.NewSectionReader(text, prompts[len(prompts)-lastPrompts], unknownSize)
		}
	}
	_, err = io.Copy(w, text)
	return err
}

// linesStartingWith returns the offsets of those lines. It can find a page's headings,
// since the renderer lets no message's line look like one.
func linesStartingWith(text io.ReaderAt, prefixes []string) (offsets []int64, err error) {
	var offset int64
	err = conversation.EachLine(text, 0, unknownSize, func(l conversation.Line) bool {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return bytes.HasPrefix(l.Text, []byte(prefix)) }) {
			offsets = append(offsets, offset)
		}
		offset += l.Size
		return true
	})
	return offsets, err
}
