package history

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"math"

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
	text := io.NewSectionReader(transcript.ReaderAt(ctx, h.Pread), 0, math.MaxInt64)
	if lastPrompts > 0 {
		heading := "## User"
		if p.Conversation().setting.subagent {
			heading = "## Task"
		}
		prompts, err := linesStartingWith(io.NewSectionReader(text, 0, math.MaxInt64), heading)
		if err != nil {
			return err
		}
		if len(prompts) > lastPrompts {
			if _, err := io.WriteString(w, h.top+"\n"); err != nil {
				return err
			}
			text = io.NewSectionReader(text, prompts[len(prompts)-lastPrompts], math.MaxInt64)
		}
	}
	_, err = io.Copy(w, text)
	return err
}

// linesStartingWith returns the offsets of those lines. It can find a page's headings,
// since the renderer lets no message's line look like one.
func linesStartingWith(text io.Reader, prefix string) (offsets []int64, _ error) {
	in := bufio.NewReaderSize(text, 64<<10)
	offset, atLineStart := int64(0), true
	for {
		piece, err := in.ReadSlice('\n')
		if atLineStart && bytes.HasPrefix(piece, []byte(prefix)) {
			offsets = append(offsets, offset)
		}
		offset, atLineStart = offset+int64(len(piece)), err == nil
		if errors.Is(err, io.EOF) {
			return offsets, nil
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return nil, err
		}
	}
}
